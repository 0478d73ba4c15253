#include "shared/publisher.h"

#include <ranges>

namespace hearth::shared {
namespace {

constexpr size_t kMostWaiting = 256;
// Of the manifests that wait. Their state waits in the store.
constexpr uint64_t kMostWaitingBytes = 64 * kMiB;
// A prune may remove an object at any time, so the bucket is asked again after this long.
constexpr double kTrustSeconds = 60;
constexpr size_t kMostRemembered = 16384;
// A conversation's side requests are its turns too, and must not push out its last real turn.
constexpr size_t kKeptOfSeries = 4;

uint64_t bytes_held(const Publication& publication) {
  uint64_t bytes = 0;
  for (const store::Listed& file : publication.manifest.chains | std::views::join) bytes += file.label.size();
  for (const std::string& item : publication.manifest.items) bytes += item.size();
  return bytes;
}

}  // namespace

Publisher::Publisher(Parts parts)
    : bucket_(parts.bucket),
      store_(parts.store),
      health_(parts.health),
      may_write_(std::move(parts.may_write)),
      is_deleted_(std::move(parts.is_deleted)),
      thread_([this] { work(); }) {}

Publisher::~Publisher() {
  finish();
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Publisher::add(Publication publication) {
  const std::lock_guard lock(mutex_);
  const auto is_older = [&](const Publication& other) { return other.is_turn && other.source == publication.source; };
  // Two conversations may have the same keys, and each has a card.
  const auto is_same = [&](const Publication& other) {
    return other.keys == publication.keys && (!other.is_turn || is_older(other));
  };
  // What is queued behind it may refer to it.
  if (publication.once && publication.holds.empty() && std::ranges::any_of(waiting_, is_same)) return;
  std::erase_if(waiting_, is_same);
  // The last of them stays, in case the new one is a side request.
  if (publication.is_turn && std::ranges::count_if(waiting_, is_older) > 1) {
    waiting_.erase(std::ranges::find_if(waiting_, is_older));
  }
  uint64_t bytes = bytes_held(publication);
  for (const Publication& other : waiting_) bytes += bytes_held(other);
  for (; !waiting_.empty() && (waiting_.size() >= kMostWaiting || bytes > kMostWaitingBytes); waiting_.pop_front()) {
    bytes -= bytes_held(waiting_.front());
  }
  // An outage must not keep the local cache from evicting.
  if (!health_.usable(Health::Side::write)) publication.holds.clear();
  waiting_.push_back(std::move(publication));
  changed_.notify_all();
}

void Publisher::finish() {
  std::unique_lock lock(mutex_);
  const uint64_t failures = failures_;
  hurried_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !busy_ && (waiting_.empty() || failures_ > failures); });
  hurried_ = false;
  waiting_.clear();
}

void Publisher::drop_deleted() {
  std::unique_lock lock(mutex_);
  std::erase_if(waiting_, [&](const Publication& publication) { return is_deleted_(publication.source); });
  changed_.wait(lock, [&] { return !busy_ || !is_deleted_(busy_with_); });
  seen_.clear();
}

void Publisher::forget(const std::string& key) {
  const std::lock_guard lock(mutex_);
  seen_.erase(key);
}

size_t Publisher::pending() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size() + (busy_ ? 1 : 0);
}

void Publisher::work() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    if (waiting_.empty() || !(hurried_ || health_.usable(Health::Side::write))) {
      changed_.wait_for(lock, std::chrono::milliseconds(250));
      continue;
    }
    std::list<Publication> current;
    current.splice(current.end(), waiting_, waiting_.begin());
    busy_ = true;
    busy_with_ = current.front().source;
    lock.unlock();
    Attempt<> done;
    try {
      done = publish(current.front());
    } catch (const std::bad_alloc&) {
      done = tl::unexpected(S3Error{S3Error::Kind::abandoned});
    }
    if (!done) health_.note(Health::Side::write, done.error());
    lock.lock();
    busy_ = false;
    if (!done && done.error().kind == S3Error::Kind::failed) {
      // At the back, in case it is this one alone that the store will not take.
      waiting_.splice(waiting_.end(), current);
      for (Publication& publication : waiting_) publication.holds.clear();
      ++failures_;
      hurried_ = false;
      seen_.clear();
    }
    changed_.notify_all();
  }
}

bool Publisher::has_seen(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto seen = seen_.find(key);
  return seen != seen_.end() && seen->second.seconds() < kTrustSeconds;
}

Attempt<bool> Publisher::is_there(const std::string& key) {
  if (has_seen(key)) return true;
  Attempt<bool> found = bucket_.has(key, {});
  if (found.value_or(false)) remember(key);
  return found;
}

void Publisher::remember(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (seen_.size() >= kMostRemembered) seen_.clear();
  seen_[key] = {};
}

// The manifest goes last, so that whoever finds it finds all that it names.
Attempt<> Publisher::publish(Publication& publication) {
  Manifest& manifest = publication.manifest;
  const Wanted wanted = [&] { return !is_deleted_(publication.source); };
  if (!wanted()) return {};
  HEARTH_TRY(may_write_(wanted));
  if (publication.once) {
    const auto there = is_there(object_key(publication.keys[0]));
    if (!there || *there) return there.map([](bool /*yes*/) {});
  }
  if (!manifest.chains.empty()) store_.drain();
  for (const store::Listed& file : manifest.chains | std::views::join) {
    const std::string key = object_key(file.name);
    const auto there = is_there(key);
    HEARTH_TRY(there);
    if (*there) continue;
    // The label that was written is older than the chain's, and may be of another size.
    Bytes front(store::kHeaderBytes);
    const auto header = store_.read_raw(file.name, 0, front) ? store::peek_header(front) : std::nullopt;
    if (!header) return tl::unexpected(S3Error{S3Error::Kind::abandoned});
    const uint64_t bytes = header->payload_offset() + header->payload_bytes;
    HEARTH_TRY(bucket_.put(
        key, bytes, [&](uint64_t offset, auto out) { return store_.read_raw(file.name, offset, out); }, wanted));
    health_.count(&Counts::bytes_sent, bytes);
    remember(key);
  }
  // A manifest is never broken off, since the bucket might complete it after a deletion has looked.
  const auto put_manifest = [&](const std::string& key) -> Attempt<> {
    if (!wanted()) return tl::unexpected(S3Error{S3Error::Kind::abandoned});
    const Bytes bytes = manifest.encode(key);
    return bucket_.put(key, bytes, {}).map([&] { health_.count(&Counts::bytes_sent, bytes.size()); });
  };
  if (publication.journal) manifest.journal = publication.journal();
  for (const Hash& key : publication.keys) {
    HEARTH_TRY(put_manifest(object_key(key)));
    if (publication.once) remember(object_key(key));
  }
  if (publication.card) {
    manifest.journal = publication.card();
    HEARTH_TRY(put_manifest(card_key(publication.person, publication.source)));
  }
  health_.succeeded(Health::Side::write);
  health_.count(&Counts::published);
  if (publication.is_turn) retire_older(publication);
  return {};
}

// Segments stay, since the later turns need them. What is missed here is left to a prune.
void Publisher::retire_older(const Publication& publication) {
  if (series_.size() >= kMostRemembered) series_.clear();
  auto& series = series_[publication.source];
  std::vector<std::string>& keys = series.emplace_back();
  for (const Hash& key : publication.keys) keys.push_back(object_key(key));
  for (const cache::Chain& chain : publication.manifest.chains) keys.push_back(object_key(chain.back().name));
  if (series.size() <= kKeptOfSeries) return;
  const std::vector<std::string> oldest = std::move(series.front());
  series.pop_front();
  for (const std::string& key : oldest) {
    if (std::ranges::count(series | std::views::join, key) > 0) continue;
    forget(key);
    if (!bucket_.remove(key, {})) return;
  }
}

}  // namespace hearth::shared
