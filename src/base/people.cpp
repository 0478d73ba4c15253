#include "base/people.h"

namespace hearth {
namespace {

// Both are stored. They tell a group's tag and a person's id from the hashes that may stand in the same place.
constexpr uint64_t kGroupMark = 0x677270;
constexpr uint64_t kPersonMark = 0x706572736f6e2121;
constexpr int kGroupBits = 40;

}  // namespace

Group Group::named(std::string_view name) {
  return Group(kGroupMark << kGroupBits | Hasher().add(name).digest().low >> (64 - kGroupBits));
}

Group Group::of(const Hash& identity) { return Group(identity.low >> kGroupBits == kGroupMark ? identity.low : 0); }

PersonId PersonId::named(std::string_view name) { return PersonId({kPersonMark, Hasher().add(name).digest().low}); }

PersonId PersonId::from_stored(const Hash& hash) { return hash.high == kPersonMark ? PersonId(hash) : anyone(); }

}  // namespace hearth
