#include "kernels/worker.h"

#include <hwy/cache_control.h>

#include <new>
#include <thread>

namespace hearth::kernels {
namespace {

// Some microseconds: longer than a running thread keeps the others waiting, far shorter than a time slice.
constexpr int kSpinsBeforeYield = 256;

}  // namespace

void Scratch::Free::operator()(std::byte* data) const { ::operator delete(data, std::align_val_t{kCacheLine}); }

std::byte* Scratch::reserve(size_t bytes) {
  if (bytes > size_) {
    data_.reset();
    size_ = 0;
    const size_t size = bytes + bytes / 4;  // Attention's needs creep up with the context.
    data_.reset(static_cast<std::byte*>(::operator new(size, std::align_val_t{kCacheLine})));
    size_ = size;
  }
  return data_.get();
}

void Worker::barrier() {
  const uint32_t passed = team_.barriers_passed.load(std::memory_order_relaxed);
  if (team_.arrived.fetch_add(1, std::memory_order_acq_rel) == count_ - 1) {
    team_.arrived.store(0, std::memory_order_relaxed);
    team_.barriers_passed.store(passed + 1, std::memory_order_release);
    return;
  }
  for (int spins = 0; team_.barriers_passed.load(std::memory_order_acquire) == passed;) {
    if (spins < kSpinsBeforeYield) {
      ++spins;
      hwy::Pause();
    } else if (team_.out_of_memory.load(std::memory_order_relaxed)) {
      throw std::bad_alloc();
    } else {
      std::this_thread::yield();
    }
  }
}

// Each finished item draws one ticket, so whoever draws the last can reset the counter for the next loop.
int64_t Worker::next(int64_t items) {
  if (items <= count_) return items;
  const int64_t ticket = team_.next_item.fetch_add(1, std::memory_order_relaxed);
  if (ticket == items - 1) team_.next_item.store(0, std::memory_order_relaxed);
  return count_ + ticket;
}

}  // namespace hearth::kernels
