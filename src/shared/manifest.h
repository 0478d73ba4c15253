// What a bucket holds under one key, and the names of its objects. See docs/design/shared-format.md. Plain values.
#pragma once

#include "cache/index.h"

namespace hearth::shared {

inline constexpr std::string_view kManifestFolder = "v1/manifests/";
inline constexpr std::string_view kStateFolder = "v1/state/";
inline constexpr std::string_view kCardFolder = "v1/conversations/";
inline constexpr std::string_view kNoticeFolder = "v1/notices/";

inline std::string object_key(const Hash& manifest) { return std::string(kManifestFolder) + manifest.hex(); }
inline std::string object_key(const store::Name& file) { return std::string(kStateFolder) + file.file_name(); }

// A card is a conversation's text and its latest state, under a name that can be listed by person.
std::string card_folder(const PersonId& person);
std::string card_key(const PersonId& person, const Hash& conversation);
// A notice says that a conversation has been deleted, or whether it is pinned.
std::string deletion_key(const Hash& conversation);
std::string pin_key(const Hash& conversation);

// The id in the last part of an object's name, if Hearth could have written an object of that name.
std::optional<Hash> id_in(std::string_view key);

// Of a turn, a prefix that many prompts share, a stored response, a card or a notice.
struct Manifest {
  // Framed as a store's file is, so that damage shows, and a copy under another id. `key` is the object's name.
  Bytes encode(std::string_view key) const;
  static std::optional<Manifest> decode(std::string_view key, ByteSpan bytes);

  Hash conversation;
  std::string person;
  uint64_t tokens = 0;
  std::vector<cache::Chain> chains;
  std::vector<Bytes> journal;      // as chat::Journal packs it
  std::vector<std::string> items;  // of a stored response; a notice has one word here
};

using ChainsByKey = std::unordered_map<Hash, std::vector<cache::Chain>>;

}  // namespace hearth::shared
