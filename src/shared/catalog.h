// What replicas tell each other about conversations through the bucket: a card for each, and notices of pins and
// deletions. It remembers what it has read, and reads only what has changed. Safe from any thread.
#pragma once

#include <map>

#include "shared/download.h"

namespace hearth::shared {

struct Card {
  Object object;
  std::shared_ptr<const Manifest> manifest;
};

struct Notices {
  std::unordered_set<Hash> deleted;
  std::unordered_map<Hash, bool> pins;  // false where one has been unpinned
};

class Catalog {
 public:
  // The bucket must outlive it. It keeps up to `memory` bytes of cards.
  Catalog(Bucket& bucket, uint64_t memory) : bucket_(bucket), memory_(memory) {}

  // Of the conversations that `reader` may see.
  Attempt<std::vector<Card>> read_cards(const PersonId& reader, const Wanted& wanted);
  // The conversations that have a card.
  Attempt<std::unordered_set<Hash>> list_cards(const Wanted& wanted);
  // It leaves out the deletions that are `known`.
  Attempt<Notices> read_notices(const std::unordered_set<Hash>& known, const Wanted& wanted);

  Attempt<> put_deletion(const Hash& conversation, const Wanted& wanted);
  Attempt<> put_pin(const Hash& conversation, bool pinned, const Wanted& wanted);

 private:
  using Memory = std::map<std::string, Card>;

  // Those of the `objects`, which are all that `folder` has, that are sound.
  Attempt<std::vector<Card>> read(const std::string& folder, std::vector<Object> objects, const Wanted& wanted);
  Attempt<> put_notice(const std::string& key, const Hash& conversation, std::string word, const Wanted& wanted);

  Bucket& bucket_;
  const uint64_t memory_;
  std::mutex mutex_;
  Memory remembered_;
  uint64_t card_bytes_ = 0;  // that are remembered
};

}  // namespace hearth::shared
