#include "shared/manifest.h"

#include <fmt/format.h>

namespace hearth::shared {
namespace {

constexpr uint32_t kManifestVersion = 1;

store::Name frame_name(std::string_view key) { return {store::Kind::journal, id_in(key).value_or(Hash())}; }

void write_each(ByteWriter& out, const auto& list, const auto& write) {
  out.put(static_cast<uint32_t>(list.size()));
  for (const auto& item : list) write(item);
}

void read_each(ByteReader& in, const auto& read) {
  for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) read();
}

}  // namespace

std::string card_folder(const PersonId& person) { return fmt::format("{}{}/", kCardFolder, person.stored().hex()); }

std::string card_key(const PersonId& person, const Hash& conversation) {
  return card_folder(person) + conversation.hex();
}

std::string deletion_key(const Hash& conversation) {
  return fmt::format("{}{}.deleted", kNoticeFolder, conversation.hex());
}

std::string pin_key(const Hash& conversation) { return fmt::format("{}{}.pin", kNoticeFolder, conversation.hex()); }

std::optional<Hash> id_in(std::string_view key) {
  constexpr size_t kIdDigits = 32;
  const auto id = Hash::from_hex(key.substr(key.rfind('/') + 1, kIdDigits));
  if (!id) return std::nullopt;
  const auto person = Hash::from_hex(key.substr(std::min(key.size(), kCardFolder.size()), kIdDigits));
  const auto file = key.starts_with(kStateFolder) ? store::Name::parse(key.substr(kStateFolder.size())) : std::nullopt;
  const bool is_ours = file || key == object_key(*id) || key == deletion_key(*id) || key == pin_key(*id) ||
                       (person && key == card_key(PersonId::from_stored(*person), *id));
  return is_ours ? id : std::nullopt;
}

Bytes Manifest::encode(std::string_view key) const {
  ByteWriter out;
  out.put(conversation).put_list(person).put(tokens);
  write_each(out, chains, [&](const cache::Chain& chain) {
    write_each(out, chain, [&](const store::Listed& file) {
      out.put(static_cast<uint8_t>(file.name.kind)).put(file.name.id).put(file.payload_bytes).put_list(file.label);
    });
  });
  write_each(out, journal, [&](const Bytes& file) { out.put_list(file); });
  write_each(out, items, [&](const std::string& item) { out.put_list(item); });
  return store::encode_front(frame_name(key), kManifestVersion, out.bytes(), {});
}

std::optional<Manifest> Manifest::decode(std::string_view key, ByteSpan bytes) {
  const auto header = store::peek_header(bytes);
  if (!header || header->version != kManifestVersion || header->payload_offset() != bytes.size() ||
      !store::front_is_sound(frame_name(key), bytes)) {
    return std::nullopt;
  }
  ByteReader in(bytes.subspan(store::kHeaderBytes));
  Manifest manifest{in.get<Hash>(), in.get_list<std::string>(), in.get<uint64_t>()};
  bool only_state = true;
  read_each(in, [&] {
    cache::Chain& chain = manifest.chains.emplace_back();
    read_each(in, [&] {
      store::Listed& file = chain.emplace_back();
      file.name = {static_cast<store::Kind>(in.get<uint8_t>()), in.get<Hash>()};
      file.payload_bytes = in.get<uint64_t>();
      file.label = in.get_list<Bytes>();
      only_state = only_state && file.name.kind <= store::Kind::snapshot;
    });
  });
  read_each(in, [&] { manifest.journal.push_back(in.get_list<Bytes>()); });
  read_each(in, [&] { manifest.items.push_back(in.get_list<std::string>()); });
  return in.ok() && only_state ? std::optional(std::move(manifest)) : std::nullopt;
}

}  // namespace hearth::shared
