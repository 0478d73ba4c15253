#include "chat/prompt/journal.h"

#include <utility>

#include "chat/prompt/journal_format.h"

namespace hearth::chat {
namespace {

// What a record takes in memory beyond its stored bytes.
constexpr uint64_t kRecordOverhead = 256;
// Every request uses every file of its conversation, so the store is told only this often.
constexpr int64_t kMarkInterval = kHour;
// A record outlives its state by this long. Its mark may be an interval old, and dates from the start of a request
// whose last snapshot dates from the end.
constexpr int64_t kExpiryGrace = kMarkInterval + 5 * kHour;

bool is_unowned_reply(const Record& record) { return record.kind == Record::Kind::sampled && record.owner == Hash(); }

using Numbered = std::vector<std::pair<uint64_t, std::shared_ptr<const Record>>>;

Records newest_first(Numbered found) {
  std::ranges::sort(found, std::greater());
  Records records;
  records.reserve(found.size());
  for (auto& [sequence, record] : found) records.push_back(std::move(record));
  return records;
}

uint64_t cost_of(size_t label_bytes, size_t records) {
  return store::disk_bytes(store::kHeaderBytes + label_bytes) + records * kRecordOverhead;
}

}  // namespace

// The journal must not fill before the state does. A request that adds n tokens costs it about 5 KiB and 12 bytes a
// token, and costs the state at least its KV. So a 128th is enough once requests add 28 tokens on average at the 122B's
// 24 KiB a token, 60 at the 0.8B's 12 KiB, and 340 at the 3.4 KiB of its q4_0. A small store gives a larger part.
uint64_t journal_share(uint64_t store_capacity) {
  return std::max(store_capacity / 128, std::min(store_capacity / 16, 64 * kMiB));
}

void Journal::load() {
  std::vector<store::Listed> files = store_.list({store::Kind::journal}).files;
  std::ranges::sort(files, {}, &store::Listed::used);
  const std::lock_guard lock(mutex_);
  // tend() writes again the batches whose files have gone.
  for (Batch& batch : batches_) {
    batch.saved = false;
    batch.write = {};
  }
  for (const store::Listed& file : files) {
    if (const auto known = by_name_.find(file.name.id); known != by_name_.end()) {
      known->second->saved = true;
      continue;
    }
    ByteReader in(file.label);
    Batch made{.name = file.name,
               .sequence = in.get<uint64_t>(),
               .continues = in.get<Hash>(),
               .used = file.used,
               .marked = file.used,
               .saved = true};
    std::vector<Record> records = read_records(in);
    if (!in.ok() || insert(std::move(made), std::move(records), file.label.size()) == nullptr) {
      store_.remove(file.name);
    }
  }
  expire();
  for (Batch& batch : batches_) link(batch);
  make_room();
}

Records Journal::find(Record::Kind kind, const Hash& key, const std::function<bool(const Record&)>& wanted) {
  const UnixTime now = store_.now();
  const std::lock_guard lock(mutex_);
  Numbered found;
  for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) {
    const auto [batch, index] = at->second;
    if (batch->records[index]->kind != kind || (wanted && !wanted(*batch->records[index]))) continue;
    found.emplace_back(batch->sequence, batch->records[index]);
    batches_.splice(batches_.end(), batches_, batch);
    batch->used = now;
    if (now - batch->marked < kMarkInterval) continue;
    batch->marked = now;
    store_.mark_used(batch->name, now);
  }
  return newest_first(std::move(found));
}

Records Journal::peek_all(Record::Kind kind, const Hash& key) const {
  const std::lock_guard lock(mutex_);
  Numbered found;
  for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) {
    const auto [batch, index] = at->second;
    if (batch->records[index]->kind == kind) found.emplace_back(batch->sequence, batch->records[index]);
  }
  return newest_first(std::move(found));
}

std::shared_ptr<const Record> Journal::peek(Record::Kind kind, const Hash& key) const {
  const Records records = peek_all(kind, key);
  return records.empty() ? nullptr : records[0];
}

bool Journal::has_unowned_replies() const {
  const std::lock_guard lock(mutex_);
  return unowned_replies_ > 0;
}

Records Journal::related(const Hash& hash, size_t most) const {
  const std::lock_guard lock(mutex_);
  Records records;
  for (auto at = by_origin_.lower_bound({hash, UINT64_MAX, SIZE_MAX});
       at != by_origin_.end() && std::get<Hash>(at->first) == hash && records.size() < most; ++at) {
    records.push_back(at->second);
  }
  return records;
}

Hash Journal::add(std::vector<Record> records, const Hash& continues, const Hash& replaces) {
  if (records.empty()) return {};
  ByteWriter content;
  content.put(continues);
  for (RecordWriter writer(content); const Record& record : records) writer.add(record);
  const store::Name name{store::Kind::journal, hash_bytes(content.bytes())};
  const UnixTime now = store_.now();
  const std::lock_guard lock(mutex_);
  if (const auto same = by_name_.find(name.id); same != by_name_.end()) erase(same->second);
  Batch* batch = insert({.name = name, .sequence = sequence_ + 1, .continues = continues, .used = now, .marked = now},
                        std::move(records), sizeof sequence_ + content.bytes().size());
  if (batch == nullptr) return {};
  link(*batch);
  make_room();
  if (const auto kept = by_name_.find(name.id); kept != by_name_.end()) write(*kept->second);
  // After the write, so that a kill finds one or the other.
  if (const auto old = by_name_.find(replaces); old != by_name_.end() && replaces != name.id) erase(old->second);
  return name.id;
}

std::vector<Journal::Batches::iterator> Journal::batches_of(const Hash& conversation) const {
  std::vector<Batches::iterator> found;
  for (auto [at, end] = by_key_.equal_range(conversation); at != end; ++at) {
    const auto [batch, index] = at->second;
    if (batch->records[index]->kind == Record::Kind::conversation) found.push_back(batch);
  }
  std::ranges::sort(found, {}, [](const auto& batch) { return batch->sequence; });
  return found;
}

std::vector<Bytes> Journal::pack(const Hash& conversation, std::span<const Hash> keys) const {
  std::vector<std::pair<Hash, Records>> files(1);
  {
    const std::lock_guard lock(mutex_);
    std::unordered_set<Hash> held;
    for (const auto& batch : batches_of(conversation)) {
      if (!batch->records[0]->request) continue;
      files.emplace_back(batch->continues, batch->records);
      for (const auto& record : batch->records) held.insert(record->key);
    }
    for (const Hash& key : keys) {
      for (auto [at, end] = by_key_.equal_range(key); at != end && !held.contains(key); ++at) {
        const auto& record = at->second.first->records[at->second.second];
        if (record->owner != Hash() || (record->kind != Record::Kind::turn && record->kind != Record::Kind::preamble))
          continue;
        files[0].second.push_back(record);
        held.insert(key);
      }
    }
  }
  files[0].second.push_back(std::make_shared<Record>(Record{Record::Kind::conversation, conversation}));
  std::vector<Bytes> packed;
  for (const auto& [continues, records] : std::span(files).subspan(files[0].second.size() > 1 ? 0 : 1)) {
    ByteWriter content;
    content.put(continues);
    for (RecordWriter writer(content); const auto& record : records) writer.add(*record);
    packed.push_back(content.bytes());
  }
  return packed;
}

std::vector<Journal::File> Journal::files() const {
  std::multimap<uint64_t, File> by_sequence;
  {
    const std::lock_guard lock(mutex_);
    for (const Batch& batch : batches_) {
      if (batch.conversation == Hash()) continue;
      by_sequence.emplace(batch.sequence, File{batch.conversation, batch.records, batch.cost, batch.used});
    }
  }
  std::vector<File> files;
  files.reserve(by_sequence.size());
  for (auto& [sequence, file] : by_sequence) files.push_back(std::move(file));
  return files;
}

std::unordered_set<Hash> Journal::pinned() const {
  const std::lock_guard lock(mutex_);
  return {pinned_.begin(), pinned_.end()};
}

void Journal::forget(const Hash& conversation, std::optional<Record::Kind> with) {
  const std::lock_guard lock(mutex_);
  for (const auto& batch : batches_of(conversation)) {
    if (!with || std::ranges::count(batch->records, *with, &Record::kind) > 0) erase(batch);
  }
}

bool Journal::unpack(ByteSpan packed) {
  {
    const std::lock_guard lock(mutex_);
    if (by_name_.contains(hash_bytes(packed))) return false;
  }
  ByteReader in(packed);
  const auto continues = in.get<Hash>();
  std::vector<Record> records = read_records(in);
  return in.ok() && add(std::move(records), continues) != Hash();
}

void Journal::link(Batch& batch) {
  const auto mark_live = [this](Batch& live) { live_bytes_ += std::exchange(live.live, true) ? 0 : live.cost; };
  for (auto [at, end] = by_key_.equal_range(batch.continues); at != end; ++at) {
    if (&*at->second.first == &batch) continue;
    mark_live(*at->second.first);
    mark_live(batch);
  }
}

// One-off requests keep a quarter of the room, since every conversation starts as one.
void Journal::make_room() {
  while (bytes_ > capacity_) {
    const bool one_offs_first = bytes_ - live_bytes_ > capacity_ / 4;
    auto victim =
        std::ranges::find_if(batches_, [&](const Batch& at) { return !is_pinned(at) && !(one_offs_first && at.live); });
    if (victim == batches_.end())
      victim = std::ranges::find_if(batches_, [&](const Batch& at) { return !is_pinned(at); });
    if (victim == batches_.end()) return;
    erase(victim);
  }
}

void Journal::expire() {
  for (auto next = batches_.begin(); next != batches_.end() && store_.expired(next->used + kExpiryGrace);) {
    if (const auto batch = next++; !is_pinned(*batch)) erase(batch);
  }
}

Journal::Batch* Journal::insert(Batch made, std::vector<Record> records, size_t label_bytes) {
  made.cost = cost_of(label_bytes, records.size());
  if (made.cost > capacity_) return nullptr;
  const auto batch = batches_.insert(batches_.end(), std::move(made));
  const auto found = std::ranges::find(records, Record::Kind::request, &Record::kind);
  const auto request = found == records.end() ? nullptr : std::make_shared<const Record>(*found);
  for (auto record = records.begin(); record != records.end(); ++record) {
    record->request = request;
    const size_t index = batch->records.size();
    const auto& kept =
        batch->records.emplace_back(record == found ? request : std::make_shared<const Record>(std::move(*record)));
    by_key_.emplace(kept->key, std::pair(batch, index));
    if (kept->kind == Record::Kind::conversation) batch->conversation = kept->key;
    if (kept->kind == Record::Kind::pin) pinned_.insert(kept->key);
    unowned_replies_ += is_unowned_reply(*kept) ? 1 : 0;
    if (!kept->has_origin()) continue;
    by_origin_[{kept->origin.parent, batch->sequence, index}] = kept;
    by_origin_[{kept->origin.identity, batch->sequence, index}] = kept;
  }
  by_name_[batch->name.id] = batch;
  bytes_ += batch->cost;
  sequence_ = std::max(sequence_, batch->sequence);
  return &*batch;
}

void Journal::write(Batch& batch) {
  if (!store_.writable()) return;
  ByteWriter label;
  label.put(batch.sequence).put(batch.continues);
  for (RecordWriter writer(label); const auto& record : batch.records) writer.add(*record);
  batch.write = store_.write(batch.name, label.bytes());
}

void Journal::erase(Batches::iterator batch) {
  for (size_t index = 0; index < batch->records.size(); ++index) {
    const auto& record = batch->records[index];
    if (record->kind == Record::Kind::pin) pinned_.erase(pinned_.find(record->key));
    unowned_replies_ -= is_unowned_reply(*record) ? 1 : 0;
    by_origin_.erase({record->origin.parent, batch->sequence, index});
    by_origin_.erase({record->origin.identity, batch->sequence, index});
    for (auto [at, end] = by_key_.equal_range(record->key); at != end;) {
      at = at->second.first == batch ? by_key_.erase(at) : std::next(at);
    }
  }
  store_.remove(batch->name);
  by_name_.erase(batch->name.id);
  bytes_ -= batch->cost;
  live_bytes_ -= batch->live ? batch->cost : 0;
  batches_.erase(batch);
}

void Journal::tend() {
  const std::lock_guard lock(mutex_);
  expire();
  for (Batch& batch : batches_) {
    if (batch.write.valid() && batch.write.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      batch.saved = batch.write.get();
    }
    if (!batch.saved && !batch.write.valid()) write(batch);
  }
}

void Journal::clear() {
  const std::lock_guard lock(mutex_);
  while (!batches_.empty()) erase(batches_.begin());
}

uint64_t Journal::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace hearth::chat
