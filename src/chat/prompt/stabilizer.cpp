#include "chat/prompt/stabilizer.h"

#include <ranges>
#include <utility>

namespace hearth::chat {
namespace {

constexpr size_t kUnownedPreamblesTried = 8;
constexpr std::string_view kUnchanged = "Update to the system text: it is again exactly as it was first given.";
constexpr std::string_view kWholeChange = "Update to the system text, in place of any earlier update.";
constexpr std::string_view kFurtherChange = "Update to the system text, in addition to the earlier updates.";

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

// The conversation's requests before one with this many messages, in order.
auto requests_before(const Ancestry& ancestry, size_t messages) {
  return std::ranges::subrange(ancestry.requests.begin(), ancestry.requests.lower_bound(messages));
}

// Whether the last request, too, came with another preamble than the one before it.
bool changes_every_time(const Ancestry& ancestry, size_t messages) {
  const auto earlier = requests_before(ancestry, messages);
  if (std::ranges::distance(earlier) < 2) return false;
  return std::prev(earlier.end())->second.preamble != std::prev(earlier.end(), 2)->second.preamble;
}

}  // namespace

Stabilizer::Stabilizer(const Conversation& conversation, Stabilize mode, Journal& journal)
    : mode_(mode),
      journal_(journal),
      own_(Preamble::of(conversation)),
      encoded_(own_.encode()),
      hash_(Hasher().add(encoded_).digest()) {}

std::optional<Stabilizer::Kept> Stabilizer::as_kept(const Hash& hash, const Record* record) const {
  if (hash == hash_) return Kept{own_};
  if (record == nullptr) return std::nullopt;
  Preamble preamble = Preamble::decode(record->text);
  auto change = describe_change(preamble, own_);
  // Even with the stabiliser off, a change of ids helps to tell conversations apart.
  if (!change || (change->fit == Fit::small_change && mode_ < Stabilize::agents)) return std::nullopt;
  return Kept{std::move(preamble), std::move(*change)};
}

std::optional<Stabilizer::Kept> Stabilizer::find_kept(const Hash& hash) const {
  const Records records = journal_.find(Record::Kind::preamble, hash);
  return as_kept(hash, records.empty() ? nullptr : records[0].get());
}

Fit Stabilizer::fit_of(const Hash& preamble) const {
  const auto kept = as_kept(preamble, journal_.peek(Record::Kind::preamble, preamble).get());
  return kept ? kept->change.fit : Fit::none;
}

Stabilized Stabilizer::unchanged() const {
  Stabilized result{.preamble = hash_};
  if (own_.system.size() + own_.tools.size() > 0 && journal_.find(Record::Kind::preamble, hash_).empty()) {
    result.record = {.kind = Record::Kind::preamble, .key = hash_, .text = encoded_};
  }
  return result;
}

Stabilized Stabilizer::apply(const Conversation& conversation, const Ancestry& ancestry, Keep keep,
                             std::span<const std::string> message_notes) const {
  if (mode_ == Stabilize::off) return unchanged();
  const size_t count = conversation.messages.size();
  std::vector<Hash> preambles = ancestry.preambles;
  preambles.push_back(hash_);
  for (const Hash& hash : preambles) {
    const std::optional<Kept> kept = find_kept(hash);
    if (!kept) continue;
    NotesByCount notes = earlier_notes(conversation.messages, ancestry, hash);
    std::optional<Stabilized> result = under(hash, *kept, ancestry, count, notes, keep);
    if (!result) continue;

    for (const std::string& due : message_notes) {
      // Its first line names the message. Only the last note on that message counts.
      const std::string_view subject = std::string_view(due).substr(0, due.find('\n'));
      std::string_view last;
      for (const auto& [at, said] : notes)
        last = said.messages.find(subject) != std::string::npos ? said.messages : last;
      if (last.find(due) == std::string_view::npos)
        result->message_note += (result->message_note.empty() ? "" : "\n\n") + due;
    }
    if (!result->note.empty() || !result->message_note.empty()) notes[count] = {result->note, result->message_note};
    if (!notes.empty() || hash != hash_) rewrite(conversation, kept->preamble, notes, *result);
    return std::move(*result);
  }
  return unchanged();
}

// What the request becomes under a preamble that the model has seen. Nothing if that one is not to be kept.
std::optional<Stabilized> Stabilizer::under(const Hash& hash, const Kept& kept, const Ancestry& ancestry,
                                            size_t messages, const NotesByCount& earlier, Keep keep) const {
  Stabilized result = unchanged();
  Hash told;
  for (const auto& [count, request] : requests_before(ancestry, messages)) {
    told = request.preamble == hash ? request.told : Hash();
    result.may_show_withdrawn_tools = result.may_show_withdrawn_tools || told != Hash();
  }
  std::string_view last_note = kUnchanged;
  for (const auto& [count, said] : earlier) last_note = said.preamble.empty() ? last_note : said.preamble;

  const Note& whole = kept.change;
  const bool beyond_ids = whole.fit == Fit::small_change;
  // A chat without tools is a person's, whose every edit is meant.
  if (beyond_ids && (keep == Keep::none || (mode_ == Stabilize::agents && kept.preamble.tools.empty()))) return {};
  // The model is told of tools as a list that it has seen, so it must have seen one.
  if (kept.preamble.tools.empty() && !own_.tools.empty()) return std::nullopt;

  const std::optional<Kept> since = told != Hash() && hash != hash_ ? find_kept(told) : std::nullopt;
  const Note& fresh = since ? since->change : whole;
  if (since) {
    if (!fresh.text.empty()) result.note = std::string(kFurtherChange) + fresh.text;
  } else {
    const std::string due = whole.text.empty() ? std::string(kUnchanged) : std::string(kWholeChange) + whole.text;
    if (due != last_note) result.note = due;
  }
  if (result.note.size() > kLongestNote) return std::nullopt;

  result.done = whole.stated;
  result.done.optional =
      mode_ == Stabilize::agents && fresh.fit == Fit::small_change && !changes_every_time(ancestry, messages);
  if (result.done.optional && keep != Keep::all) return std::nullopt;
  result.preamble = hash;
  if (hash != hash_ && (beyond_ids || told != Hash())) result.told = hash_;
  if (hash != hash_ && result.told == Hash()) result.record.reset();
  result.may_show_withdrawn_tools = result.may_show_withdrawn_tools || beyond_ids;
  return result;
}

Stabilizer::NotesByCount Stabilizer::earlier_notes(const std::vector<Message>& messages, const Ancestry& ancestry,
                                                   const Hash& preamble) const {
  NotesByCount notes;
  for (const auto& [count, request] : requests_before(ancestry, messages.size())) {
    if (request.preamble != preamble || request.note.size() + request.message_note.size() == 0) continue;
    notes[count] = {request.note, request.message_note};
  }
  if (!ancestry.uses_unowned) return notes;
  const std::vector<Hash> keys = note_keys(messages, own_.system.size());
  const size_t end = ancestry.requests.empty() ? messages.size() : ancestry.requests.begin()->first;
  for (size_t count = own_.system.size() + 1; count < end; ++count) {
    const Records records =
        journal_.find(Record::Kind::note, keys[count], [&](const Record& note) { return note.link == preamble; });
    if (!records.empty() && !records[0]->text.empty()) notes[count] = {records[0]->text};
  }
  return notes;
}

void Stabilizer::rewrite(const Conversation& original, const Preamble& kept, const NotesByCount& notes,
                         Stabilized& result) {
  Conversation& shown = result.conversation.emplace(original);
  for (size_t i = 0; i < kept.system.size(); ++i) shown.messages[i].content = kept.system[i];
  shown.tools.clear();
  for (const std::string& definition : kept.tools) shown.tools.push_back({.definition = definition});

  std::vector<Message> rest = std::exchange(shown.messages, {});
  auto next = std::make_move_iterator(rest.begin());
  for (const auto& [count, said] : notes) {
    // A note goes before a user's message, but never between a call and its result.
    const size_t at = count - (original.messages[count - 1].role == Role::user ? 1 : 0);
    const auto end = std::make_move_iterator(rest.begin() + at);
    shown.messages.insert(shown.messages.end(), std::exchange(next, end), end);
    result.notes.push_back(shown.messages.size());
    shown.messages.push_back(
        {Role::system, said.preamble + (said.preamble.empty() || said.messages.empty() ? "" : "\n\n") + said.messages});
  }
  shown.messages.insert(shown.messages.end(), next, std::make_move_iterator(rest.end()));
}

std::vector<Hash> Stabilizer::unowned_preambles(const std::vector<Message>& messages) const {
  const std::vector<Hash> keys = note_keys(messages, own_.system.size());
  Records notes;
  for (size_t count = keys.size() - 1; notes.empty() && count > own_.system.size(); --count) {
    notes = journal_.peek_all(Record::Kind::note, keys[count]);
  }
  std::vector<Hash> preambles;
  for (const auto& note : std::span(notes).first(std::min(notes.size(), kUnownedPreamblesTried))) {
    if (std::ranges::count(preambles, note->link) == 0 && note->link != hash_ && fit_of(note->link) != Fit::none) {
      preambles.push_back(note->link);
    }
  }
  return preambles;
}

}  // namespace hearth::chat
