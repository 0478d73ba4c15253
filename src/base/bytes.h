// Buffers, and numbers to and from bytes. Each object is for one thread at a time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace hearth {

static_assert(std::endian::native == std::endian::little, "stored numbers are copied as they lie in memory");

using Bytes = std::vector<std::byte>;
using ByteSpan = std::span<const std::byte>;

// A large block that starts uninitialised, since it is about to be overwritten.
class Buffer {
 public:
  explicit Buffer(size_t size = 0);

  size_t size() const { return size_; }
  std::span<std::byte> span() { return {data_.get(), size_}; }
  ByteSpan span() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<std::byte[]> data_;
  size_t size_;
};

template <class T>
concept Packed = std::has_unique_object_representations_v<T>;

class ByteWriter {
 public:
  template <Packed T>
  ByteWriter& put(const T& value) {
    return raw(std::as_bytes(std::span(&value, 1)));
  }

  // A 32-bit count, then the items.
  template <class List>
  ByteWriter& put_list(const List& items) {
    return put(static_cast<uint32_t>(items.size())).raw(std::as_bytes(std::span(items)));
  }

  ByteWriter& raw(ByteSpan bytes) {
    const size_t at = bytes_.size();
    bytes_.resize(at + bytes.size());
    if (!bytes.empty()) std::memcpy(&bytes_[at], bytes.data(), bytes.size());
    return *this;
  }

  const Bytes& bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

 private:
  Bytes bytes_;
};

// Reads what ByteWriter wrote. Reading past the end gives zeros and clears ok(), so check once, at the end.
class ByteReader {
 public:
  explicit ByteReader(ByteSpan bytes) : rest_(bytes) {}

  template <Packed T>
  T get() {
    T value{};
    if (const ByteSpan bytes = take(sizeof value); ok_) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  template <class List>
  List get_list() {
    using Item = List::value_type;
    const ByteSpan bytes = take(get<uint32_t>() * sizeof(Item));
    List items(bytes.size() / sizeof(Item), Item{});
    if (!bytes.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
    return items;
  }

  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }

 private:
  ByteSpan take(size_t size) {
    ok_ = ok_ && size <= rest_.size();
    const ByteSpan taken = rest_.first(ok_ ? size : 0);
    rest_ = ok_ ? rest_.subspan(size) : ByteSpan();
    return taken;
  }

  ByteSpan rest_;
  bool ok_ = true;
};

}  // namespace hearth
