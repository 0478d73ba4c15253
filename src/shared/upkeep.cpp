#include "shared/upkeep.h"

#include <set>

namespace hearth::shared {
namespace {

// State that no manifest names may be a turn that is still going up.
constexpr int64_t kUploadGrace = kHour;

}  // namespace

Attempt<Inventory> Inventory::take(Bucket& bucket) {
  // The manifests first, so that all the state which they name is in the second list.
  const auto manifests = bucket.list(std::string(kManifestFolder));
  HEARTH_TRY(manifests);
  const auto state = bucket.list(std::string(kStateFolder));
  HEARTH_TRY(state);
  Inventory inventory;
  for (const Object& object : *state) {
    if (store::Name::parse(object.key.substr(kStateFolder.size()))) inventory.state[object.key] = object;
  }
  for (const Object& object : *manifests) {
    const auto key = Hash::from_hex(object.key.substr(kManifestFolder.size()));
    if (!key || object_key(*key) != object.key) continue;
    const auto manifest = get_manifest(bucket, *key);
    if (!manifest && manifest.error().kind == S3Error::Kind::missing) continue;
    if (!manifest && manifest.error().kind != S3Error::Kind::damaged) return tl::unexpected(manifest.error());
    Entry& entry = inventory.manifests.emplace_back(Entry{object});
    if (!manifest) continue;
    entry = {object, true, manifest->conversation, manifest->person, manifest->tokens};
    for (const cache::Chain& chain : manifest->chains) {
      for (const store::Listed& file : chain) entry.state.push_back(object_key(file.name));
    }
  }
  std::ranges::stable_sort(inventory.manifests, std::greater(),
                           [](const Entry& entry) { return std::pair(entry.object.modified, entry.tokens); });
  return inventory;
}

uint64_t Inventory::bytes() const {
  uint64_t sum = 0;
  for (const Entry& entry : manifests) sum += entry.object.bytes;
  for (const auto& [key, object] : state) sum += object.bytes;
  return sum;
}

Attempt<size_t> verify(Bucket& bucket, const Inventory& inventory) {
  size_t removed = 0;
  std::set<std::string> sound;
  for (const auto& [key, object] : inventory.state) {
    const auto allocate = [most = object.bytes](uint64_t bytes) {
      return bytes <= most ? std::make_shared<Buffer>(bytes) : nullptr;
    };
    const auto payload = get_payload(bucket, *store::Name::parse(key.substr(kStateFolder.size())), allocate);
    if (payload) {
      sound.insert(key);
    } else if (payload.error().kind == S3Error::Kind::damaged) {
      HEARTH_TRY(bucket.remove(key));
      ++removed;
    } else if (payload.error().kind != S3Error::Kind::missing) {
      return tl::unexpected(payload.error());
    }
  }
  for (const Inventory::Entry& entry : inventory.manifests) {
    const auto lacking =
        std::ranges::find_if(entry.state, [&](const std::string& key) { return !sound.contains(key); });
    if (entry.sound && lacking == entry.state.end()) continue;
    // A replica may have retired it since the lists were made, or have put it again with newer state.
    const auto is_current = bucket.has(entry.object.key);
    const auto is_mended = entry.sound ? bucket.has(*lacking) : false;
    HEARTH_TRY(is_current);
    HEARTH_TRY(is_mended);
    if (!*is_current || *is_mended) continue;
    HEARTH_TRY(bucket.remove(entry.object.key));
    ++removed;
  }
  return removed;
}

Attempt<uint64_t> prune(Bucket& bucket, const Inventory& inventory, UnixTime since, uint64_t capacity) {
  std::set<std::string> kept;
  std::set<std::string> released;
  uint64_t used = 0;
  uint64_t removed = 0;
  // The manifests go first, so that none is left that names what is gone.
  for (const Inventory::Entry& entry : inventory.manifests) {
    uint64_t more = entry.object.bytes;
    for (const std::string& key : std::set(entry.state.begin(), entry.state.end())) {
      const auto object = inventory.state.find(key);
      if (object != inventory.state.end() && !kept.contains(key)) more += object->second.bytes;
    }
    const bool keep = entry.sound && entry.object.modified >= since && more <= capacity - used;
    (keep ? kept : released).insert(entry.state.begin(), entry.state.end());
    if (!keep) HEARTH_TRY(bucket.remove(entry.object.key));
    (keep ? used : removed) += keep ? more : entry.object.bytes;
  }
  for (const auto& [key, object] : inventory.state) {
    const bool may_be_going_up = object.modified >= std::max(since, unix_now() - kUploadGrace);
    if (kept.contains(key) || (may_be_going_up && !released.contains(key))) continue;
    HEARTH_TRY(bucket.remove(key));
    removed += object.bytes;
  }
  return removed;
}

Attempt<std::pair<double, double>> probe_bucket(Bucket& bucket, uint64_t bytes) {
  const std::string key = "v1/trial-" + random_hash().hex();
  const Bytes content(bytes, std::byte{'h'});
  const Stopwatch watch;
  HEARTH_TRY(bucket.put(key, content));
  const double up = watch.seconds();
  uint64_t same = 0;
  const auto got = bucket.get(key, [&](uint64_t offset, ByteSpan part) {
    same = (offset == 0 ? 0 : same) + std::ranges::count(part, content[0]);
    return true;
  });
  const double down = watch.seconds() - up;
  const auto listed = bucket.list(key);
  HEARTH_TRY(bucket.remove(key));
  HEARTH_TRY(got);
  HEARTH_TRY(listed);
  if (same != bytes || listed->size() != 1) {
    return tl::unexpected(S3Error{S3Error::Kind::damaged, "it does not give back what it was given"});
  }
  return std::pair(up, down);
}

}  // namespace hearth::shared
