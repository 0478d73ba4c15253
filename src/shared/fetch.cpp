// How the Tier brings state into the local store.
#include "shared/download.h"
#include "shared/tier.h"

namespace hearth::shared {
namespace {

// Beside the snapshot, as in cache::restore_buffer_bytes().
constexpr size_t kSegmentsAtOnce = 3;
// A fetch this short is not weighed. It leaves the model to other requests.
constexpr double kBriefSeconds = 0.5;
// For a replica that has computed nothing yet: the 122B on a Mac Studio, at its slowest.
constexpr double kUsualTokenSeconds = 1.0 / 300;
// A store that was slow gets another chance after this long.
constexpr double kRateLifetime = 5 * kMinute;
// A shorter download shows the store's latency, and not its rate.
constexpr double kTellingSeconds = 1;

// One buffer, which a download fills and the store's writer then empties.
class Lane {
 public:
  // Waits until the writer has let go.
  void wait() {
    if (freed_.valid()) freed_.get();
  }

  std::shared_ptr<Buffer> take(uint64_t bytes) {
    if (buffer_->size() != bytes) {
      *buffer_ = Buffer();
      *buffer_ = Buffer(bytes);
    }
    auto freed = std::make_shared<std::promise<void>>();
    freed_ = freed->get_future();
    return {buffer_.get(), [freed, kept = buffer_](Buffer* /*lent*/) { freed->set_value(); }};
  }

 private:
  std::shared_ptr<Buffer> buffer_ = std::make_shared<Buffer>();
  std::future<void> freed_;
};

}  // namespace

std::optional<double> Tier::expected_seconds(uint64_t bytes) const {
  if (bytes_per_second_ == 0 || since_measured_.seconds() > kRateLifetime) return std::nullopt;
  return bytes / bytes_per_second_;
}

// Sets each file's size to what has arrived: another replica may have saved it with an MTP head's state, or without.
Attempt<> Tier::download(cache::Chain& files, const StateLayout& layout, const Wanted& wanted) {
  std::vector<std::future<bool>> writes(files.size());
  std::atomic<bool> failed = false;
  std::atomic<size_t> next[2] = {};  // of the segments, and of the snapshots
  const auto run_lane = [&](store::Kind kind) -> Attempt<> {
    const bool segments = kind == store::Kind::segment;
    const uint64_t most = 2 * (segments ? layout.segment_bytes(kSegmentTokens) : layout.snapshot_bytes) + kMiB;
    Lane lane;
    for (size_t i; (i = next[segments ? 0 : 1]++) < files.size() && !failed;) {
      store::Listed& file = files[i];
      if (file.name.kind != kind) continue;
      lane.wait();
      const auto allocate = [&](uint64_t bytes) { return bytes <= most ? lane.take(bytes) : nullptr; };
      auto payload = get_payload(*bucket_, file.name, allocate, [&] { return !failed && wanted(); });
      if (!payload) {
        failed = true;
        if (payload.error().kind == S3Error::Kind::damaged) discard(object_key(file.name));
        turns_.forget(object_key(file.name));
        return tl::unexpected(payload.error());
      }
      file.payload_bytes = (*payload)->size();
      health_.count(&Counts::bytes_fetched, file.payload_bytes);
      writes[i] = store_.write(file.name, file.label, std::move(*payload));
    }
    return {};
  };
  std::vector<std::future<Attempt<>>> lanes;
  for (size_t lane = 0; lane <= kSegmentsAtOnce; ++lane) {
    lanes.push_back(std::async(std::launch::async, run_lane, lane == 0 ? store::Kind::snapshot : store::Kind::segment));
  }
  Attempt<> done;
  for (auto& lane : lanes) {
    const Attempt<> outcome = lane.get();
    if (!outcome && (done || done.error().kind == S3Error::Kind::abandoned)) done = outcome;
  }
  for (auto& write : writes) {
    if (write.valid() && !write.get() && done) done = tl::unexpected(S3Error{S3Error::Kind::abandoned});
  }
  return done;
}

Fetched Tier::fetch(cache::Cache& cache, const FetchRequest& request, const Wanted& wanted) {
  const Stopwatch age;
  cache::Chain best;
  Hash best_key;
  size_t reach = request.cached + cache::kSlack;
  for (const auto& [key, position] : request.places) {
    if (position <= reach + cache::kSlack) continue;
    const auto known = request.known.find(key);
    auto chains = known != request.known.end() ? known->second : find(key, age, wanted).value_or(Manifest()).chains;
    for (cache::Chain& chain : chains) {
      const size_t reached = cache::reach_of(chain, cache.identity(request.group), request.tokens);
      if (reached <= reach) continue;
      reach = reached;
      best = std::move(chain);
      best_key = key;
    }
  }
  if (best.empty()) return {};

  const double compute_seconds = (reach - request.cached) * request.token_seconds.value_or(kUsualTokenSeconds);
  // The estimate of either may be off by this much, and what has been fetched so far would be lost.
  const auto in_time = [&] { return age.seconds() < 2 * compute_seconds + 10 * kBriefSeconds; };
  std::unique_lock turn(downloading_, std::defer_lock);
  while (!turn.try_lock_for(std::chrono::milliseconds(20))) {
    if (!wanted() || !in_time()) return {};
  }
  const uint64_t lacking = cache.lacking_bytes(best);
  if (expected_seconds(lacking).value_or(0) > std::max(compute_seconds, kBriefSeconds)) return {};
  auto arrival = cache.for_group(request.group).expect(best, request.tokens);
  if (!arrival) return {};

  const Stopwatch watch;
  const uint64_t before = health_.counts().bytes_fetched;
  Attempt<> done = tl::unexpected(S3Error{S3Error::Kind::abandoned});
  try {
    done = download(arrival->lacking, cache.config().layout, [&] { return wanted() && in_time(); });
  } catch (const std::exception&) {
    // There was no memory or no thread.
    store_.drain();
  }
  if (watch.seconds() >= kTellingSeconds) {
    bytes_per_second_ = (health_.counts().bytes_fetched - before + 1) / watch.seconds();
    since_measured_ = {};
  }
  if (!done) {
    const S3Error::Kind kind = done.error().kind;
    const bool late = kind == S3Error::Kind::abandoned && !in_time();
    health_.note(Health::Side::read,
                 late ? S3Error{S3Error::Kind::failed, "it is slower than computing"} : done.error());
    if (kind == S3Error::Kind::missing || kind == S3Error::Kind::damaged) discard(object_key(best_key));
  }

  cache.receive(std::move(*arrival), done.has_value());
  Fetched fetched = cache.for_group(request.group).hold(TokenSpan(request.tokens).first(reach));
  if (!done || fetched.position < reach) return {};
  health_.count(&Counts::fetches);
  return fetched;
}

}  // namespace hearth::shared
