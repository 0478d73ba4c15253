// Hashes and random ids. A Hasher is for one thread, and the functions are safe from any.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace hearth {

// An XXH3-128 digest. It detects accidents, not adversaries.
struct Hash {
  uint64_t high = 0;
  uint64_t low = 0;

  auto operator<=>(const Hash&) const = default;
  std::string hex() const;
  static std::optional<Hash> from_hex(std::string_view text);
};

Hash hash_bytes(std::span<const std::byte> bytes);
// For an id that nothing else has, and that nobody can guess.
Hash random_hash();
// The same as 24 hex digits, after a prefix such as "msg_".
std::string random_id(std::string_view prefix = {});

class Hasher {
 public:
  Hasher();

  // Raw bytes: how they are split among calls does not matter.
  Hasher& update(std::span<const std::byte> bytes);
  // Fields: no two different lists of fields give the same bytes.
  Hasher& add(std::string_view text);
  Hasher& add(uint64_t number);
  Hasher& add(const Hash& hash);

  Hash digest() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace hearth

template <>
struct std::hash<hearth::Hash> {
  size_t operator()(const hearth::Hash& hash) const noexcept { return hash.low; }
};
