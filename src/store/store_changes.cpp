// The store's changes, and the thread that makes them.
#include <algorithm>

#include "base/log.h"
#include "store/store.h"

namespace hearth::store {
namespace {

// How long writes rest after one fails.
constexpr int64_t kPause = 30;
// One sync of the folder serves this many files. More would keep the first one's memory in use for longer.
constexpr size_t kFilesPerFolderSync = 16;
// A backlog of this many files, as at a shutdown with thousands of short conversations, is synced in batches.
constexpr size_t kLeastBatch = 64;
// A new change waits for the batch that is under way.
constexpr uint64_t kMostBatchBytes = 64 * kMiB;

std::string partial_name(const Name& name) { return name.file_name().append(kPartial); }

}  // namespace

std::future<bool> Store::write(const Name& name, Bytes label, std::shared_ptr<const Buffer> payload) {
  auto durable = std::make_shared<std::promise<bool>>();
  auto result = durable->get_future();
  auto change = [this, name, durable, label = std::move(label), payload = std::move(payload)]() mutable {
    const bool allowed = writable();
    const Io<> staged = allowed ? stage({name, durable}, label, payload ? payload->span() : ByteSpan()) : Io<>();
    // Whoever waits for this write is waiting for its memory.
    payload.reset();
    if (!staged) note_failure(staged.error());
    if (!allowed || !staged) durable->set_value(false);
  };
  if (!writable() || !enqueue(std::move(change))) durable->set_value(false);
  return result;
}

Io<> Store::stage(const Staged& write, ByteSpan label, ByteSpan payload) try {
  unstage(write.name);
  const Bytes front = encode_front(write.name, version_of(write.name.kind), label, payload);
  const File file{front.size() + payload.size(), now(), write.name.kind};
  const std::string partial = partial_name(write.name);

  const auto free = disk_.free_bytes(folder_);
  {
    const std::lock_guard lock(mutex_);
    const uint64_t bytes = disk_bytes(file.size);
    if (usage_.bytes + bytes > options_.capacity || (free && *free < options_.min_free + bytes)) {
      return tl::unexpected(std::make_error_code(std::errc::no_space_on_device));
    }
    record(partial, file);
  }
  const ByteSpan parts[] = {front, payload};
  if (const Io<> written = disk_.write(folder_ / partial, parts); !written) {
    remove_now(partial);
    return written;
  }
  std::set<Name> named = {write.name};
  staged_.push_back({write.name, write.durable, file.size});
  staged_names_.merge(named);
  const std::lock_guard lock(mutex_);
  usage_.bytes_written += file.size;
  usage_.snapshots_written += write.name.kind == Kind::snapshot ? 1 : 0;
  return {};
} catch (const std::bad_alloc&) {
  return tl::unexpected(std::make_error_code(std::errc::not_enough_memory));
}

// Takes back a write of this name that has not been committed.
void Store::unstage(const Name& name) {
  if (staged_names_.erase(name) == 0) return;
  const auto staged = std::ranges::find(staged_, name, &Staged::name);
  remove_now(partial_name(name));
  staged->durable->set_value(false);
  staged_.erase(staged);
}

// How many staged files the next sync is for. On Linux a batch also syncs other programs' files, so it is made only
// while someone is waiting for the whole backlog.
size_t Store::next_batch() const {
  const std::lock_guard lock(mutex_);
  if (draining_ == 0 && !closing_) return 1;
  size_t count = 0;
  for (uint64_t bytes = 0; count < staged_.size() && bytes < kMostBatchBytes; ++count) bytes += staged_[count].bytes;
  return count >= kLeastBatch ? count : 1;
}

// Makes one sync, so that a new change waits for no more than that.
void Store::commit_next() {
  if (!staged_.empty() && published_.size() < kFilesPerFolderSync) {
    const size_t count = next_batch();
    if (count > 1) {
      std::vector<Path> partials(count);
      for (size_t i = 0; i < count; ++i) partials[i] = folder_ / partial_name(staged_[i].name);
      if (const Io<> synced = disk_.sync_all(partials); !synced) return fail_staged(synced.error());
    }
    for (size_t i = 0; i < count; ++i, staged_.pop_front()) {
      if (const Io<> named = publish(staged_.front().name, count > 1); !named) return fail_staged(named.error());
      published_.push_back(staged_.front());
      staged_names_.erase(staged_.front().name);
    }
    return;
  }
  const Io<> synced = disk_.sync(folder_);
  if (!synced) fail_staged(synced.error());
  for (; !published_.empty(); published_.pop_front()) {
    if (!synced) remove_now(published_.front().name.file_name());
    published_.front().durable->set_value(synced.has_value());
  }
}

// Gives a partial file its name, once its bytes are durable.
Io<> Store::publish(const Name& name, bool synced) {
  const std::string partial = partial_name(name);
  const Path from = folder_ / partial;
  const Path to = folder_ / name.file_name();
  HEARTH_TRY(synced ? disk_.rename(from, to) : io::publish(disk_, from, to));
  const std::lock_guard lock(mutex_);
  const File file = files_[partial];
  record(partial, std::nullopt);
  record(name.file_name(), file);
  return {};
}

void Store::fail_staged(std::error_code error) {
  note_failure(error);
  while (!staged_.empty()) unstage(Name(staged_.front().name));
}

void Store::note_failure(std::error_code error) {
  // refresh() reports a deletion, and mends it.
  if (!io::is_missing(error)) warn(fmt::format("cannot write to {}: {}", folder_.string(), error.message()));
  const std::lock_guard lock(mutex_);
  disturbed_ = disturbed_ || io::is_missing(error);
  paused_until_ = now() + kPause;
  ++usage_.write_failures;
}

void Store::remove_now(const std::string& file_name) {
  const auto removed = disk_.remove(folder_ / file_name);
  const std::lock_guard lock(mutex_);
  if (removed || io::is_missing(removed.error())) return record(file_name, std::nullopt);
  ++usage_.removal_failures;
  if (const auto stuck = files_.find(file_name); stuck != files_.end()) {
    record(file_name, File{stuck->second.size, stuck->second.modified});
  }
}

void Store::remove(const Name& name) {
  enqueue([this, name] {
    unstage(name);
    remove_now(name.file_name());
  });
}

void Store::set_aside(const Name& name) {
  enqueue([this, from = name.file_name()] {
    const std::string to = from + std::string(kSetAside);
    if (!disk_.rename(folder_ / from, folder_ / to)) return remove_now(from);
    log::warn("set aside a damaged cache file: {}", (folder_ / to).string());
    const std::lock_guard lock(mutex_);
    const File file{files_[from].size, files_[from].modified};
    record(from, std::nullopt);
    record(to, file);
  });
}

void Store::mark_used(const Name& name, UnixTime time) {
  enqueue([this, name, time] {
    const bool staged = staged_names_.contains(name);
    const std::string file_name = staged ? partial_name(name) : name.file_name();
    if (!disk_.set_modified(folder_ / file_name, time)) return;
    const std::lock_guard lock(mutex_);
    if (const auto file = files_.find(file_name); file != files_.end()) file->second.modified = time;
  });
}

void Store::expire(std::initializer_list<Kind> kinds) {
  for (const Listed& file : list(kinds).files) {
    if (expired(file.used)) remove(file.name);
  }
}

std::map<std::string, Store::File> Store::files() const {
  const std::lock_guard lock(mutex_);
  return files_;
}

void Store::remove_set_aside(bool all) {
  enqueue([this, all] {
    for (const auto& [name, file] : files()) {
      if (name.ends_with(kSetAside) && (all || expired(file.modified))) remove_now(name);
    }
  });
}

void Store::clear() {
  enqueue([this] {
    while (!staged_.empty()) unstage(Name(staged_.front().name));
    for (const auto& [name, file] : files()) remove_now(name);
  });
}

bool Store::enqueue(std::function<void()> change) {
  const std::lock_guard lock(mutex_);
  if (lock_ == nullptr) return false;
  changes_.push_back(std::move(change));
  working_ = true;
  changed_.notify_all();
  return true;
}

void Store::drain() {
  std::unique_lock lock(mutex_);
  ++draining_;
  changed_.wait(lock, [&] { return !working_; });
  --draining_;
}

void Store::drain_removals() {
  enqueue([this] {
    const bool synced = disk_.sync(folder_).has_value();
    const std::lock_guard lock(mutex_);
    usage_.removal_failures += synced ? 0 : 1;
  });
  drain();
}

bool Store::idle() const {
  const std::lock_guard lock(mutex_);
  return !working_;
}

void Store::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || working_; });
    if (!working_) return;
    std::function<void()> change;
    if (!changes_.empty()) {
      change = std::move(changes_.front());
      changes_.pop_front();
    }
    lock.unlock();
    change ? change() : commit_next();
    change = nullptr;
    lock.lock();
    working_ = !changes_.empty() || !staged_.empty() || !published_.empty();
    if (!working_) changed_.notify_all();
  }
}

}  // namespace hearth::store
