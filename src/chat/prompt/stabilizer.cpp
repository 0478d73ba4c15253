#include "chat/prompt/stabilizer.h"

#include <utility>

namespace hearth::chat {
namespace {

constexpr size_t kUnownedPreamblesTried = 8;
constexpr std::string_view kUnchanged = "Update to the system text: it is again exactly as it was first given.";

// The keys of `note` records. keys[n] stands for the first n messages, in which replies count only by their place.
std::vector<Hash> note_keys(const std::vector<Message>& messages, size_t first) {
  std::vector<Hash> keys(messages.size() + 1);
  Hasher hasher;
  for (size_t i = first; i < messages.size(); ++i) {
    const bool reply = messages[i].role == Role::assistant;
    keys[i + 1] = hasher.add(static_cast<uint64_t>(messages[i].role))
                      .add(reply ? "" : std::string_view(messages[i].content))
                      .digest();
  }
  return keys;
}

void rewrite(const Conversation& original, const Preamble& kept, const std::map<size_t, std::string>& notes,
             Stabilized& result) {
  Conversation& shown = result.conversation.emplace(original);
  for (size_t i = 0; i < kept.system.size(); ++i) shown.messages[i].content = kept.system[i];
  shown.tools.clear();
  for (const std::string& definition : kept.tools) shown.tools.push_back({.definition = definition});

  std::vector<Message> rest = std::exchange(shown.messages, {});
  auto next = std::make_move_iterator(rest.begin());
  for (const auto& [count, text] : notes) {
    // A note goes before a user's message, but never between a call and its result.
    const size_t at = count - (original.messages[count - 1].role == Role::user ? 1 : 0);
    const auto end = std::make_move_iterator(rest.begin() + at);
    shown.messages.insert(shown.messages.end(), std::exchange(next, end), end);
    result.notes.push_back(shown.messages.size());
    shown.messages.push_back({Role::system, text});
  }
  shown.messages.insert(shown.messages.end(), next, std::make_move_iterator(rest.end()));
}

}  // namespace

Stabilizer::Stabilizer(const Conversation& conversation, Stabilize mode, Journal& journal)
    : conversation_(conversation),
      mode_(mode),
      journal_(journal),
      own_(Preamble::of(conversation)),
      encoded_(own_.encode()),
      hash_(Hasher().add(encoded_).digest()) {}

std::optional<Stabilizer::Kept> Stabilizer::as_kept(const Hash& hash, const Record* record) const {
  if (hash == hash_) return Kept{hash, own_};
  if (record == nullptr) return std::nullopt;
  Preamble preamble = Preamble::decode(record->text);
  // Even with the stabiliser off, the fit helps to tell conversations apart.
  auto note = describe_change(preamble, own_, std::max(mode_, Stabilize::ids));
  if (!note) return std::nullopt;
  return Kept{hash, std::move(preamble), std::move(*note)};
}

Fit Stabilizer::fit_of(const Hash& preamble) const {
  const auto kept = as_kept(preamble, journal_.peek(Record::Kind::preamble, preamble).get());
  return kept ? kept->note.fit : Fit::none;
}

Stabilized Stabilizer::unchanged() const {
  Stabilized result{.preamble = hash_};
  if (own_.system.size() + own_.tools.size() > 0 && journal_.find(Record::Kind::preamble, hash_).empty()) {
    result.record = {.kind = Record::Kind::preamble, .key = hash_, .text = encoded_};
  }
  return result;
}

Stabilized Stabilizer::apply(const Ancestry& ancestry) const {
  if (mode_ == Stabilize::off) return unchanged();
  std::optional<Kept> kept;
  for (auto hash = ancestry.preambles.begin(); hash != ancestry.preambles.end() && !kept; ++hash) {
    const Records records = journal_.find(Record::Kind::preamble, *hash);
    kept = as_kept(*hash, records.empty() ? nullptr : records[0].get());
  }
  if (!kept) kept = as_kept(hash_, nullptr);

  Stabilized result = kept->hash == hash_ ? unchanged() : Stabilized{.preamble = kept->hash, .lines = kept->note.lines};
  std::map<size_t, std::string> notes = earlier_notes(ancestry, kept->hash);
  const std::string_view told = notes.empty() ? kUnchanged : notes.rbegin()->second;
  const std::string_view due = kept->hash == hash_ ? kUnchanged : kept->note.text;
  if (due != told) notes[conversation_.messages.size()] = result.note = due;
  if (!notes.empty()) rewrite(conversation_, kept->preamble, notes, result);
  return result;
}

// By the number of messages in the request that got them.
std::map<size_t, std::string> Stabilizer::earlier_notes(const Ancestry& ancestry, const Hash& preamble) const {
  const size_t count = conversation_.messages.size();
  std::map<size_t, std::string> notes;
  for (const auto& [messages, request] : ancestry.requests) {
    if (messages < count && request.preamble == preamble && !request.note.empty()) notes[messages] = request.note;
  }
  if (!ancestry.uses_unowned) return notes;
  const std::vector<Hash> keys = note_keys(conversation_.messages, own_.system.size());
  const size_t end = ancestry.requests.empty() ? count : ancestry.requests.begin()->first;
  for (size_t messages = own_.system.size() + 1; messages < end; ++messages) {
    const Records records =
        journal_.find(Record::Kind::note, keys[messages], [&](const Record& note) { return note.link == preamble; });
    if (!records.empty() && !records[0]->text.empty()) notes[messages] = records[0]->text;
  }
  return notes;
}

std::vector<Hash> Stabilizer::unowned_preambles() const {
  const std::vector<Hash> keys = note_keys(conversation_.messages, own_.system.size());
  Records notes;
  for (size_t messages = keys.size() - 1; notes.empty() && messages > own_.system.size(); --messages) {
    notes = journal_.peek_all(Record::Kind::note, keys[messages]);
  }
  std::vector<Hash> preambles;
  for (const auto& note : std::span(notes).first(std::min(notes.size(), kUnownedPreamblesTried))) {
    if (std::ranges::count(preambles, note->link) == 0 && note->link != hash_ && fit_of(note->link) != Fit::none) {
      preambles.push_back(note->link);
    }
  }
  return preambles;
}

bool can_stabilize(std::string before, std::string after, Stabilize mode) {
  return describe_change({.system = {std::move(before)}}, {.system = {std::move(after)}}, mode).has_value();
}

}  // namespace hearth::chat
