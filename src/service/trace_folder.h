// The folder of --trace, with a file for each request. The cache's folder has a link to each such folder, so that a
// deletion finds them whatever flags it is given. Safe from any thread.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_set>

#include "base/hash.h"
#include "chat/journal/journal.h"
#include "io/file.h"

namespace hearth::service {

class TraceFolder {
 public:
  static Result<std::shared_ptr<TraceFolder>> open(const io::Path& folder, uint64_t most_bytes,
                                                   const io::Path& cache_dir);

  // The oldest files make room for it. `stem` must sort by time, and `conversation` may be zero. Returns the file's
  // path. A failure is logged, once.
  io::Path write(std::string_view stem, const Hash& conversation, std::string_view text);
  void remove(const io::Path& file);

 private:
  struct File {
    io::Path path;
    uint64_t bytes;
  };

  TraceFolder(io::Path folder, uint64_t most_bytes) : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  const io::Path folder_;
  const uint64_t most_bytes_;
  std::mutex mutex_;
  std::deque<File> files_;  // oldest first; a deletion may have removed some
  uint64_t bytes_ = 0;
  bool has_warned_ = false;
};

// Removes the traces of these conversations, and those of no conversation, which may quote any.
Result<> erase_traces(const io::Path& cache_dir, const std::unordered_set<Hash>& conversations);
Result<> erase_all_traces(const io::Path& cache_dir);
// For a deletion that a kill cut short. Call it before the journal erases the text, which is the only sign of one.
void erase_left_traces(const store::Store& store, const chat::Journal& journal);

}  // namespace hearth::service
