// The store's lock, its inventory and its reads.
#include "store/store.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>
#include <utility>

#include "base/log.h"
#include "store/sealed_file_system.h"

namespace hearth::store {
namespace {

// The first line is fixed by the Cache Directory Tagging Specification.
constexpr std::string_view kBackupTag =
    "Signature: 8a477f597d28d172789f06886806bc55\n# Hearth's cache. Backup tools skip a folder with this file.\n";
constexpr int64_t kWarningInterval = 6 * kHour;
// One read of this size covers the label of nearly every file.
constexpr size_t kFirstRead = 4096;
constexpr uint32_t kLargestLabel = 64 * kMiB;
// Listing waits on the disk's latency, not on the CPU.
constexpr size_t kListingThreads = 8;
constexpr uint64_t kCheckedAtOnce = kMiB;
// To list more files than this would delay a request. The worker then looks, at this interval at most.
constexpr size_t kFilesListedAtOnce = 2000;
constexpr int64_t kLookInterval = 2;

tl::unexpected<Fault> to_fault(std::error_code error) {
  if (error == kAltered) return tl::unexpected(Fault::damaged);
  return tl::unexpected(io::is_missing(error) ? Fault::missing : Fault::unreadable);
}

bool among(std::initializer_list<Kind> kinds, std::optional<Kind> kind) {
  return kind && std::ranges::find(kinds, *kind) != kinds.end();
}

}  // namespace

uint64_t most_bytes(const Options& options, uint64_t free, uint64_t used) {
  return std::min(options.capacity, free + used - std::min(free + used, options.min_free));
}

Store::Store(Options options)
    : options_(std::move(options)),
      folder_(folder_of(options_)),
      sealed_(options_.seal ? seal_file_system(*options_.file_system, options_.seal) : nullptr),
      disk_(sealed_ ? *sealed_ : *options_.file_system) {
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
  recover_partial_files();
  tag_for_backups();

  const std::lock_guard lock(mutex_);
  lock_ = std::move(*held);
  quiet_until_ = paused_until_ = 0;
  disturbed_ = false;
  return {};
}

// A kill leaves staged files whole. A power cut or a failed write may not.
void Store::recover_partial_files() {
  bool recovered = false;
  for (const auto& [file_name, file] : files()) {
    if (!file_name.ends_with(kPartial)) continue;
    const Name name = *Name::parse(std::string_view(file_name).substr(0, file_name.size() - kPartial.size()));
    if (is_whole(name, file.size) && publish(name)) {
      recovered = true;
    } else {
      remove_now(file_name);
    }
  }
  if (recovered && !disk_.sync(folder_)) log::debug("cannot sync {}", folder_.string());
}

bool Store::is_whole(const Name& partial, uint64_t size) {
  const auto front = read_front(partial, kPartial);
  if (!front) return false;
  const Header header = *peek_header(*front);
  if (header.payload_offset() + header.payload_bytes != size) return false;
  const Path path = folder_ / partial.file_name().append(kPartial);
  Hasher hasher;
  Buffer buffer(std::min(header.payload_bytes, kCheckedAtOnce));
  for (uint64_t offset = header.payload_offset(); offset < size; offset += buffer.size()) {
    const auto got = disk_.read(path, offset, buffer.span());
    if (!got) return false;
    hasher.update(buffer.span().first(*got));
  }
  return hasher.digest() == header.payload_hash;
}

void Store::tag_for_backups() {
  const ByteSpan tag = std::as_bytes(std::span(kBackupTag));
  if (!disk_.write(folder_ / "CACHEDIR.TAG", {&tag, 1})) log::debug("cannot tag {} for backups", folder_.string());
}

bool Store::refresh() {
  const std::unique_lock turn(refreshing_, std::try_to_lock);
  if (options_.read_only || !turn) return false;
  std::unique_lock lock(mutex_);
  io::FileLock held = lock_;
  const bool disturbed = std::exchange(disturbed_, false);
  const bool is_large = files_.size() > kFilesListedAtOnce;
  lock.unlock();

  if (held == nullptr) {
    if (!acquire()) return follow_owner();
    log::info("the cache folder is free now, and this server writes to it");
    return true;
  }
  if (!disk_.still_locks(held, folder_ / "lock")) {
    lock.lock();
    lock_.reset();
    quiet_until_ = 0;
    lock.unlock();
    drain();
    held.reset();
    log::warn("{} or its lock was deleted while in use; what is still in memory is saved again", folder_.string());
    if (const auto acquired = acquire(); !acquired) {
      warn(acquired.error().message);
      if (const auto listed = take_inventory(); !listed) log::debug("{}", listed.error().message);
    }
    return true;
  }

  if (!disturbed && is_large) {
    if (now() < next_look_) return false;
    next_look_ = now() + kLookInterval;
    enqueue([this] {
      const bool deleted = !deleted_files().empty();
      const std::lock_guard guard(mutex_);
      disturbed_ = disturbed_ || deleted;
    });
    return false;
  }
  // The first look may catch a removal of our own halfway, so the worker looks again between two changes.
  if (!disturbed && deleted_files().empty()) return false;
  std::vector<std::string> deleted;
  enqueue([&] {
    deleted = deleted_files();
    const std::lock_guard guard(mutex_);
    for (const std::string& file_name : deleted) record(file_name, std::nullopt);
  });
  drain();
  if (!disturbed && deleted.empty()) return false;
  log::warn("files in {} were deleted while in use; what is still in memory is saved again", folder_.string());
  tag_for_backups();
  lock.lock();
  paused_until_ = 0;
  return true;
}

// The owner evicts segments, and this server's new state must not come to depend on those. Where it has removed a part
// of the journal, it may have left a tombstone.
bool Store::follow_owner() {
  std::set<Kind> lost;
  for (const std::string& file_name : deleted_files()) lost.insert(Name::parse(file_name)->kind);
  return (lost.contains(Kind::journal) && take_inventory()) || lost.contains(Kind::segment);
}

// The good files that the store counts on, and the folder lacks.
std::vector<std::string> Store::deleted_files() try {
  std::vector<std::string> expected;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [file_name, file] : files_) {
      if (file.kind && !file_name.ends_with(kPartial)) expected.push_back(file_name);
    }
  }
  const auto names = disk_.list_names(folder_);
  if (!names) return {};
  const std::unordered_set<std::string_view> present(names->begin(), names->end());
  const std::lock_guard lock(mutex_);
  std::erase_if(expected, [&](const std::string& name) { return present.contains(name) || !files_.contains(name); });
  return expected;
} catch (const std::bad_alloc&) {
  return {};
}

Result<> Store::take_inventory() {
  auto found = disk_.list(folder_);
  if (!found && io::is_missing(found.error())) found = std::vector<io::FileInfo>();
  if (!found) return fail("cannot list {}: {}", folder_.string(), found.error().message());
  const std::lock_guard lock(mutex_);
  files_.clear();
  usage_.bytes = usage_.set_aside_files = 0;
  bytes_by_kind_ = {};
  for (const io::FileInfo& file : *found) {
    if (Name::parse_with_suffix(file.name)) record(file.name, File{file.size, file.modified});
  }
  inventoried_ = true;
  return {};
}

// The caller holds mutex_.
void Store::record(const std::string& file_name, const std::optional<File>& file) {
  const auto count = [&](const File& counted, int64_t sign) {
    usage_.bytes += sign * disk_bytes(counted.size);
    if (counted.kind) bytes_by_kind_[static_cast<size_t>(*counted.kind)] += sign * disk_bytes(counted.size);
    if (!file_name.ends_with(kSetAside)) return;
    usage_.set_aside_files += sign;
    usage_.set_aside_bytes += sign * disk_bytes(counted.size);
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
  uint64_t taken = usage_.bytes;
  for (const Kind kind : kinds) taken -= bytes_by_kind_[static_cast<size_t>(kind)];
  const uint64_t limit = most_bytes(options_, free, usage_.bytes);
  return limit - std::min(limit, taken);
}

void Store::note_shortage() {
  const auto free = disk_.free_bytes(folder_);
  if (free && *free + usage().bytes < options_.min_free + options_.capacity) {
    warn(fmt::format("the disk of {} has only {} free", folder_.string(), format_size(*free)));
  }
}

Result<Bytes, Fault> Store::read_front(const Name& name, std::string_view suffix) try {
  const Path path = folder_ / name.file_name().append(suffix);
  Bytes front(kFirstRead);
  auto got = disk_.read(path, 0, front);
  if (!got) return to_fault(got.error());
  const auto header = peek_header(ByteSpan(front).first(*got));
  if (!header || header->label_bytes > kLargestLabel) return tl::unexpected(Fault::damaged);
  front.resize(header->payload_offset());
  if (front.size() > kFirstRead) got = disk_.read(path, 0, front);
  if (!got) return to_fault(got.error());
  if (*got < front.size() || !front_is_sound(name, front)) return tl::unexpected(Fault::damaged);
  if (header->version > version_of(name.kind)) return tl::unexpected(Fault::unreadable);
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
    // Where no thread can be started, get() does the work.
    reader = std::async(std::launch::async | std::launch::deferred, [&] {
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
    } else {
      const std::lock_guard lock(mutex_);
      record(name.file_name(), std::nullopt);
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
  // A seal has checked the bytes already. They are this payload's, unless the file was replaced between the two reads.
  const bool is_checked = sealed_ && read_front(name) == *front;
  if (*got != out.size() || (!is_checked && hash_bytes(out) != header.payload_hash))
    return tl::unexpected(Fault::damaged);
  const std::lock_guard lock(mutex_);
  usage_.bytes_read += out.size();
  return {};
}

bool Store::read_raw(const Name& name, uint64_t offset, std::span<std::byte> out) const {
  return disk_.read(folder_ / name.file_name(), offset, out) == out.size();
}

void Store::warn(std::string_view problem) {
  const std::lock_guard lock(mutex_);
  if (now() < quiet_until_) return;
  quiet_until_ = now() + kWarningInterval;
  log::warn("{}; new cache entries stay in memory until that changes", problem);
}

}  // namespace hearth::store
