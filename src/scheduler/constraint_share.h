// Keeps a reply whose schema is slow to follow from slowing the others. Plain values, for any thread.
#pragma once

#include <algorithm>
#include <utility>

namespace hearth::scheduler {

// All constraints together may take this share of the time that the model spends on the replies.
inline constexpr double kConstraintShare = 0.05;

// A reply that has used more than its part of that sits out steps until the others have made up for it.
class ConstraintShare {
 public:
  bool overdrawn() const { return debt_ > 0; }
  // The seconds that its constraint has taken since the last call, from those that it has taken in all.
  double take_new(double total) { return total - std::exchange(counted_, total); }
  void settle(double spent, double allowed) { debt_ = std::max(debt_ + spent - allowed, -kMostSaved); }
  // Alone, it keeps nobody waiting.
  void forgive() { debt_ = -kMostSaved; }

 private:
  // Enough for a few searches of the vocabulary in a row, which any schema needs.
  static constexpr double kMostSaved = 0.01;

  double counted_ = 0;
  double debt_ = -kMostSaved;
};

}  // namespace hearth::scheduler
