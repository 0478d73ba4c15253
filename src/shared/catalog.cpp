#include "shared/catalog.h"

namespace hearth::shared {
namespace {

// They differ in length, so that a notice which changes within a second does not look the same in a list.
constexpr const char* kPinned = "pinned";
constexpr const char* kUnpinned = "unpinned";
constexpr const char* kDeleted = "deleted";

uint64_t card_bytes(const Object& object) { return object.key.starts_with(kCardFolder) ? object.bytes : 0; }

}  // namespace

Attempt<std::vector<Card>> Catalog::read(const std::string& folder, std::vector<Object> objects, const Wanted& wanted) {
  std::vector<Card> cards;
  std::unique_lock lock(mutex_);
  Memory earlier;
  for (auto at = remembered_.lower_bound(folder); at != remembered_.end() && at->first.starts_with(folder);) {
    card_bytes_ -= card_bytes(at->second.object);
    earlier.insert(remembered_.extract(at++));
  }
  const auto remember = [&](const Card& card) {
    const uint64_t bytes = card_bytes(card.object);
    if (card_bytes_ + bytes <= memory_ && remembered_.try_emplace(card.object.key, card).second) card_bytes_ += bytes;
    if (card.manifest) cards.push_back(card);
  };
  std::erase_if(objects, [&](const Object& object) {
    const auto known = earlier.find(object.key);
    const bool is_known = known != earlier.end() && known->second.object == object;
    if (is_known) remember(known->second);
    return is_known || !id_in(object.key);
  });
  lock.unlock();
  HEARTH_TRY(get_manifests(bucket_, objects, wanted, [&](const Object& object, std::optional<Manifest> manifest) {
    const bool sound = manifest && manifest->conversation == id_in(object.key);
    const std::lock_guard guard(mutex_);
    remember({object, sound ? std::make_shared<const Manifest>(std::move(*manifest)) : nullptr});
  }));
  return cards;
}

Attempt<std::vector<Card>> Catalog::read_cards(const PersonId& reader, const Wanted& wanted) {
  const std::string folder = reader.is_named() ? card_folder(reader) : std::string(kCardFolder);
  return bucket_.list(folder, wanted).and_then([&](std::vector<Object> objects) {
    return read(folder, std::move(objects), wanted);
  });
}

Attempt<std::unordered_set<Hash>> Catalog::list_cards(const Wanted& wanted) {
  const auto objects = bucket_.list(std::string(kCardFolder), wanted);
  HEARTH_TRY(objects);
  std::unordered_set<Hash> conversations;
  for (const Object& object : *objects) {
    if (const auto id = id_in(object.key)) conversations.insert(*id);
  }
  return conversations;
}

Attempt<Notices> Catalog::read_notices(const std::unordered_set<Hash>& known, const Wanted& wanted) {
  const std::string folder(kNoticeFolder);
  auto objects = bucket_.list(folder, wanted);
  HEARTH_TRY(objects);
  std::erase_if(*objects, [&](const Object& object) { return known.contains(id_in(object.key).value_or(Hash())); });
  const auto notices = read(folder, std::move(*objects), wanted);
  HEARTH_TRY(notices);
  Notices found;
  for (const auto& [object, notice] : *notices) {
    const std::string word = notice->items.empty() ? "" : notice->items[0];
    if (word == kDeleted) found.deleted.insert(notice->conversation);
    if (word == kPinned || word == kUnpinned) found.pins[notice->conversation] = word == kPinned;
  }
  return found;
}

Attempt<> Catalog::put_notice(const std::string& key, const Hash& conversation, std::string word,
                              const Wanted& wanted) {
  return bucket_.put(key, Manifest{.conversation = conversation, .items = {std::move(word)}}.encode(key), wanted);
}

Attempt<> Catalog::put_deletion(const Hash& conversation, const Wanted& wanted) {
  HEARTH_TRY(put_notice(deletion_key(conversation), conversation, kDeleted, wanted));
  return bucket_.remove(pin_key(conversation), wanted);
}

Attempt<> Catalog::put_pin(const Hash& conversation, bool pinned, const Wanted& wanted) {
  return put_notice(pin_key(conversation), conversation, pinned ? kPinned : kUnpinned, wanted);
}

}  // namespace hearth::shared
