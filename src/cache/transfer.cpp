// The Cache's part in moving snapshots between stores.
#include "cache/cache.h"

namespace hearth::cache {

std::optional<Outgoing> GroupCache::send(TokenSpan tokens) {
  cache_.tiers_.collect();
  const std::vector<Snapshot*> snapshots = along(tokens);
  if (snapshots.empty()) return std::nullopt;
  Snapshot& snapshot = *snapshots.back();
  Pin pin = snapshot.pin;
  if (!cache_.tiers_.flush(snapshot)) return std::nullopt;
  return Outgoing{chain_to(snapshot), std::move(pin)};
}

uint64_t Cache::lacking_bytes(const Chain& chain) {
  uint64_t bytes = 0;
  for (const store::Listed& file : chain) {
    if (tree_.find(file.name) == nullptr)
      bytes += store::disk_bytes(store::kHeaderBytes + file.label.size() + file.payload_bytes);
  }
  return bytes;
}

std::optional<Arrival> GroupCache::expect(const Chain& chain, TokenSpan tokens) {
  Arrival arrival;
  if (const auto snapshots = along(tokens); !snapshots.empty()) arrival.pin = snapshots.back()->pin;
  // Making room may evict a part of the chain, which is then lacking too.
  while (arrival.bytes != cache_.lacking_bytes(chain)) {
    cache_.tiers_.end_arrival(arrival.bytes, 0);
    arrival.bytes = cache_.lacking_bytes(chain);
    if (!cache_.tiers_.expect_arrival(arrival.bytes)) return std::nullopt;
  }
  std::ranges::copy_if(chain, std::back_inserter(arrival.lacking),
                       [&](const store::Listed& file) { return cache_.tree_.find(file.name) == nullptr; });
  return arrival;
}

void Cache::receive(Arrival arrival, bool whole) {
  // A running request may have saved some of the same entries in the meantime.
  Chain& files = arrival.lacking;
  std::erase_if(files, [&](const store::Listed& file) {
    const Entry* entry = tree_.find(file.name);
    if (entry == nullptr ? !whole : entry->disk == Entry::Disk::absent) store_.remove(file.name);
    return entry != nullptr || !whole;
  });
  for (store::Listed& file : files) file.used = store_.now();
  for (const store::Listed* orphan : add_files(tree_, files)) store_.remove(orphan->name);
  uint64_t bytes = 0;
  for (const store::Listed& file : files) {
    if (const Entry* entry = tree_.find(file.name)) bytes += entry->disk_bytes;
  }
  tiers_.end_arrival(arrival.bytes, bytes);
}

}  // namespace hearth::cache
