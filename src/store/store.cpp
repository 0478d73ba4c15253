#include "store/store.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/log.h"

namespace hearth::store {
namespace {

constexpr std::string_view kPartial = ".partial";
constexpr std::string_view kSetAside = ".damaged";
// The first line is fixed by the Cache Directory Tagging Specification.
constexpr std::string_view kBackupTag =
    "Signature: 8a477f597d28d172789f06886806bc55\n# Hearth's cache. Backup tools skip a folder with this file.\n";
// How long writes rest after one fails.
constexpr int64_t kPause = 30;
constexpr int64_t kWarningInterval = 6 * kHour;
// One read of this size covers the label of nearly every file.
constexpr size_t kFirstRead = 4096;
constexpr uint32_t kLargestLabel = 64 * kMiB;
// Listing waits on the disk's latency, not on the CPU.
constexpr size_t kListingThreads = 8;

bool is_ours(std::string_view file_name) {
  if (file_name.ends_with(kPartial)) {
    file_name.remove_suffix(kPartial.size());
  } else if (file_name.ends_with(kSetAside)) {
    file_name.remove_suffix(kSetAside.size());
  }
  return Name::parse(file_name).has_value();
}

bool is_missing(std::error_code error) { return error == std::errc::no_such_file_or_directory; }

tl::unexpected<Fault> to_fault(std::error_code error) {
  return tl::unexpected(is_missing(error) ? Fault::missing : Fault::unreadable);
}

bool among(std::initializer_list<Kind> kinds, std::optional<Kind> kind) {
  return kind && std::ranges::find(kinds, *kind) != kinds.end();
}

}  // namespace

uint64_t most_bytes(const Options& options, uint64_t free, uint64_t used) {
  return std::min(options.capacity, free + used - std::min(free + used, options.min_free));
}

Store::Store(Options options)
    : options_(std::move(options)), folder_(options_.cache_dir / "hearth-store"), disk_(*options_.file_system) {
  worker_ = std::thread([this] { work(); });
  if (options_.capacity == 0) return;
  if (!options_.read_only) {
    const auto acquired = acquire();
    if (acquired) return;
    warn(acquired.error().message);
  }
  if (const auto listed = take_inventory(); !listed) log::debug("{}", listed.error().message);
}

Store::~Store() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  worker_.join();
}

Result<> Store::acquire() {
  if (options_.capacity == 0) return fail("the disk cache is off");
  auto held = disk_.make_folder(folder_).and_then([&] { return disk_.lock(folder_ / "lock"); });
  if (!held && held.error() == std::errc::operation_would_block) {
    return fail("another Hearth process is using {}", folder_.string());
  }
  if (!held) return fail("cannot write to {}: {}", folder_.string(), held.error().message());
  HEARTH_TRY(take_inventory());

  std::vector<std::string> partial;
  {
    const std::lock_guard lock(mutex_);
    lock_ = std::move(*held);
    quiet_until_ = 0;
    for (const auto& [name, file] : files_) {
      if (name.ends_with(kPartial)) partial.push_back(name);
    }
  }
  for (const std::string& name : partial) remove_now(name);
  const ByteSpan tag = std::as_bytes(std::span(kBackupTag));
  if (!disk_.write(folder_ / "CACHEDIR.TAG", {&tag, 1})) log::debug("cannot tag {} for backups", folder_.string());
  return {};
}

Result<> Store::take_inventory() {
  const auto found = disk_.list(folder_);
  if (!found) return fail("cannot list {}: {}", folder_.string(), found.error().message());
  const std::lock_guard lock(mutex_);
  files_.clear();
  usage_.bytes = usage_.set_aside_files = 0;
  for (const FileInfo& file : *found) {
    if (is_ours(file.name)) record(file.name, File{file.size, file.modified});
  }
  inventoried_ = true;
  return {};
}

// The caller holds mutex_.
void Store::record(const std::string& file_name, const std::optional<File>& file) {
  const auto count = [&](const File& counted, int64_t sign) {
    usage_.bytes += sign * disk_bytes(counted.size);
    if (file_name.ends_with(kSetAside)) usage_.set_aside_files += sign;
  };
  if (const auto old = files_.extract(file_name)) count(old.mapped(), -1);
  if (file) count(files_[file_name] = *file, 1);
}

bool Store::owned() const {
  const std::lock_guard lock(mutex_);
  return lock_ != nullptr;
}

bool Store::writable() const {
  const std::lock_guard lock(mutex_);
  return lock_ != nullptr && now() >= paused_until_;
}

Usage Store::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

uint64_t Store::room_for(std::initializer_list<Kind> kinds) const {
  const uint64_t free = disk_.free_bytes(folder_).value_or(options_.min_free + options_.capacity);
  const std::lock_guard lock(mutex_);
  uint64_t taken = 0;
  for (const auto& [name, file] : files_) {
    if (!among(kinds, file.kind)) taken += disk_bytes(file.size);
  }
  const uint64_t limit = most_bytes(options_, free, usage_.bytes);
  return limit - std::min(limit, taken);
}

void Store::note_shortage() {
  const auto free = disk_.free_bytes(folder_);
  if (free && *free + usage().bytes < options_.min_free + options_.capacity) {
    warn(fmt::format("the disk of {} has only {} free", folder_.string(), format_size(*free)));
  }
}

Result<Bytes, Fault> Store::read_front(const Name& name) try {
  const Path path = folder_ / name.file_name();
  Bytes front(kFirstRead);
  auto got = disk_.read(path, 0, front);
  if (!got) return to_fault(got.error());
  const auto header = peek_header(ByteSpan(front).first(*got));
  if (!header || header->label_bytes > kLargestLabel) return tl::unexpected(Fault::damaged);
  front.resize(header->payload_offset());
  if (front.size() > kFirstRead) got = disk_.read(path, 0, front);
  if (!got) return to_fault(got.error());
  if (*got < front.size() || !front_is_sound(name, front)) return tl::unexpected(Fault::damaged);
  if (header->version != kFormatVersion) return tl::unexpected(Fault::unreadable);
  return front;
} catch (const std::bad_alloc&) {
  return tl::unexpected(Fault::unreadable);
}

Listing Store::list(std::initializer_list<Kind> kinds) {
  drain();
  Listing listing;
  std::vector<std::pair<Name, File>> wanted;
  {
    const std::lock_guard lock(mutex_);
    listing.complete = inventoried_;
    for (const auto& [file_name, file] : files_) {
      if (const auto name = Name::parse(file_name); name && among(kinds, name->kind)) wanted.emplace_back(*name, file);
    }
  }

  std::vector<Result<Bytes, Fault>> fronts(wanted.size());
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> readers(std::min(kListingThreads, wanted.size() / 64 + 1));
  for (auto& reader : readers) {
    reader = std::async(std::launch::async, [&] {
      for (size_t i = next++; i < wanted.size(); i = next++) fronts[i] = read_front(wanted[i].first);
    });
  }
  for (auto& reader : readers) reader.get();

  for (size_t i = 0; i < wanted.size(); ++i) {
    auto& [name, file] = wanted[i];
    const auto header = fronts[i] ? peek_header(*fronts[i]) : std::nullopt;
    if (header && header->payload_offset() + header->payload_bytes == file.size) {
      Bytes label(fronts[i]->begin() + kHeaderBytes, fronts[i]->end());
      listing.files.push_back({name, std::move(label), header->payload_bytes, file.modified});
      file.kind = name.kind;
      const std::lock_guard lock(mutex_);
      record(name.file_name(), file);
    } else if (header || fronts[i].error() == Fault::damaged) {
      ++listing.damaged;
      set_aside(name);
    } else if (fronts[i].error() == Fault::unreadable) {
      listing.complete = false;
    }
  }
  return listing;
}

Result<void, Fault> Store::read(const Name& name, std::span<std::byte> out) {
  const auto front = read_front(name);
  HEARTH_TRY(front);
  const Header header = *peek_header(*front);
  if (header.payload_bytes != out.size()) return tl::unexpected(Fault::damaged);
  const auto got = disk_.read(folder_ / name.file_name(), header.payload_offset(), out);
  if (!got) return to_fault(got.error());
  if (*got != out.size() || hash_bytes(out) != header.payload_hash) return tl::unexpected(Fault::damaged);
  const std::lock_guard lock(mutex_);
  usage_.bytes_read += out.size();
  return {};
}

std::future<bool> Store::write(const Name& name, Bytes label, std::shared_ptr<const Buffer> payload) {
  auto durable = std::make_shared<std::promise<bool>>();
  auto result = durable->get_future();
  if (!writable()) {
    durable->set_value(false);
    return result;
  }
  enqueue([this, name, durable, label = std::move(label), payload = std::move(payload)]() mutable {
    bool done = false;
    if (writable()) {
      const auto written = write_now(name, label, payload ? payload->span() : ByteSpan());
      done = written.has_value();
      if (!done) warn(fmt::format("cannot write to {}: {}", folder_.string(), written.error().message()));
      const std::lock_guard lock(mutex_);
      if (!done) paused_until_ = now() + kPause;
      usage_.write_failures += done ? 0 : 1;
    }
    // Whoever waits for this write is waiting for its memory.
    payload.reset();
    durable->set_value(done);
  });
  return result;
}

Io<> Store::write_now(const Name& name, ByteSpan label, ByteSpan payload) {
  Bytes front;
  try {
    front = encode_front(name, label, payload);
  } catch (const std::bad_alloc&) {
    return tl::unexpected(std::make_error_code(std::errc::not_enough_memory));
  }
  const File file{front.size() + payload.size(), now(), name.kind};
  const std::string file_name = name.file_name();
  const std::string partial = file_name + std::string(kPartial);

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
  const Io<> placed =
      disk_.write(folder_ / partial, parts).and_then([&] { return disk_.sync(folder_ / partial); }).and_then([&] {
        return disk_.rename(folder_ / partial, folder_ / file_name);
      });
  if (!placed) {
    remove_now(partial);
    return placed;
  }
  {
    const std::lock_guard lock(mutex_);
    record(partial, std::nullopt);
    record(file_name, file);
    usage_.bytes_written += file.size;
    usage_.snapshots_written += name.kind == Kind::snapshot ? 1 : 0;
  }
  const Io<> synced = disk_.sync(folder_);
  if (!synced) remove_now(file_name);
  return synced;
}

void Store::remove_now(const std::string& file_name) {
  const auto removed = disk_.remove(folder_ / file_name);
  const std::lock_guard lock(mutex_);
  if (removed || is_missing(removed.error())) {
    record(file_name, std::nullopt);
  } else if (const auto stuck = files_.find(file_name); stuck != files_.end()) {
    stuck->second.kind.reset();
  }
}

void Store::remove(const Name& name) {
  enqueue([this, name] { remove_now(name.file_name()); });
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
    if (!disk_.set_modified(folder_ / name.file_name(), time)) return;
    const std::lock_guard lock(mutex_);
    if (const auto file = files_.find(name.file_name()); file != files_.end()) file->second.modified = time;
  });
}

void Store::expire(std::initializer_list<Kind> kinds) {
  for (const Listed& file : list(kinds).files) {
    if (expired(file.used)) remove(file.name);
  }
}

void Store::remove_set_aside(bool all) {
  enqueue([this, all] {
    std::unique_lock lock(mutex_);
    const auto files = files_;
    lock.unlock();
    for (const auto& [name, file] : files) {
      if (name.ends_with(kSetAside) && (all || expired(file.modified))) remove_now(name);
    }
  });
}

void Store::clear() {
  enqueue([this] {
    std::unique_lock lock(mutex_);
    const auto files = files_;
    lock.unlock();
    for (const auto& [name, file] : files) remove_now(name);
  });
}

void Store::warn(std::string_view problem) {
  const std::lock_guard lock(mutex_);
  if (now() < quiet_until_) return;
  quiet_until_ = now() + kWarningInterval;
  log::warn("{}; new cache entries stay in memory until that changes", problem);
}

void Store::enqueue(std::function<void()> change) {
  const std::lock_guard lock(mutex_);
  if (lock_ == nullptr) return;
  changes_.push_back(std::move(change));
  changed_.notify_all();
}

void Store::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return changes_.empty(); });
}

void Store::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !changes_.empty(); });
    if (changes_.empty()) return;
    const auto change = std::move(changes_.front());
    lock.unlock();
    change();
    lock.lock();
    changes_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace hearth::store
