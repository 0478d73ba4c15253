// What a bucket holds, by reading every manifest. Replicas may be changing it meanwhile. Plain values.
#pragma once

#include <map>

#include "shared/download.h"

namespace hearth::shared {

// State that no manifest names may be a turn that is still going up, for this long.
inline constexpr int64_t kUploadGrace = kHour;

struct Inventory {
  // A segment or a snapshot of one chain.
  struct Piece {
    std::string key;
    cache::Extent extent;
    size_t needed_end = 0;  // the position up to which that chain uses it
  };

  // A manifest or a card.
  struct Entry {
    Object object;
    bool sound = false;
    Hash conversation;  // zero for a shared prefix
    std::string person;
    uint64_t tokens = 0;
    bool is_response = false;
    std::vector<Piece> state;
  };

  // Objects under other names are not Hearth's, and are left out. What `earlier` has read is not read again, unless it
  // may have changed.
  static Attempt<Inventory> take(Bucket& bucket, const Inventory& earlier, const Wanted& wanted);
  uint64_t bytes() const;

  UnixTime taken = 0;
  std::vector<Entry> manifests;  // newest first
  std::map<std::string, Object> state;
  std::vector<Object> notices;
};

}  // namespace hearth::shared
