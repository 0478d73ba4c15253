#include "cache/index.h"

namespace hearth::cache {
namespace {

// Both kinds of label start with the id of the segment above, then a position.
struct Place {
  Hash above;
  uint64_t position = 0;
  store::Listed* file = nullptr;
};

constexpr size_t kPlaceBytes = sizeof(Hash) + sizeof(uint64_t);

Entry* attach(Tree& tree, const Place& place) {
  const store::Listed& file = *place.file;
  if (file.label.size() < kPlaceBytes) return nullptr;
  const bool is_segment = file.name.kind == store::Kind::segment;
  auto* above = is_segment && place.position == 0
                    ? &tree.root(place.above)
                    : static_cast<Segment*>(tree.find({store::Kind::segment, place.above}));
  if (above == nullptr) return nullptr;

  ByteReader in(ByteSpan(file.label).subspan(kPlaceBytes));
  if (is_segment) {
    const auto tokens = in.get_list<Tokens>();
    if (!in.ok() || segment_name(place.above, place.position, tokens) != file.name) return nullptr;
    Segment* segment = tree.attach_segment(*above, place.position, tokens);
    if (segment != nullptr) segment->writer = in.get<Hash>();
    return segment;
  }
  const auto retention = in.get<Retention>();
  const auto reuse = in.get<uint32_t>();
  const auto used = in.get<UnixTime>();
  if (!in.ok() || retention > Retention::shared || snapshot_name(place.above, place.position) != file.name)
    return nullptr;
  Snapshot* snapshot = tree.attach_snapshot(*above, place.position);
  if (snapshot == nullptr) return nullptr;
  snapshot->owner = {in.get<Hash>(), PersonId::from_stored(in.get<Hash>())};
  snapshot->retention = retention;
  // The file's time starts as that in its label, and each hit moves it on.
  snapshot->reuse = reuse + (file.used > used ? 1 : 0);
  snapshot->used = file.used;
  return snapshot;
}

}  // namespace

Bytes label_of(const Entry& entry) {
  ByteWriter out;
  if (entry.name.kind == store::Kind::segment) {
    const auto& segment = static_cast<const Segment&>(entry);
    out.put(segment.parent->name.id).put(uint64_t{segment.begin}).put_list(segment.tokens);
    if (segment.writer != Hash()) out.put(segment.writer);
  } else {
    const auto& snapshot = static_cast<const Snapshot&>(entry);
    out.put(snapshot.segment->name.id).put(uint64_t{snapshot.position}).put(snapshot.retention).put(snapshot.reuse);
    out.put(snapshot.used);
    const auto& [conversation, person] = snapshot.owner;
    if (conversation != Hash() || person.is_named()) out.put(conversation).put(person.stored());
  }
  return out.bytes();
}

Extent extent_of(const store::Listed& file) {
  ByteReader in(file.label);
  in.get<Hash>();
  const auto position = in.get<uint64_t>();
  if (file.name.kind == store::Kind::segment) {
    const size_t tokens = in.get_list<Tokens>().size();
    return {{position, position + tokens}, in.get<Hash>()};
  }
  in.get<Retention>();
  in.get<uint32_t>();
  in.get<UnixTime>();
  return {{position, position}, in.get<Hash>()};
}

void set_size(Entry& entry, uint64_t bytes) {
  entry.bytes = bytes;
  entry.disk_bytes = store::disk_bytes(store::kHeaderBytes + label_of(entry).size() + bytes);
}

std::vector<store::Listed*> add_files(Tree& tree, std::vector<store::Listed>& files) {
  std::vector<Place> places;
  for (store::Listed& file : files) {
    ByteReader in(file.label);
    places.push_back({in.get<Hash>(), in.get<uint64_t>(), &file});
  }
  // Whatever an entry hangs from begins at a lower position.
  std::ranges::stable_sort(places, {}, &Place::position);
  std::vector<store::Listed*> orphans;
  for (const Place& place : places) {
    Entry* entry = tree.find(place.file->name);
    if (entry == nullptr) entry = attach(tree, place);
    if (entry == nullptr) {
      orphans.push_back(place.file);
      continue;
    }
    set_size(*entry, place.file->payload_bytes);
    entry->disk = Entry::Disk::written;
  }
  return orphans;
}

Chain chain_to(Snapshot& snapshot) {
  Chain chain;
  const auto add = [&](const Entry& entry) { chain.push_back({entry.name, label_of(entry), entry.bytes}); };
  for (const Path::Step& step : Tree::path_to(snapshot).steps) add(*step.segment);
  add(snapshot);
  return chain;
}

size_t reach_of(Chain chain, const Hash& identity, TokenSpan tokens) {
  Tree tree;
  const bool whole = add_files(tree, chain).empty();
  return whole ? tree.walk(identity, tokens).deepest_snapshot() : 0;
}

}  // namespace hearth::cache
