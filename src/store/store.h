// The cache's folder: checksummed, immutable files that a thread of its own writes. Safe from any thread.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "base/units.h"
#include "io/file_system.h"
#include "io/seal.h"
#include "store/file_format.h"

namespace hearth::store {

using io::Io;
using io::Path;

struct Options {
  Path cache_dir;  // the store is one folder inside it
  uint64_t capacity = 100 * kGiB;
  uint64_t min_free = 5 * kGiB;  // of the volume, which no write may take
  int64_t expiry = 30 * kDay;    // zero: never
  bool read_only = false;
  io::FileSystem* file_system = &io::posix_file_system();
  Clock clock = unix_now;
  std::shared_ptr<const io::Seal> seal;  // null: the files are not encrypted
};

inline Path folder_of(const Options& options) { return options.cache_dir / "hearth-store"; }

// What a store that holds `used` bytes may grow to, on a disk with `free` more.
uint64_t most_bytes(const Options& options, uint64_t free, uint64_t used);

enum class Fault {
  missing,
  damaged,
  unreadable,  // for now, or by this release: the file may be good
};

struct Listed {
  Name name;
  Bytes label;
  uint64_t payload_bytes = 0;
  UnixTime used = 0;
};

struct Listing {
  std::vector<Listed> files;
  size_t damaged = 0;
  bool complete = true;  // false when something was unreadable, so that an absent file may yet exist
};

struct Usage {
  uint64_t bytes = 0;  // on disk now, partial files included
  size_t set_aside_files = 0;
  uint64_t set_aside_bytes = 0;
  uint64_t bytes_written = 0;
  uint64_t snapshots_written = 0;
  uint64_t bytes_read = 0;
  uint64_t write_failures = 0;
  uint64_t removal_failures = 0;
};

// A folder of checksummed, immutable files that never outgrows its capacity. Safe from any thread.
//
// Changes are made in the order asked, on a thread of its own. No change waits for the syncs of those before it: a
// write is first staged as a partial file, which survives a kill, and is committed once no change is queued. Only the
// process that owns the folder's lock makes changes; the others read. No fault of the disk throws or stops the server:
// a store that cannot be used is empty and unwritable.
class Store {
 public:
  explicit Store(Options options);
  // Finishes the changes that are queued.
  ~Store();

  const Options& options() const { return options_; }
  const Path& folder() const { return folder_; }
  UnixTime now() const { return options_.clock(); }
  bool expired(UnixTime used) const { return options_.expiry > 0 && now() - used > options_.expiry; }

  bool owned() const;
  // Tries for the folder's lock. Once it is had, list again, since the last owner may have changed anything.
  Result<> acquire();
  // Takes the folder over if it has become free, and notices files, or a lock, that someone else has deleted.
  // After true, list again. False while another thread is doing the same.
  bool refresh();
  // False without the lock, and for a while after a failed write.
  bool writable() const;

  // Reads and checks the label of every file of these kinds, and sets the damaged ones aside.
  Listing list(std::initializer_list<Kind> kinds);
  // Reads a payload of exactly out.size() bytes, and checks it.
  Result<void, Fault> read(const Name& name, std::span<std::byte> out);

  // Reads a part of a file as it is, frame included. False unless all of `out` was filled.
  bool read_raw(const Name& name, uint64_t offset, std::span<std::byte> out) const;

  // Yields whether the file is durable. One failure fails the writes behind it, which may depend on it.
  std::future<bool> write(const Name& name, Bytes label, std::shared_ptr<const Buffer> payload = nullptr);
  void remove(const Name& name);
  // Renames a damaged file, so that it is never read again.
  void set_aside(const Name& name);
  void mark_used(const Name& name, UnixTime time);
  // Removes the expired files of kinds on which nothing depends.
  void expire(std::initializer_list<Kind> kinds);
  // Removes the set-aside files: those that have expired, or all.
  void remove_set_aside(bool all);
  // Removes every file that Hearth wrote, of any version.
  void clear();
  // Waits until the queued changes are made and the writes are durable.
  void drain();
  // The same, and the removals are durable too.
  void drain_removals();
  // Whether drain() would return at once.
  bool idle() const;

  // How many bytes of these kinds the store can hold, given its other files and the free space.
  uint64_t room_for(std::initializer_list<Kind> kinds) const;
  // Warns, once, if it is the volume and not the capacity that limits the store.
  void note_shortage();
  Usage usage() const;

 private:
  struct File {
    uint64_t size = 0;
    UnixTime modified = 0;
    std::optional<Kind> kind;  // set once it has been listed or written as a good file
  };

  // A file that has been written, and is not yet durable.
  struct Staged {
    Name name;
    std::shared_ptr<std::promise<bool>> durable;
    uint64_t bytes = 0;
  };

  Result<> take_inventory();
  void recover_partial_files();
  bool is_whole(const Name& partial, uint64_t size);
  void tag_for_backups();
  bool follow_owner();
  std::vector<std::string> deleted_files();
  Result<Bytes, Fault> read_front(const Name& name, std::string_view suffix = "");
  void record(const std::string& file_name, const std::optional<File>& file);
  void warn(std::string_view problem);

  // These are in store_changes.cpp.
  bool enqueue(std::function<void()> change);
  void work();
  Io<> stage(const Staged& write, ByteSpan label, ByteSpan payload);
  void unstage(const Name& name);
  size_t next_batch() const;
  void commit_next();
  Io<> publish(const Name& name, bool synced = false);
  void fail_staged(std::error_code error);
  void note_failure(std::error_code error);
  void remove_now(const std::string& file_name);
  std::map<std::string, File> files() const;

  const Options options_;
  const Path folder_;
  const std::unique_ptr<io::FileSystem> sealed_;  // null without a key
  io::FileSystem& disk_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  io::FileLock lock_;
  std::map<std::string, File> files_;  // all that Hearth wrote, by name
  bool inventoried_ = false;
  Usage usage_;
  std::array<uint64_t, 4> bytes_by_kind_{};  // of the good files
  UnixTime paused_until_ = 0;
  UnixTime quiet_until_ = 0;
  bool disturbed_ = false;  // a write found that its folder or its file had been deleted
  std::deque<std::function<void()>> changes_;
  bool working_ = false;  // a change is queued or under way, or a write is not yet durable
  bool closing_ = false;
  size_t draining_ = 0;  // the threads that wait in drain()

  std::mutex refreshing_;  // guards the next
  UnixTime next_look_ = 0;

  // Only the worker uses these three.
  std::deque<Staged> staged_;
  std::set<Name> staged_names_;
  std::deque<Staged> published_;  // they have their names, and wait for the folder's sync
  std::thread worker_;
};

}  // namespace hearth::store
