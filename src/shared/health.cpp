#include "shared/health.h"

#include <algorithm>

#include "base/log.h"

namespace hearth::shared {
namespace {

constexpr double kFirstRest = 1;
constexpr double kLongestRest = 30;
// S3Error after this long without any is news.
constexpr double kQuietSeconds = 10 * kMinute;

}  // namespace

bool Health::usable(Side side) const {
  const std::lock_guard lock(mutex_);
  const Rest& rest = rests_[static_cast<int>(side)];
  return rest.since.seconds() >= rest.seconds;
}

void Health::succeeded(Side side) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(rests_[static_cast<int>(side)].seconds, 0) > 0) {
    log::info("the shared cache takes {} again", side == Side::read ? "reads" : "writes");
  }
}

void Health::note(Side side, const S3Error& trouble) {
  if (trouble.kind == S3Error::Kind::missing) return succeeded(side);
  if (trouble.kind == S3Error::Kind::abandoned) return;
  const std::lock_guard lock(mutex_);
  ++counts_.failures;
  Rest& rest = rests_[static_cast<int>(side)];
  // Calls that were under way together are one failure.
  if (trouble.kind == S3Error::Kind::failed && rest.since.seconds() >= rest.seconds) {
    rest = {std::clamp(2 * rest.seconds, kFirstRest, kLongestRest)};
  }
  const bool is_news = !since_trouble_ || since_trouble_->seconds() > kQuietSeconds;
  since_trouble_.emplace();
  log::write(is_news ? log::Level::warning : log::Level::debug,
             fmt::format("the shared cache {}: {}; what cannot be fetched is computed", counts_.name, trouble.message));
}

void Health::count(uint64_t Counts::* what, uint64_t amount) {
  const std::lock_guard lock(mutex_);
  counts_.*what += amount;
}

Counts Health::counts() const {
  const std::lock_guard lock(mutex_);
  Counts counts = counts_;
  counts.healthy = std::ranges::all_of(rests_, [](const Rest& rest) { return rest.seconds == 0; });
  return counts;
}

}  // namespace hearth::shared
