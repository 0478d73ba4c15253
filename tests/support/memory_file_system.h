#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "store/store.h"

namespace hearth::test {

// A disk in memory that can fail any one call, and can lose power.
class MemoryFileSystem final : public io::FileSystem {
 public:
  using Path = io::Path;
  template <class T = void>
  using Io = io::Io<T>;

  // The call with this number, counted from now, fails. With `and_after`, so do all later ones.
  void fail_call(size_t number, bool and_after = false) {
    const std::lock_guard lock(mutex_);
    first_failing_ = calls_ + number;
    last_failing_ = and_after ? SIZE_MAX : first_failing_;
  }
  void stop_failing() { fail_call(SIZE_MAX / 2); }

  // Keeps only the bytes that were synced. Names that were not synced survive or not, as `keep_names` says.
  void cut_power(bool keep_names) {
    const std::lock_guard lock(mutex_);
    if (!keep_names) files_ = durable_;
    for (auto& [name, file] : files_) file->bytes = file->synced;
    durable_ = files_;
  }

  // Gives `other` the files as a killed process would leave them.
  void copy_to(MemoryFileSystem& other) {
    const std::scoped_lock lock(mutex_, other.mutex_);
    other.files_.clear();
    for (const auto& [name, file] : files_) other.files_[name] = std::make_shared<File>(*file);
    other.durable_.clear();
  }

  // Deletes every file, the lock's too.
  void wipe() {
    const std::lock_guard lock(mutex_);
    files_.clear();
    lock_.reset();
  }

  Bytes& bytes_of(const std::string& name) { return files_.at(name)->bytes; }

  std::vector<std::string> names(std::string_view suffix) {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> found;
    for (const auto& [name, file] : files_) {
      if (name.ends_with(suffix)) found.push_back(name);
    }
    return found;
  }

  size_t calls() const { return calls_; }
  uint64_t peak_bytes() const { return peak_; }

  Io<> make_folder(const Path& /*path*/) override {
    const std::lock_guard lock(mutex_);
    return attempt();
  }

  Io<std::vector<io::FileInfo>> list(const Path& /*folder*/) override {
    const std::lock_guard lock(mutex_);
    HEARTH_TRY(attempt());
    std::vector<io::FileInfo> found;
    found.reserve(files_.size());
    for (const auto& [name, file] : files_) found.push_back({name, file->bytes.size(), file->modified});
    return found;
  }

  Io<std::vector<std::string>> list_names(const Path& folder) override {
    return list(folder).map([&](const auto& /*files*/) { return names(""); });
  }

  Io<size_t> read(const Path& path, uint64_t offset, std::span<std::byte> out) override {
    const std::lock_guard lock(mutex_);
    HEARTH_TRY(attempt(&path));
    const Bytes& bytes = files_[path.filename()]->bytes;
    const size_t count = std::min<size_t>(out.size(), bytes.size() - std::min<size_t>(offset, bytes.size()));
    if (count > 0) std::memcpy(out.data(), &bytes[offset], count);
    return count;
  }

  // A write that fails leaves half of its bytes.
  Io<> write(const Path& path, std::span<const ByteSpan> parts) override {
    const std::lock_guard lock(mutex_);
    ByteWriter joined;
    for (const ByteSpan part : parts) joined.raw(part);
    Io<> result = attempt();
    if (used() + joined.bytes().size() > volume_bytes) result = error(std::errc::no_space_on_device);
    const auto file = files_[path.filename()] = std::make_shared<File>(File{joined.bytes(), {}, now});
    if (!result) file->bytes.resize(file->bytes.size() / 2);
    peak_ = std::max(peak_.load(), used());
    return result;
  }

  Io<> append(const Path& path, ByteSpan bytes) override {
    const std::lock_guard lock(mutex_);
    HEARTH_TRY(attempt(&path));
    std::ranges::copy(bytes, std::back_inserter(files_[path.filename()]->bytes));
    return {};
  }

  Io<> sync(const Path& path) override {
    if (before_sync) before_sync();
    const std::lock_guard lock(mutex_);
    HEARTH_TRY(attempt(path.has_extension() ? &path : nullptr));
    if (const auto file = files_.find(path.filename()); file != files_.end()) {
      file->second->synced = file->second->bytes;
    } else {
      durable_ = files_;
    }
    return {};
  }

  Io<> sync_all(std::span<const Path> files) override {
    if (before_sync) before_sync();
    const std::lock_guard lock(mutex_);
    HEARTH_TRY(attempt());
    for (const Path& path : files) {
      if (const auto file = files_.find(path.filename()); file != files_.end())
        file->second->synced = file->second->bytes;
    }
    return {};
  }

  Io<> rename(const Path& from, const Path& to) override {
    const std::lock_guard lock(mutex_);
    HEARTH_TRY(attempt(&from));
    files_[to.filename()] = files_[from.filename()];
    files_.erase(from.filename());
    return {};
  }

  Io<> remove(const Path& path) override {
    const std::lock_guard lock(mutex_);
    return attempt(&path).map([&] { files_.erase(path.filename()); });
  }

  Io<> set_modified(const Path& path, UnixTime time) override {
    const std::lock_guard lock(mutex_);
    return attempt(&path).map([&] { files_[path.filename()]->modified = time; });
  }

  Io<uint64_t> free_bytes(const Path& /*folder*/) override {
    const std::lock_guard lock(mutex_);
    return attempt().map([&] { return volume_bytes - std::min<uint64_t>(volume_bytes, used()); });
  }

  Io<io::FileLock> lock(const Path& /*path*/) override {
    const std::lock_guard lock(mutex_);
    HEARTH_TRY(attempt());
    if (read_only) return error(std::errc::read_only_file_system);
    if (!lock_.expired()) return error(std::errc::operation_would_block);
    io::FileLock held = std::make_shared<char>();
    lock_ = held;
    return held;
  }

  bool still_locks(const io::FileLock& held, const Path& /*path*/) override {
    const std::lock_guard lock(mutex_);
    return lock_.lock() == held;
  }

  std::atomic<UnixTime> now = 1'000'000'000;
  std::atomic<uint64_t> volume_bytes = uint64_t{1} << 50;
  bool read_only = false;
  std::function<void()> before_sync;  // set it while no store is writing

 private:
  struct File {
    Bytes bytes;
    Bytes synced;
    UnixTime modified = 0;
  };

  static tl::unexpected<std::error_code> error(std::errc code) { return tl::unexpected(std::make_error_code(code)); }

  Io<> attempt(const Path* existing = nullptr) {
    const size_t call = calls_++;
    if (first_failing_ <= call && call <= last_failing_) return error(std::errc::io_error);
    if (existing != nullptr && !files_.contains(existing->filename()))
      return error(std::errc::no_such_file_or_directory);
    return {};
  }

  uint64_t used() const {
    uint64_t sum = 0;
    for (const auto& [name, file] : files_) sum += name == "CACHEDIR.TAG" ? 0 : file->bytes.size();
    return sum;
  }

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<File>> files_;  // there is one folder
  std::map<std::string, std::shared_ptr<File>> durable_;
  std::weak_ptr<void> lock_;
  std::atomic<size_t> calls_ = 0;
  size_t first_failing_ = SIZE_MAX;
  size_t last_failing_ = 0;
  std::atomic<uint64_t> peak_ = 0;
};

inline store::Options options_on(MemoryFileSystem& disk) {
  return {.cache_dir = "cache", .min_free = 0, .file_system = &disk, .clock = [&disk] { return disk.now.load(); }};
}

}  // namespace hearth::test
