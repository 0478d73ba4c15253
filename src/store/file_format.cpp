#include "store/file_format.h"

#include <algorithm>
#include <array>

namespace hearth::store {
namespace {

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'H', 'E', 'A', 'R', 'T', 'H', '\0', '\n'};
constexpr std::array<std::string_view, 4> kExtensions = {".segment", ".snapshot", ".journal", ".weights"};
constexpr size_t kIdChars = 32;
constexpr size_t kChecksumOffset = kHeaderBytes - sizeof(Hash);
constexpr uint64_t kBlockBytes = 4096;

// The name is hashed too, so that a file that was copied over another shows.
Hash front_checksum(const Name& name, ByteSpan fields, ByteSpan label) {
  return Hasher().add(name.file_name()).update(fields).update(label).digest();
}

}  // namespace

std::string Name::file_name() const { return id.hex().append(kExtensions[static_cast<size_t>(kind)]); }

std::optional<Name> Name::parse(std::string_view file_name) {
  const auto id = Hash::from_hex(file_name.substr(0, kIdChars));
  if (!id) return std::nullopt;
  const auto extension = std::ranges::find(kExtensions, file_name.substr(kIdChars));
  if (extension == kExtensions.end()) return std::nullopt;
  const Name name{static_cast<Kind>(extension - kExtensions.begin()), *id};
  return name.file_name() == file_name ? std::optional(name) : std::nullopt;
}

std::optional<Name> Name::parse_with_suffix(std::string_view file_name) {
  for (const std::string_view suffix : {kPartial, kSetAside}) {
    if (file_name.ends_with(suffix)) return parse(file_name.substr(0, file_name.size() - suffix.size()));
  }
  return parse(file_name);
}

Bytes encode_front(const Name& name, uint32_t version, ByteSpan label, ByteSpan payload) {
  ByteWriter out;
  out.put(kMagic).put(version).put(static_cast<uint32_t>(label.size())).put(uint64_t{payload.size()});
  out.put(name.id).put(hash_bytes(payload));
  const Hash checksum = front_checksum(name, out.bytes(), label);
  return out.put(checksum).raw(label).bytes();
}

std::optional<Header> peek_header(ByteSpan front) {
  ByteReader in(front);
  if (front.size() < kHeaderBytes || in.get<Magic>() != kMagic) return std::nullopt;
  Header header{in.get<uint32_t>(), in.get<uint32_t>(), in.get<uint64_t>()};
  in.get<Hash>();
  header.payload_hash = in.get<Hash>();
  return header;
}

bool front_is_sound(const Name& name, ByteSpan front) {
  return ByteReader(front.subspan(kChecksumOffset)).get<Hash>() ==
         front_checksum(name, front.first(kChecksumOffset), front.subspan(kHeaderBytes));
}

uint64_t disk_bytes(uint64_t file_size) { return (file_size + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

}  // namespace hearth::store
