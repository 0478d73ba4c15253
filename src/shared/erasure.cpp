#include "shared/erasure.h"

namespace hearth::shared {
namespace {

using Entries = std::vector<const Inventory::Entry*>;

// By object, the position up to which these manifests need it.
std::map<std::string, size_t> needs_of(const Entries& entries) {
  std::map<std::string, size_t> needs;
  for (const Inventory::Entry* entry : entries) {
    for (const Inventory::Piece& piece : entry->state) needs[piece.key] = std::max(needs[piece.key], piece.needed_end);
  }
  return needs;
}

struct Erasure {
  Entries doomed;    // manifests that go
  Entries stripped;  // manifests that keep their journal and lose their state
  Entries surviving;
};

Erasure plan_erasure(const Inventory& inventory, const std::unordered_set<Hash>& deleted) {
  Erasure plan;
  Entries prefixes;
  for (const Inventory::Entry& entry : inventory.manifests) {
    // Nobody can tell whose a damaged one is.
    const bool goes = !entry.sound || deleted.contains(entry.conversation);
    (goes                                                     ? plan.doomed
     : entry.conversation == Hash() && entry.state.size() > 1 ? prefixes
                                                              : plan.surviving)
        .push_back(&entry);
  }
  const auto of_deleted = needs_of(plan.doomed);
  const auto was_theirs = [&](const Inventory::Piece& piece) {
    const Hash& writer = piece.extent.conversation;
    return writer != Hash() ? deleted.contains(writer) : of_deleted.contains(piece.key);
  };

  // A system text stays if another conversation published it, or begins with it.
  auto needs = needs_of(plan.surviving);
  for (const Inventory::Entry* prefix : prefixes) {
    const Inventory::Piece& last_segment = prefix->state[prefix->state.size() - 2];
    const bool is_needed = needs[last_segment.key] >= last_segment.needed_end;
    const bool is_theirs = was_theirs(prefix->state.back()) ||
                           (prefix->state.back().extent.conversation == Hash() && was_theirs(last_segment));
    (is_theirs && !is_needed ? plan.doomed : plan.surviving).push_back(prefix);
  }

  // A survivor may branch off inside one of their segments, whose end is then theirs alone. Each that loses its state
  // can leave the end of another segment unneeded.
  for (size_t before = SIZE_MAX; plan.surviving.size() < before;) {
    before = plan.surviving.size();
    needs = needs_of(plan.surviving);
    std::erase_if(plan.surviving, [&](const Inventory::Entry* entry) {
      const bool loses = std::ranges::any_of(entry->state, [&](const Inventory::Piece& piece) {
        return needs[piece.key] < piece.extent.tokens.end && was_theirs(piece);
      });
      if (loses) (entry->conversation == Hash() ? plan.doomed : plan.stripped).push_back(entry);
      return loses;
    });
  }
  return plan;
}

Attempt<> strip_state(Bucket& bucket, const std::string& key, const Wanted& wanted) {
  auto manifest = get_manifest(bucket, key, wanted);
  if (!manifest && manifest.error().kind == S3Error::Kind::missing) return {};
  HEARTH_TRY(manifest);
  manifest->chains.clear();
  return bucket.put(key, manifest->encode(key), wanted);
}

// Whether state that no manifest names is a turn of a living conversation on its way up.
Attempt<bool> is_going_up(Bucket& bucket, const Object& object, const std::unordered_set<Hash>& deleted,
                          const Wanted& wanted) {
  const auto name = store::Name::parse(std::string_view(object.key).substr(kStateFolder.size()));
  if (!name || object.modified < unix_now() - kUploadGrace) return false;
  const auto label = get_label(bucket, *name, wanted);
  if (!label && (label.error().kind == S3Error::Kind::missing || label.error().kind == S3Error::Kind::damaged))
    return false;
  HEARTH_TRY(label);
  const Hash writer = cache::extent_of({*name, *label}).conversation;
  return writer != Hash() && !deleted.contains(writer);
}

}  // namespace

Attempt<> erase_conversations(Bucket& bucket, const Inventory& inventory, const std::unordered_set<Hash>& deleted,
                              const Wanted& wanted) {
  const Erasure plan = plan_erasure(inventory, deleted);
  // The manifests go first, so that none is left that names what is gone.
  for (const Inventory::Entry* entry : plan.stripped) HEARTH_TRY(strip_state(bucket, entry->object.key, wanted));
  for (const Inventory::Entry* entry : plan.doomed) HEARTH_TRY(bucket.remove(entry->object.key, wanted));

  const auto needed = needs_of(plan.surviving);
  const auto released = needs_of(plan.doomed);
  for (const auto& [key, object] : inventory.state) {
    if (needed.contains(key)) continue;
    const auto stays = released.contains(key) ? false : is_going_up(bucket, object, deleted, wanted);
    HEARTH_TRY(stays);
    if (!*stays) HEARTH_TRY(bucket.remove(key, wanted));
  }
  return {};
}

}  // namespace hearth::shared
