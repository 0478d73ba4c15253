#include "base/hash.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <charconv>
#include <random>

#include "base/check.h"

namespace hearth {

std::string Hash::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

std::optional<Hash> Hash::from_hex(std::string_view text) {
  if (text.size() != 32) return std::nullopt;
  const auto half = [](const char* first, uint64_t& value) {
    return std::from_chars(first, first + 16, value, 16).ptr == first + 16;
  };
  Hash hash;
  if (!half(&text[0], hash.high) || !half(&text[16], hash.low)) return std::nullopt;
  return hash;
}

Hash hash_bytes(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Hash random_hash() {
  std::random_device device;
  std::uniform_int_distribution<uint64_t> any;
  return {any(device), any(device)};
}

std::string random_id(std::string_view prefix) { return fmt::format("{}{:.24}", prefix, random_hash().hex()); }

Hasher::Hasher() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  HEARTH_CHECK(state_ != nullptr);
  XXH3_128bits_reset(state_.get());
}

Hasher& Hasher::update(std::span<const std::byte> bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::add(std::string_view text) { return add(text.size()).update(std::as_bytes(std::span(text))); }

Hasher& Hasher::add(uint64_t number) { return update(std::as_bytes(std::span(&number, 1))); }

Hasher& Hasher::add(const Hash& hash) { return add(hash.high).add(hash.low); }

Hash Hasher::digest() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return {hash.high64, hash.low64};
}

}  // namespace hearth
