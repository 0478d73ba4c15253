// `--draft auto`: chooses each draft's length from measured step times and acceptance. For the model's thread.
#pragma once

#include <array>
#include <bit>
#include <cstddef>

#include "scheduler/drafts.h"

namespace hearth::scheduler {

// What drafted tokens add to a step on this device, in plain steps. One for all replies.
class DraftCosts {
 public:
  double extra(size_t drafted) const;
  void measured(size_t drafted, double extra);
  // Lowers the costs a little, so that one slow step does not end drafting for good.
  void doubt();

 private:
  struct Point {
    double tokens = 0;  // zero until it is measured
    double extra = 0;
  };

  // Running means. Lengths within a factor of two share one.
  std::array<Point, std::bit_width(kLongestDraft)> points_{};
};

// One reply's side: how often a lookup is right, how long a plain step takes at this depth, and what has been gained.
class DraftTuner {
 public:
  // The best length, up to `most`, after a match of `matched` tokens. Zero where no draft is expected to pay.
  size_t choose(const DraftCosts& costs, size_t matched, size_t most) const;

  // A lookup foretold `right` tokens, and then perhaps a wrong one. It need not have been drafted to be judged.
  void foretold(size_t matched, size_t right, bool then_wrong);
  // A step of this reply alone computed `extra` tokens beside its own, and spared `accepted` steps.
  void stepped(DraftCosts& costs, size_t extra, size_t accepted, double seconds);

 private:
  struct Record {
    double right, wrong;
  };
  static size_t class_of(size_t matched);

  // For short, middling and long matches. They start from what is usual.
  std::array<Record, 3> records_{{{1, 1}, {6, 1}, {24, 1}}};
  double plain_seconds_ = 0;
  double gained_ = 0;  // steps
};

}  // namespace hearth::scheduler
