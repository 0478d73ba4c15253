// What a bucket holds under one key, and the names of its objects. See docs/shared-format.md. Plain values.
#pragma once

#include "cache/index.h"

namespace hearth::shared {

inline constexpr std::string_view kManifestFolder = "v1/manifests/";
inline constexpr std::string_view kStateFolder = "v1/state/";

inline std::string object_key(const Hash& manifest) { return std::string(kManifestFolder) + manifest.hex(); }
inline std::string object_key(const store::Name& file) { return std::string(kStateFolder) + file.file_name(); }

// Of a turn, a prefix that many prompts share, or a stored response.
struct Manifest {
  // Framed as a store's file is, so that damage shows, and a copy under another key.
  Bytes encode(const Hash& key) const;
  static std::optional<Manifest> decode(const Hash& key, ByteSpan bytes);

  Hash conversation;
  std::string person;
  uint64_t tokens = 0;
  std::vector<cache::Chain> chains;
  std::vector<Bytes> journal;      // as chat::Journal packs it
  std::vector<std::string> items;  // of a stored response
};

using ChainsByKey = std::unordered_map<Hash, std::vector<cache::Chain>>;

}  // namespace hearth::shared
