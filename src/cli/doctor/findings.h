// What the doctor's measurements mean. Nothing here measures. Safe from any thread.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/state.h"
#include "cli/tune/settings.h"
#include "explain/reports.h"

namespace hearth::cli {

enum class Verdict { ok, warning, failed, skipped };

struct Finding {
  Verdict verdict = Verdict::ok;
  std::string detail;
  std::string advice;  // for a warning or a failure
};

// The fastest settings. Only the threads need a flag, since the server finds the rest by itself.
Finding judge_settings(const SettingRates& settings, bool has_head);

// The largest difference between two runs' logits. Infinite if either holds a NaN.
double distance(std::span<const float> a, std::span<const float> b);

// Distances from a cold run's logits.
struct Restores {
  double warm = 0;
  double control = 0;  // with another prompt's state restored on purpose
  bool through_disk = false;
  bool on_gpu = false;
};

Finding judge_restores(const Restores& restores);

// In bytes a second.
struct DiskSpeed {
  double write = 0;
  double read = 0;
};

struct Workload {
  StateLayout layout;
  size_t context = 0;
  double prefill_rate = 0;  // tokens a second

  uint64_t full_context_bytes() const { return layout.segment_bytes(context) + layout.snapshot_bytes; }
};

// `room` is what the cache may take of the disk.
Finding judge_disk(const DiskSpeed& speed, uint64_t room, const Workload& workload);

Finding judge_follow_up(const explain::Usage& before, const explain::RequestReport& turn);

// `samples` are the bytes in use after each turn. A snapshot or two may be on their way somewhere at any time.
Finding judge_growth(std::span<const int64_t> samples, uint64_t snapshot_bytes);

}  // namespace hearth::cli
