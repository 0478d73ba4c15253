#include "cli/doctor/machine.h"

#include <unistd.h>

#ifdef __APPLE__
#include <mach/mach.h>
#endif

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>

#include "base/platform.h"
#include "store/sealing.h"

namespace hearth::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTimedBytes = 128 * kMiB;

}  // namespace

fs::path scratch_folder_for(const fs::path& cache_dir) {
  const fs::path folder = nearest_existing(cache_dir.empty() ? "." : cache_dir);
  return folder / fmt::format("hearth-doctor-{}-{:x}", getpid(), std::random_device()());
}

Result<uint64_t> room_for_cache(const store::Options& options, const fs::path& scratch) {
  HEARTH_TRY(store::check_seal(options));
  store::Options looking = options;
  looking.read_only = true;
  const store::Store store(looking);
  if (access((store.folder() / ".").c_str(), R_OK | W_OK | X_OK) != 0 && errno != ENOENT) {
    return fail("cannot write to {}: {}", store.folder().string(), std::generic_category().message(errno));
  }
  io::FileSystem& disk = *options.file_system;
  const auto free = disk.make_folder(scratch).and_then([&] { return disk.free_bytes(scratch); });
  if (!free) return fail("cannot write to {}: {}", scratch.parent_path().string(), free.error().message());
  return store::most_bytes(options, *free, store.usage().bytes);
}

Result<DiskSpeed> time_disk(const fs::path& scratch) {
  // Random, so that a file system that compresses gains nothing.
  std::vector<uint64_t> words(kTimedBytes / sizeof(uint64_t));
  uint64_t state = 1;
  for (uint64_t& word : words) word = state = state * 6364136223846793005 + 1442695040888963407;
  const std::span<std::byte> buffer = std::as_writable_bytes(std::span(words));
  const ByteSpan bytes = buffer;
  const Hash written_hash = hash_bytes(bytes);
  io::FileSystem& disk = io::posix_file_system();
  const fs::path path = scratch / "timed";
  const std::string folder = scratch.parent_path().string();

  DiskSpeed speed;
  const Stopwatch writing;
  const auto written = disk.write(path, {&bytes, 1}).and_then([&] { return disk.sync(path); });
  if (!written) return fail("cannot write to {}: {}", folder, written.error().message());
  speed.write = kTimedBytes / writing.seconds();

  std::ranges::fill(words, 0);
  if (const auto file = io::File::open(path)) file->drop_from_page_cache(kTimedBytes);
  const Stopwatch reading;
  const auto read = disk.read(path, 0, buffer);
  if (!read) return fail("cannot read from {}: {}", folder, read.error().message());
  speed.read = kTimedBytes / reading.seconds();
  if (hash_bytes(bytes) != written_hash) return fail("a file in {} came back changed", folder);
  std::error_code ignored;
  fs::remove(path, ignored);
  return speed;
}

Result<uint64_t> memory_in_use() {
#ifdef __APPLE__
  task_vm_info_data_t info{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  if (task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&info), &count) == KERN_SUCCESS) {
    return info.phys_footprint;
  }
#else
  uint64_t mapped = 0;
  uint64_t resident = 0;
  uint64_t of_files = 0;
  if (std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files && resident > of_files) {
    return (resident - of_files) * sysconf(_SC_PAGESIZE);
  }
#endif
  return fail("the system does not say how much memory this process uses");
}

}  // namespace hearth::cli
