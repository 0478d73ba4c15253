// Scratch memory, and the division of a node's work among threads. For ggml's compute threads.
#pragma once

#include <ggml.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace hearth::kernels {

inline constexpr size_t kCacheLine = 64;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// Uninitialised, cache-aligned memory that grows to the largest request.
class Scratch {
 public:
  // Growing loses the contents.
  std::byte* reserve(size_t bytes);
  std::byte* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(std::byte* data) const;
  };
  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

// Cuts cache-aligned arrays from one allocation. With a null base it only measures.
class Arena {
 public:
  explicit Arena(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  T* take(int64_t count) {
    T* array = base_ ? reinterpret_cast<T*>(base_ + used_) : nullptr;
    used_ += round_up(count * sizeof(T), kCacheLine);
    return array;
  }
  size_t used() const { return used_; }

 private:
  std::byte* base_;
  size_t used_ = 0;
};

// The size of a Layout: a struct of arrays whose constructor takes them from an Arena.
template <class Layout, class... Args>
size_t layout_bytes(const Args&... args) {
  Arena arena;
  [[maybe_unused]] const Layout layout(arena, args...);
  return arena.used();
}

// What the threads that compute a node have in common. ggml runs one node at a time, with a barrier after each.
struct Team {
  // Two lines apart, since some processors fetch lines in pairs.
  alignas(2 * kCacheLine) std::atomic<int64_t> next_item{0};
  alignas(2 * kCacheLine) std::atomic<int> arrived{0};
  alignas(2 * kCacheLine) std::atomic<uint32_t> barriers_passed{0};
  alignas(2 * kCacheLine) Scratch shared;
  std::atomic<bool> out_of_memory{false};  // a thread has left its kernel for that reason
  std::array<Scratch, GGML_MAX_N_THREADS> local;
};

// One thread's view of its Team while it computes a node. Every thread must make the same sequence of calls to
// barrier and for_each, with a barrier between any two of the latter.
class Worker {
 public:
  Worker(Team& team, int index, int count) : team_(team), index_(index), count_(count) {}

  int index() const { return index_; }
  int count() const { return count_; }

  // Throws std::bad_alloc rather than wait for a thread that has run out of memory.
  void barrier();

  // Runs body(item) for each item below `items`, on whichever thread is free.
  template <class Body>
  void for_each(int64_t items, const Body& body) {
    for (int64_t item = index_; item < items; item = next(items)) body(item);
  }

  // This thread's fixed part of `items`, for work too even and too short to be worth handing out.
  struct Range {
    int64_t begin, end;
  };
  Range share(int64_t items) const { return {items * index_ / count_, items * (index_ + 1) / count_}; }

  // The kernel's `shared_bytes`, the same memory for every thread.
  template <class Layout, class... Args>
  Layout shared(const Args&... args) const {
    Arena arena(team_.shared.data());
    return Layout(arena, args...);
  }

  // Memory of this thread alone, valid until its next call.
  template <class Layout, class... Args>
  Layout local(const Args&... args) const {
    Arena arena(team_.local[index_].reserve(layout_bytes<Layout>(args...)));
    return Layout(arena, args...);
  }

 private:
  int64_t next(int64_t items);

  Team& team_;
  int index_;
  int count_;
};

}  // namespace hearth::kernels
