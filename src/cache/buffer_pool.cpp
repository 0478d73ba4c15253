#include "cache/buffer_pool.h"

#include "base/log.h"
#include "base/units.h"

namespace hearth::cache {
namespace {

// The end of a reply frees this many at once: its rolling snapshots and a replaced tip or two.
constexpr size_t kMostSpares = 6;

}  // namespace

bool BufferPool::has_room(uint64_t bytes) const {
  const std::lock_guard lock(mutex_);
  return lent_ + bytes <= budget_;
}

std::shared_ptr<Buffer> BufferPool::take(uint64_t bytes, bool recurring) {
  std::unique_lock lock(mutex_);
  // So that give_back() needs no memory.
  spares_.reserve(kMostSpares);
  std::unique_ptr<Buffer> buffer;
  const auto over_budget = [&] { return lent_ + bytes + spare_bytes_ > budget_; };
  while (!spares_.empty() && ((!buffer && spares_.back()->size() == bytes) || over_budget())) {
    spare_bytes_ -= spares_.back()->size();
    if (spares_.back()->size() == bytes) buffer = std::move(spares_.back());
    spares_.pop_back();
  }
  try {
    if (!buffer) buffer = std::make_unique<Buffer>(bytes);
  } catch (const std::bad_alloc&) {
    log::warn("there is no memory for {} of state, so it is not cached", format_size(bytes));
    return nullptr;
  }
  lent_ += bytes;
  // A shared_ptr that cannot be made calls its deleter, which takes the lock.
  lock.unlock();
  return {buffer.release(), [pool = shared_from_this(), recurring](Buffer* freed) {
            pool->give_back(std::unique_ptr<Buffer>(freed), recurring);
          }};
}

void BufferPool::give_back(std::unique_ptr<Buffer> buffer, bool recurring) {
  const size_t bytes = buffer->size();
  const std::lock_guard lock(mutex_);
  if (recurring && spares_.size() < kMostSpares) {
    spare_bytes_ += bytes;
    spares_.push_back(std::move(buffer));
  }
  buffer.reset();
  lent_ -= bytes;
}

void BufferPool::free_spares() {
  const std::lock_guard lock(mutex_);
  spares_.clear();
  spare_bytes_ = 0;
}

uint64_t BufferPool::bytes() const {
  const std::lock_guard lock(mutex_);
  return lent_ + spare_bytes_;
}

}  // namespace hearth::cache
