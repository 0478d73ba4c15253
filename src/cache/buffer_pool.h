// The RAM tier's memory. Touching new pages costs several times as much as the copy into them, so freed snapshot
// buffers are kept for the next, within the budget. Safe from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/bytes.h"

namespace hearth::cache {

class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(uint64_t budget) : budget_(budget) {}

  // Until a buffer is freed it counts, even if only the writer still holds it.
  bool has_room(uint64_t bytes) const;
  // Needs has_room(). `recurring`: more buffers of this size will be wanted. Null if the machine has no memory.
  std::shared_ptr<Buffer> take(uint64_t bytes, bool recurring);
  // Spare buffers included.
  uint64_t bytes() const;
  uint64_t budget() const { return budget_; }
  void set_budget(uint64_t bytes) { budget_ = bytes; }
  void free_spares();

 private:
  void give_back(std::unique_ptr<Buffer> buffer, bool recurring);

  std::atomic<uint64_t> budget_;
  mutable std::mutex mutex_;
  uint64_t lent_ = 0;
  uint64_t spare_bytes_ = 0;
  std::vector<std::unique_ptr<Buffer>> spares_;
};

}  // namespace hearth::cache
