// The Cache's part in moving snapshots between stores.
#include "cache/cache.h"

namespace hearth::cache {
namespace {

uint64_t bytes_lacking_in(Tree& tree, const Chain& chain) {
  uint64_t bytes = 0;
  for (const store::Listed& file : chain) {
    if (tree.find(file.name) == nullptr)
      bytes += store::disk_bytes(store::kHeaderBytes + file.label.size() + file.payload_bytes);
  }
  return bytes;
}

}  // namespace

std::optional<Outgoing> GroupCache::send(TokenSpan tokens) {
  const auto state = lock();
  state->tiers.collect();
  const std::vector<Snapshot*> snapshots = state->tree.walk(identity_, tokens).snapshots;
  if (snapshots.empty()) return std::nullopt;
  Snapshot& snapshot = *snapshots.back();
  Hold hold = snapshot.hold;
  if (!state->tiers.flush(snapshot)) return std::nullopt;
  return Outgoing{chain_to(snapshot), std::move(hold)};
}

uint64_t Cache::lacking_bytes(const Chain& chain) { return bytes_lacking_in(core_->lock()->tree, chain); }

std::optional<Arrival> GroupCache::expect(const Chain& chain, TokenSpan tokens) {
  const auto state = lock();
  Arrival arrival;
  if (const auto snapshots = state->tree.walk(identity_, tokens).snapshots; !snapshots.empty())
    arrival.hold = snapshots.back()->hold;
  // Making room may evict a part of the chain, which is then lacking too.
  while (arrival.bytes != bytes_lacking_in(state->tree, chain)) {
    state->tiers.end_arrival(arrival.bytes, 0);
    arrival.bytes = bytes_lacking_in(state->tree, chain);
    if (!state->tiers.expect_arrival(arrival.bytes)) return std::nullopt;
  }
  std::ranges::copy_if(chain, std::back_inserter(arrival.lacking),
                       [&](const store::Listed& file) { return state->tree.find(file.name) == nullptr; });
  return arrival;
}

void Cache::receive(Arrival arrival, bool whole) {
  const auto state = core_->lock();
  // A running request may have saved some of the same entries in the meantime.
  Chain& files = arrival.lacking;
  std::erase_if(files, [&](const store::Listed& file) {
    const Entry* entry = state->tree.find(file.name);
    if (entry == nullptr ? !whole : entry->disk == Entry::Disk::absent) store_.remove(file.name);
    return entry != nullptr || !whole;
  });
  for (store::Listed& file : files) file.used = store_.now();
  for (const store::Listed* orphan : add_files(state->tree, files)) store_.remove(orphan->name);
  uint64_t bytes = 0;
  for (const store::Listed& file : files) {
    if (const Entry* entry = state->tree.find(file.name)) bytes += entry->disk_bytes;
  }
  state->tiers.end_arrival(arrival.bytes, bytes);
}

}  // namespace hearth::cache
