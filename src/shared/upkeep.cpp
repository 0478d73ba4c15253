#include "shared/upkeep.h"

#include <set>

#include "shared/catalog.h"

namespace hearth::shared {
namespace {

// A replica that has been away for less than this still learns what was deleted meanwhile.
constexpr int64_t kNoticeLifetime = 90 * kDay;

std::set<std::string> state_keys(const Inventory::Entry& entry) {
  std::set<std::string> keys;
  for (const Inventory::Piece& piece : entry.state) keys.insert(piece.key);
  return keys;
}

// The pinned first. A stored response may refer to a part that went up long before it, so those of one conversation
// all count as its newest.
std::vector<Inventory::Entry> in_order_of_keeping(std::vector<Inventory::Entry> entries,
                                                  const std::unordered_set<Hash>& pinned) {
  std::unordered_map<Hash, UnixTime> newest;
  for (Inventory::Entry& entry : entries) {
    if (entry.is_response)
      entry.object.modified = newest.try_emplace(entry.conversation, entry.object.modified).first->second;
  }
  std::ranges::stable_sort(entries, std::greater(), [&](const Inventory::Entry& entry) {
    return std::pair(pinned.contains(entry.conversation), entry.object.modified);
  });
  return entries;
}

}  // namespace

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
      HEARTH_TRY(bucket.remove(key, {}));
      ++removed;
    } else if (payload.error().kind != S3Error::Kind::missing) {
      return tl::unexpected(payload.error());
    }
  }
  for (const Inventory::Entry& entry : inventory.manifests) {
    const auto lacking =
        std::ranges::find_if(entry.state, [&](const Inventory::Piece& piece) { return !sound.contains(piece.key); });
    if (entry.sound && lacking == entry.state.end()) continue;
    // A replica may have retired it since the lists were made, or have put it again with newer state.
    const auto is_current = bucket.has(entry.object.key, {});
    const auto is_mended = entry.sound ? bucket.has(lacking->key, {}) : false;
    HEARTH_TRY(is_current);
    HEARTH_TRY(is_mended);
    if (!*is_current || *is_mended) continue;
    HEARTH_TRY(bucket.remove(entry.object.key, {}));
    ++removed;
  }
  return removed;
}

Attempt<uint64_t> prune(Bucket& bucket, const Inventory& inventory, UnixTime since, uint64_t capacity) {
  std::set<std::string> kept;
  std::set<std::string> released;
  uint64_t used = 0;
  uint64_t removed = 0;
  const bool clears = since == INT64_MAX;
  const auto notices = clears ? Notices() : Catalog(bucket, 0).read_notices({}, {});
  HEARTH_TRY(notices);
  std::unordered_set<Hash> pinned;
  for (const auto& [conversation, is_pinned] : notices->pins) {
    if (is_pinned) pinned.insert(conversation);
  }
  // The manifests go first, so that none is left that names what is gone.
  for (const Inventory::Entry& entry : in_order_of_keeping(inventory.manifests, pinned)) {
    const std::set<std::string> keys = state_keys(entry);
    uint64_t more = entry.object.bytes;
    for (const std::string& key : keys) {
      const auto object = inventory.state.find(key);
      if (object != inventory.state.end() && !kept.contains(key)) more += object->second.bytes;
    }
    const bool fits = entry.object.modified >= since && more <= capacity - std::min(capacity, used);
    const bool keep = entry.sound && (fits || pinned.contains(entry.conversation));
    (keep ? kept : released).insert(keys.begin(), keys.end());
    if (!keep) HEARTH_TRY(bucket.remove(entry.object.key, {}));
    (keep ? used : removed) += keep ? more : entry.object.bytes;
  }
  for (const Object& notice : inventory.notices) {
    const bool is_old = notice.modified < std::min(since, unix_now() - kNoticeLifetime);
    if (!clears && (!is_old || pinned.contains(id_in(notice.key).value_or(Hash())))) continue;
    HEARTH_TRY(bucket.remove(notice.key, {}));
    removed += notice.bytes;
  }
  for (const auto& [key, object] : inventory.state) {
    const bool may_be_going_up = object.modified >= std::max(since, unix_now() - kUploadGrace);
    if (kept.contains(key) || (may_be_going_up && !released.contains(key))) continue;
    HEARTH_TRY(bucket.remove(key, {}));
    removed += object.bytes;
  }
  return removed;
}

Attempt<std::pair<double, double>> probe_bucket(Bucket& bucket, uint64_t bytes) {
  const std::string key = "v1/trial-" + random_hash().hex();
  const Bytes content(bytes, std::byte{'h'});
  const Stopwatch watch;
  HEARTH_TRY(bucket.put(key, content, {}));
  const double up = watch.seconds();
  uint64_t same = 0;
  const auto got = bucket.get(key,
                              [&](uint64_t offset, ByteSpan part) {
                                same = (offset == 0 ? 0 : same) + std::ranges::count(part, content[0]);
                                return true;
                              },
                              {});
  const double down = watch.seconds() - up;
  const auto listed = bucket.list(key, {});
  HEARTH_TRY(bucket.remove(key, {}));
  HEARTH_TRY(got);
  HEARTH_TRY(listed);
  if (same != bytes || listed->size() != 1) {
    return tl::unexpected(S3Error{S3Error::Kind::damaged, "it does not give back what it was given"});
  }
  return std::pair(up, down);
}

}  // namespace hearth::shared
