// Up to release 0.2 a file held untyped records, in three generations:
//
//   1. Turns, sampled replies and notes, which belonged to nobody.
//   2. Also a `request` record, and an owner for each record that held a reply.
//   3. Also the request's input, its verdicts and its conversation.
//
// docs/design/store-format.md gives their bytes.
#include "chat/journal/migration.h"

#include <ranges>

#include "chat/journal/history.h"

namespace hearth::chat {
namespace {

struct Record {
  enum class Kind : uint8_t {
    turn,
    sampled,
    preamble,
    note,
    item,
    transcript,
    request,
    owner,
    input,
    verdict,
    conversation,
    pin
  };
  static constexpr uint8_t kThinking = 1;
  static constexpr uint8_t kInterrupted = 2;
  static constexpr uint8_t kUnanswered = 4;
  static constexpr uint8_t kHasOrigin = 8;

  ByteReader reader() const { return ByteReader(std::as_bytes(std::span(text))); }

  Kind kind = Kind::turn;
  Hash key;
  Hash link;
  uint8_t flags = 0;
  Tokens tokens;
  std::string text;
  Hash owner;
};

struct OldFile {
  const Record* find(Record::Kind kind) const {
    const auto found = std::ranges::find(records, kind, &Record::kind);
    return found == records.end() ? nullptr : &*found;
  }

  Hash continues;  // the key before the last reply in its history
  std::vector<Record> records;
};

std::optional<OldFile> read_old_file(ByteSpan bytes) {
  ByteReader in(bytes);
  OldFile file{in.get<Hash>()};
  for (Hash owner; !in.at_end();) {
    Record record{in.get<Record::Kind>(),     in.get<Hash>(), in.get<Hash>(), in.get<uint8_t>(), in.get_list<Tokens>(),
                  in.get_list<std::string>(), owner};
    if (record.kind == Record::Kind::owner) {
      owner = record.key;
    } else {
      file.records.push_back(std::move(record));
    }
  }
  return in.ok() && !file.records.empty() ? std::optional(std::move(file)) : std::nullopt;
}

StoredTurn turn_from(const Record& record) {
  // Reasoning that a client wrote had no owner in the first generation, and must not be lent to another.
  StoredTurn turn{record.key, record.link, record.tokens, {}, record.owner == Hash() && record.link == Hash()};
  if (ByteReader in = record.reader(); (record.flags & Record::kHasOrigin) != 0) {
    turn.origin = {in.get<Hash>(), in.get<Hash>(), in.get<uint32_t>(), in.get<uint32_t>(),
                   static_cast<Role>(in.get<uint8_t>())};
  }
  return turn;
}

StoredPreamble preamble_from(const Record& record) {
  StoredPreamble stored{record.key};
  ByteReader in = record.reader();
  for (auto* texts : {&stored.preamble.system, &stored.preamble.tools}) {
    for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) texts->push_back(in.get_list<std::string>());
  }
  return stored;
}

Input input_from(const Record& record) {
  Input input{.chain = record.link};
  for (ByteReader in = record.reader(); !in.at_end();) {
    SeenMessage& seen = input.messages.emplace_back(SeenMessage{static_cast<Role>(in.get<uint8_t>()), in.get<Hash>()});
    if (in.get<uint8_t>() != 0) seen.text = in.get_list<std::string>();
  }
  return input;
}

// The exchange must have its reply's tokens already. An older record ends early, and the rest reads as empty.
void read_request(const Record& record, Exchange& exchange) {
  ByteReader in = record.reader();
  const auto flag = [&] { return in.get<uint8_t>() != 0; };
  exchange.id = record.link;
  exchange.history = record.key;
  Caller& caller = exchange.caller = {in.get<Hash>(), in.get<Hash>(), in.get<Hash>()};
  // A named person's id stood in the place of the key.
  caller.person = PersonId::from_stored(caller.api_key);
  if (caller.person.is_named()) caller.api_key = {};
  exchange.reasoning = in.get<Hash>();
  exchange.parent = in.get<Hash>();
  exchange.prompt = in.get<Hash>();
  Briefing& briefing = exchange.briefing = {in.get<Hash>()};
  Written reply = exchange.reply.value_or(Written());
  reply.meaning = in.get<Hash>();
  reply.turn.reasoning = in.get<Hash>();
  exchange.has_parents_reply = flag();
  exchange.as_sent = flag();
  flag();  // whether it used records of the first generation
  const bool has_reply = flag();
  reply.complete = flag();
  reply.interrupted = flag();
  briefing.note = in.get_list<std::string>();
  reply.text = {in.get_list<std::string>(), in.get_list<std::string>()};
  for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) {
    reply.call_ids.push_back(in.get_list<std::string>());
  }
  briefing.told = in.get<Hash>();
  briefing.message_note = in.get_list<std::string>();
  exchange.conversation = in.get<Hash>();
  for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) {
    const auto messages = in.get<uint32_t>();
    briefing.revised_notes[messages] = in.get_list<std::string>();
  }
  if (has_reply) exchange.reply = std::move(reply);
}

// `whole` is the reply's turn, if the model ended it.
Written reply_from(const Record* sampled, const Record* whole) {
  Written reply{turn_from(whole != nullptr ? *whole : *sampled)};
  reply.turn.shared = (whole != nullptr ? whole : sampled)->owner == Hash();
  reply.complete = whole != nullptr;
  if (whole == nullptr) reply.turn.key = {};
  if (sampled == nullptr) return reply;
  reply.thinking = (sampled->flags & Record::kThinking) != 0;
  reply.interrupted = (sampled->flags & Record::kInterrupted) != 0;
  const auto found = std::ranges::search(reply.turn.tokens, sampled->tokens);
  const size_t begin = found.begin() - reply.turn.tokens.begin();
  reply.sampled_at = {begin, begin + found.size()};
  return reply;
}

// A long reply left a first file with its prompt, and a second with its end. Each is added in its turn.
void add_to_exchange(const OldFile& file, Exchange& exchange) {
  const Record* request = file.find(Record::Kind::request);
  const Record* sampled = file.find(Record::Kind::sampled);
  const Hash reply_owner = request != nullptr ? Hasher().add(request->link).digest() : Hash();
  const Record* whole = nullptr;
  for (const Record& record : file.records) {
    if (record.kind == Record::Kind::turn) {
      const bool is_written =
          request != nullptr ? record.owner == reply_owner : sampled != nullptr && &record > sampled;
      if (is_written) {
        whole = &record;
      } else {
        exchange.turns.push_back(turn_from(record));
        exchange.key = record.key;
        exchange.answered = exchange.answered || (record.flags & Record::kUnanswered) == 0;
      }
    }
    if (record.kind == Record::Kind::preamble) exchange.preambles.push_back(preamble_from(record));
    if (record.kind == Record::Kind::input) exchange.input = input_from(record);
    if (record.kind == Record::Kind::verdict) exchange.verdicts.push_back({record.key, record.link != Hash()});
    if (ByteReader in = record.reader(); record.kind == Record::Kind::conversation) {
      exchange.about = {in.get_list<std::string>(), in.get_list<std::string>(), in.get_list<std::string>(),
                        in.get<uint64_t>(), in.get<uint8_t>() != 0};
    }
    if (record.kind == Record::Kind::note) {
      exchange.briefing = {record.link, record.text};
      // A note's key left out the text of replies, so it is today's only while there is none.
      if (file.continues == Hash()) exchange.history = record.key;
    }
  }
  if (sampled != nullptr || whole != nullptr) {
    exchange.reply = reply_from(sampled, whole);
    exchange.key = sampled != nullptr ? sampled->key : exchange.reply->turn.origin.parent;
    exchange.answered = true;
  }
  exchange.prompt = exchange.key;
  if (request != nullptr) read_request(*request, exchange);
  // Only a request that was journalled with its conversation was listed.
  if (file.find(Record::Kind::conversation) == nullptr) exchange.conversation = {};
}

// Nothing for the file of an exchange.
std::optional<Entry> other_entry_from(const OldFile& file) {
  const Record* named = file.find(Record::Kind::conversation);
  const Hash conversation = named != nullptr ? named->key : Hash();
  if (const Record* transcript = file.find(Record::Kind::transcript)) {
    StoredResponse response{conversation, transcript->key, transcript->link};
    for (const Record& record : file.records) {
      if (record.kind == Record::Kind::item) response.items.push_back({record.key, record.link, record.text});
    }
    return response;
  }
  if (named == nullptr || file.find(Record::Kind::request) != nullptr) return std::nullopt;
  SharedText shared{conversation};
  for (const Record& record : file.records) {
    if (record.kind == Record::Kind::turn) shared.turns.push_back(turn_from(record));
    if (record.kind == Record::Kind::preamble) shared.preambles.push_back(preamble_from(record));
  }
  if (file.find(Record::Kind::pin) != nullptr) return Pin{conversation, std::move(shared.preambles)};
  return shared;
}

// An entry on its way from old files.
struct Migrated {
  JournalFiles::File file;
  Entry entry;
  Hash continues;
};

// Works out what an old file did not say of its exchange, from all the other entries.
class Surroundings {
 public:
  // Oldest first. An entry must outlive this.
  void add(const Entry& entry) {
    for (const StoredTurn& turn : turns_of(entry)) add_turn(turn);
    const auto* exchange = std::get_if<Exchange>(&entry);
    if (exchange == nullptr) return;
    by_id_[exchange->id] = exchange;
    if (exchange->briefing.preamble != Hash() || !by_prompt_.contains(exchange->key))
      by_prompt_[exchange->key] = exchange;
    if (!exchange->reply) return;
    add_turn(exchange->reply->turn);
    if (!exchange->reply->text) unowned_reasoning_[exchange->reply->turn.key].insert(exchange->reply->turn.reasoning);
  }

  // An exchange's parent must have been completed before it.
  void complete(Exchange& exchange, const Hash& continues) {
    if (exchange.prompt == exchange.key) complete_first_generation(exchange, continues);
    size_t replies = std::ranges::count(exchange.input.messages, Role::assistant, &SeenMessage::role);
    if (const auto parent = by_id_.find(exchange.parent); parent != by_id_.end()) {
      replies = std::max<size_t>(replies, parent->second->replies_before + (exchange.has_parents_reply ? 1 : 0));
    }
    // The turns' origins give the true number, where the journal still has them all.
    const auto [counted, is_whole] = replies_up_to(exchange.key);
    exchange.replies_before = is_whole ? counted : std::max(counted, replies);
    if (replies_before_input(exchange) == 0) exchange.input.sent_before = History::of({}).keys[0];
  }

 private:
  struct Count {
    size_t replies = 0;
    bool is_whole = false;
  };

  void add_turn(const StoredTurn& turn) {
    if (turn.key != Hash() && turn.origin.identity != Hash()) origins_[turn.key] = &turn.origin;
  }

  void complete_first_generation(Exchange& exchange, const Hash& continues) {
    if (const auto parent = by_prompt_.find(continues); continues != Hash() && parent != by_prompt_.end()) {
      exchange.parent = parent->second->id;
      exchange.has_parents_reply = true;
    }
    // The file with the end of a long reply has no note.
    if (const Exchange& first = *by_prompt_.at(exchange.key); exchange.briefing.preamble == Hash()) {
      exchange.briefing = first.briefing;
      exchange.history = first.history;
    }
    // Equal replies that differ in their reasoning may be different people's.
    if (exchange.reply && exchange.reply->complete && unowned_reasoning_[exchange.reply->turn.key].size() > 1) {
      exchange.reply->turn.shared = false;
    }
  }

  Count replies_up_to(Hash key) {
    std::vector<std::pair<Hash, const Origin*>> path;
    while (!counts_.contains(key) && origins_.contains(key)) {
      counts_[key] = {};
      path.emplace_back(key, origins_[key]);
      key = path.back().second->parent;
    }
    Count count = counts_.contains(key) ? counts_[key] : Count();
    for (const auto& [each, origin] : path | std::views::reverse) {
      count.replies += origin->role == Role::assistant ? 1 : 0;
      count.is_whole = count.is_whole || origin->depth == 0;
      counts_[each] = count;
    }
    return count;
  }

  std::unordered_map<Hash, const Exchange*> by_id_;
  std::unordered_map<Hash, const Exchange*> by_prompt_;
  std::unordered_map<Hash, const Origin*> origins_;
  std::unordered_map<Hash, std::unordered_set<Hash>> unowned_reasoning_;  // by the key of a reply's turn
  std::unordered_map<Hash, Count> counts_;
};

uint64_t sequence_of(const store::Listed* file) { return ByteReader(file->label).get<uint64_t>(); }

// Adds an old file to its entry, which it may begin.
void migrate(const OldFile& old, const store::Listed& listed, std::unordered_map<Hash, Migrated>& entries) {
  std::optional<Entry> other = other_entry_from(old);
  const Record* request = old.find(Record::Kind::request);
  // A new file never has the name of an old one, so that it is plain which of the two can go.
  const Hash id = other ? id_of(*other) : request != nullptr ? request->link : extend_key(listed.name.id, {});
  Migrated& into = entries.try_emplace(id, Migrated{{id}, std::move(other).value_or(Exchange{.id = id})}).first->second;
  if (auto* exchange = std::get_if<Exchange>(&into.entry)) add_to_exchange(old, *exchange);
  into.continues = old.continues;
  if (into.file.replaces.empty()) into.file.sequence = sequence_of(&listed);
  into.file.used = into.file.marked = std::max(into.file.used, listed.used);
  into.file.replaces.push_back(listed.name.id);
}

}  // namespace

ReadFiles read_journal_files(std::span<const store::Listed> listed) {
  std::vector<const store::Listed*> oldest_first;
  for (const store::Listed& file : listed) oldest_first.push_back(&file);
  std::ranges::stable_sort(oldest_first, {}, sequence_of);

  ReadFiles read;
  std::unordered_map<Hash, Migrated> migrated;
  for (const store::Listed* file : oldest_first) {
    const ByteSpan bytes = ByteSpan(file->label).subspan(std::min(file->label.size(), sizeof(uint64_t)));
    if (auto entry = decode_entry(bytes)) {
      const Hash id = id_of(*entry);
      read.files.push_back({id, std::make_shared<const Entry>(std::move(*entry)), sequence_of(file), bytes.size(),
                            file->used, file->used});
    } else if (const auto old = is_entry(bytes) ? std::nullopt : read_old_file(bytes)) {
      migrate(*old, *file, migrated);
    } else {
      read.useless.push_back(file->name.id);
    }
  }
  if (migrated.empty()) return read;

  std::multimap<uint64_t, const Entry*> all;
  for (const JournalFiles::File& file : read.files) {
    all.emplace(file.sequence, file.entry.get());
    if (const auto done = migrated.extract(file.id)) {
      std::ranges::copy(done.mapped().file.replaces, std::back_inserter(read.useless));
    }
  }
  std::multimap<uint64_t, Migrated*> waiting;
  for (auto& [id, each] : migrated) {
    all.emplace(each.file.sequence, &each.entry);
    waiting.emplace(each.file.sequence, &each);
  }
  Surroundings surroundings;
  for (const auto& [sequence, entry] : all) surroundings.add(*entry);
  for (const auto& [sequence, each] : waiting) {
    if (auto* exchange = std::get_if<Exchange>(&each->entry)) surroundings.complete(*exchange, each->continues);
  }
  for (const auto& [sequence, each] : waiting) {
    each->file.cost = encode_entry(each->entry).size();
    each->file.entry = std::make_shared<const Entry>(std::move(each->entry));
    read.files.push_back(std::move(each->file));
  }
  return read;
}

}  // namespace hearth::chat
