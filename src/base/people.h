// Whose a request is, and with whom its state may be shared. Plain values, for any thread.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/hash.h"

namespace hearth {

// Those who may start from each other's state.
class Group {
 public:
  // All who have no line in --api-keys.
  static Group everyone() { return Group(0); }
  static Group named(std::string_view name);
  // The one whose state is saved under this identity, whatever the model.
  static Group of(const Hash& identity);

  // Under which its state for a model is saved.
  Hash identity_for(const Hash& model) const { return tag_ == 0 ? model : Hash{model.high, tag_}; }

  auto operator<=>(const Group&) const = default;

 private:
  explicit Group(uint64_t tag) : tag_(tag) {}

  uint64_t tag_;
};

// Stands for a person where their name is not kept.
class PersonId {
 public:
  // Anyone who has no line in --api-keys.
  static PersonId anyone() { return PersonId({}); }
  static PersonId named(std::string_view name);
  // A hash that stored() never gives stands for anyone.
  static PersonId from_stored(const Hash& hash);

  bool is_named() const { return hash_ != Hash(); }
  const Hash& stored() const { return hash_; }
  // Whether they may look at what is another's. One without a name may look at everything.
  bool sees(const PersonId& owner) const { return !is_named() || owner == *this; }

  auto operator<=>(const PersonId&) const = default;

 private:
  explicit PersonId(const Hash& hash) : hash_(hash) {}

  Hash hash_;
};

struct Person {
  static Person anyone() { return {std::nullopt, Group::everyone()}; }

  PersonId id() const { return name ? PersonId::named(*name) : PersonId::anyone(); }

  std::optional<std::string> name;  // from --api-keys
  Group group;
};

// For whom a snapshot was taken.
struct Owner {
  Hash conversation;  // zero for a raw prompt
  PersonId person = PersonId::anyone();
};

// What the journal knows, and the cache must heed, about the conversations that have state.
struct Claims {
  std::unordered_set<Hash> pinned;  // one without an id goes by that of its last snapshot
  std::unordered_set<Hash> deleted;
  std::unordered_multimap<Hash, Owner> shares;  // by snapshot: those that end there, beside the one that saved it
};

}  // namespace hearth
