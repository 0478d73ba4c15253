#include "store/file_hash.h"

#include <sys/stat.h>

#include <cerrno>

#include "base/log.h"

namespace hearth::store {
namespace {

struct Stamp {
  Hash hash;
  uint64_t bytes = 0;
  UnixTime changed = 0;
};

Result<Stamp> stamp_of(std::span<const Path> files) {
  Stamp stamp;
  Hasher hasher;
  for (const Path& file : files) {
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0) {
      return fail("cannot read {}: {}", file.string(), std::generic_category().message(errno));
    }
#ifdef __APPLE__
    const timespec times[] = {status.st_mtimespec, status.st_ctimespec};
#else
    const timespec times[] = {status.st_mtim, status.st_ctim};
#endif
    hasher.add(status.st_ino).add(status.st_size);
    for (const timespec& time : times) hasher.add(time.tv_sec).add(time.tv_nsec);
    stamp.bytes += status.st_size;
    stamp.changed = std::max<UnixTime>(stamp.changed, status.st_ctime);
  }
  stamp.hash = hasher.digest();
  return stamp;
}

Result<Hash> read_and_hash(std::span<const Path> files) {
  Hasher hasher;
  Buffer buffer(4 * kMiB);
  for (const Path& file : files) {
    for (uint64_t offset = 0;; offset += buffer.size()) {
      const auto got = io::posix_file_system().read(file, offset, buffer.span());
      if (!got) return fail("cannot read {}: {}", file.string(), got.error().message());
      hasher.update(buffer.span().first(*got));
      if (*got < buffer.size()) break;
    }
  }
  return hasher.digest();
}

}  // namespace

Result<Hash> hash_files(std::span<const Path> files, Store& store) {
  const UnixTime started = unix_now();
  const auto stamp = stamp_of(files);
  HEARTH_TRY(stamp);
  const Name name{Kind::weights, stamp->hash};

  store.expire({Kind::weights});
  for (const Listed& file : store.list({Kind::weights}).files) {
    if (file.name != name || file.label.size() != sizeof(Hash)) continue;
    store.mark_used(name, store.now());
    return ByteReader(file.label).get<Hash>();
  }

  if (stamp->bytes > kGiB)
    log::info("hashing {} of weights, once, to tie the cache to them", format_size(stamp->bytes));
  auto hash = read_and_hash(files);
  HEARTH_TRY(hash);
  const auto after = stamp_of(files);
  if (!after || after->hash != stamp->hash) return fail("{} changed while it was being read", files[0].string());
  // Timestamps are coarse: a file changed a moment ago could change again and keep its stamp.
  if (started - stamp->changed > 2 && store.room_for({}) >= disk_bytes(1)) {
    store.write(name, ByteWriter().put(*hash).bytes());
  }
  return hash;
}

}  // namespace hearth::store
