#include "shared/inventory.h"

namespace hearth::shared {
namespace {

// An object may have no ETag, and its time is in seconds by another clock. So a recent one may change and look the
// same.
constexpr int64_t kSettledSeconds = 15 * kMinute;

Inventory::Entry entry_of(const Object& object, const Manifest& manifest) {
  Inventory::Entry entry{
      object, true, manifest.conversation, manifest.person, manifest.tokens, !manifest.items.empty()};
  for (const cache::Chain& chain : manifest.chains) {
    for (size_t i = 0; i < chain.size(); ++i) {
      const cache::Extent extent = cache::extent_of(chain[i]);
      if (i > 0) entry.state.back().needed_end = extent.tokens.begin;
      entry.state.push_back({object_key(chain[i].name), extent, extent.tokens.end});
    }
  }
  return entry;
}

Attempt<> list_own(Bucket& bucket, std::string_view folder, const Wanted& wanted, std::vector<Object>& into) {
  return bucket.list(std::string(folder), wanted).map([&](const std::vector<Object>& objects) {
    std::ranges::copy_if(objects, std::back_inserter(into),
                         [](const Object& object) { return id_in(object.key).has_value(); });
  });
}

}  // namespace

Attempt<Inventory> Inventory::take(Bucket& bucket, const Inventory& earlier, const Wanted& wanted) {
  Inventory inventory{.taken = unix_now()};
  // The manifests first, so that all the state which they name is in its list.
  std::vector<Object> unread;
  std::vector<Object> state;
  HEARTH_TRY(list_own(bucket, kManifestFolder, wanted, unread));
  HEARTH_TRY(list_own(bucket, kCardFolder, wanted, unread));
  HEARTH_TRY(list_own(bucket, kStateFolder, wanted, state));
  HEARTH_TRY(list_own(bucket, kNoticeFolder, wanted, inventory.notices));
  for (const Object& object : state) inventory.state[object.key] = object;

  std::map<std::string_view, const Entry*> known;
  for (const Entry& entry : earlier.manifests) {
    if (entry.object.modified < earlier.taken - kSettledSeconds) known[entry.object.key] = &entry;
  }
  std::erase_if(unread, [&](const Object& object) {
    const auto found = known.find(object.key);
    if (found == known.end() || found->second->object != object) return false;
    inventory.manifests.push_back(*found->second);
    return true;
  });
  HEARTH_TRY(get_manifests(bucket, unread, wanted, [&](const Object& object, const std::optional<Manifest>& manifest) {
    inventory.manifests.push_back(manifest ? entry_of(object, *manifest) : Entry{object});
  }));
  std::ranges::sort(inventory.manifests, std::greater(),
                    [](const Entry& entry) { return std::tie(entry.object.modified, entry.tokens, entry.object.key); });
  return inventory;
}

uint64_t Inventory::bytes() const {
  uint64_t sum = 0;
  for (const Entry& entry : manifests) sum += entry.object.bytes;
  for (const auto& [key, object] : state) sum += object.bytes;
  for (const Object& notice : notices) sum += notice.bytes;
  return sum;
}

}  // namespace hearth::shared
