// How a Cache takes in the store's files, and checks them.
#include <utility>

#include "cache/cache.h"

namespace hearth::cache {
namespace {

std::set<store::Name> written_names(const Tree& tree) {
  std::set<store::Name> names;
  for (const auto& [name, entry] : tree.entries()) {
    if (entry->disk == Entry::Disk::written) names.insert(names.end(), name);
  }
  return names;
}

// Segments that serve no snapshot.
std::vector<store::Name> useless_names(const Tree& tree) {
  std::vector<store::Name> names;
  for (const auto& [name, entry] : tree.entries()) {
    const auto* segment = as_snapshot(entry) == nullptr ? static_cast<const Segment*>(entry) : nullptr;
    if (segment != nullptr && segment->children.empty() && segment->snapshots.empty()) names.push_back(name);
  }
  return names;
}

}  // namespace

void Cache::load() {
  settle();
  {
    const uint64_t disk = store_.room_for({store::Kind::segment, store::Kind::snapshot, store::Kind::journal});
    const auto state = core_->lock();
    // Without a disk that has room, the cache is in RAM.
    const uint64_t room = std::min(disk > 0 ? disk : state->ram_bytes, uint64_t{1} << 62);
    state->tree.pin_share = static_cast<uint64_t>(core_->pin_fraction_ * room);
  }
  std::set<store::Name> expected = written_names(core_->lock()->tree);
  store::Listing listing = store_.list({store::Kind::segment, store::Kind::snapshot});
  const uint64_t unindexed = index(listing, std::move(expected));
  expire();
  store_.drain();
  {
    const auto state = core_->lock();
    state->tiers.recount(unindexed);
    state->loaded = true;
  }
  store_.drain();
}

// `expected` is what was on disk before the listing began. Returns the bytes of the files that stay outside the tree.
uint64_t Cache::index(store::Listing& listing, std::set<store::Name> expected) {
  const auto state = core_->lock();
  Tree& tree = state->tree;
  state->count(Reject::damaged, listing.damaged);
  // Another model's thread may have evicted a file since it was listed.
  std::erase_if(listing.files, [&](const store::Listed& file) {
    const Entry* entry = tree.find(file.name);
    return expected.erase(file.name) > 0 && (entry == nullptr || entry->disk == Entry::Disk::absent);
  });

  // After a read error, what looks like an orphan may have a parent after all.
  uint64_t unindexed = 0;
  for (const store::Listed* orphan : add_files(tree, listing.files)) {
    state->count(listing.complete ? Reject::missing : Reject::unreadable);
    if (listing.complete) {
      store_.remove(orphan->name);
      state->broken.insert(ByteReader(orphan->label).get<Hash>());  // what it hung from
    } else {
      unindexed += store::disk_bytes(store::kHeaderBytes + orphan->label.size() + orphan->payload_bytes);
    }
  }
  const bool was_owned = std::exchange(state->owned, store_.owned());
  if (!listing.complete) return unindexed;

  // These were deleted behind our back, or evicted by whoever held the store before.
  for (const store::Name& name : expected) {
    Entry* entry = tree.find(name);
    if (entry == nullptr || entry->disk != Entry::Disk::written) continue;
    if (entry->ram) {
      state->tiers.remove_file(*entry);
    } else if (was_owned) {
      state->drop_broken(*entry);
    } else {
      state->tiers.drop(*entry);
    }
  }
  for (const store::Name& name : useless_names(tree)) {
    if (Entry* entry = tree.find(name)) state->drop_broken(*entry);
  }
  return unindexed;
}

size_t Cache::verify() {
  const auto size_on_disk = [&](const store::Name& name) {
    const auto state = core_->lock();
    const Entry* entry = state->tree.find(name);
    return entry != nullptr && entry->disk == Entry::Disk::written ? std::optional(entry->bytes) : std::nullopt;
  };
  const std::set<store::Name> names = written_names(core_->lock()->tree);
  size_t broken = 0;
  for (const store::Name& name : names) {
    const auto bytes = size_on_disk(name);
    if (!bytes) continue;
    Buffer buffer(*bytes);
    if (const auto read = store_.read(name, buffer.span()); !read) {
      reject(name, read.error());
      ++broken;
    }
  }
  return broken;
}

}  // namespace hearth::cache
