#include "chat/prompt/stabilizer.h"

#include <ranges>
#include <utility>

#include "chat/prompt/listings.h"

namespace hearth::chat {
namespace {

constexpr size_t kUnownedPreamblesTried = 8;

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

// The entries of every list in the system texts that a conversation has sent, as far as the journal still has them.
std::set<std::string, std::less<>> entries_sent(const Ancestry& ancestry, Journal& journal) {
  std::unordered_set<Hash> preambles;
  for (const auto& [count, request] : ancestry.requests) preambles.insert({request.preamble, request.sent_preamble()});
  std::set<std::string, std::less<>> entries;
  for (const Hash& hash : preambles) {
    const Records records = journal.find(Record::Kind::preamble, hash);
    const Preamble preamble = records.empty() ? Preamble() : Preamble::decode(records[0]->text);
    for (const std::string& text : preamble.system) {
      const SplitText split = split_listings(text);
      for (const Listing& listing : split.listings) {
        for (const std::string_view entry : listing.entries) entries.emplace(entry);
      }
    }
  }
  return entries;
}

// Removes one of `lines` for each of `others`, and returns those of `others` that it lacked.
std::vector<std::string> take_out(std::vector<std::string>& lines, const std::vector<std::string>& others) {
  std::vector<std::string> lacking;
  for (const std::string& line : others) {
    if (const auto found = std::ranges::find(lines, line); found != lines.end()) {
      lines.erase(found);
    } else {
      lacking.push_back(line);
    }
  }
  return lacking;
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
  if (!change || (change->fit == Fit::small_change && mode_ < Stabilize::agents && !change->loses_words())) return {};
  return Kept{std::move(preamble), std::move(*change)};
}

std::optional<Stabilizer::Kept> Stabilizer::find_kept(const Hash& hash) const {
  const Records records = journal_.find(Record::Kind::preamble, hash);
  return as_kept(hash, records.empty() ? nullptr : records[0].get());
}

Fit Stabilizer::fit_of(const Hash& preamble) const {
  const auto kept = as_kept(preamble, journal_.peek(Record::Kind::preamble, preamble).get());
  return kept && !kept->change.loses_words() ? kept->change.fit : Fit::none;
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
  bool withdrawn = false;
  for (const Hash& hash : preambles) {
    const std::optional<Kept> kept = find_kept(hash);
    withdrawn = withdrawn || (kept && kept->change.loses_words());
    if (!kept || kept->change.loses_words()) continue;
    NotesByCount notes = earlier_notes(conversation.messages, ancestry, hash);
    std::optional<Stabilized> result = under(hash, *kept, ancestry, count, notes, keep);
    if (!result) continue;
    result->done.withdrawn = withdrawn || !result->revised_notes.empty();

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
// `earlier` loses what the client has taken out.
std::optional<Stabilized> Stabilizer::under(const Hash& hash, const Kept& kept, const Ancestry& ancestry,
                                            size_t messages, NotesByCount& earlier, Keep keep) const {
  Stabilized result = unchanged();
  Hash told;
  for (const auto& [count, request] : requests_before(ancestry, messages)) {
    told = request.preamble == hash ? request.told : Hash();
    result.may_show_withdrawn_tools = result.may_show_withdrawn_tools || told != Hash();
  }
  const auto last_note = [&] {
    std::string_view last = kUnchangedNote;
    for (const auto& [count, said] : earlier) last = said.preamble.empty() ? last : said.preamble;
    return last;
  };

  const PreambleChange& whole = kept.change;
  const bool beyond_ids = whole.fit == Fit::small_change;
  // A chat without tools is a person's, whose every edit is meant.
  if (beyond_ids && (keep == Keep::none || (mode_ == Stabilize::agents && kept.preamble.tools.empty()))) return {};
  // The model is told of tools as a list that it has seen, so it must have seen one.
  if (kept.preamble.tools.empty() && !own_.tools.empty()) return std::nullopt;

  const std::optional<Kept> since = told != Hash() && hash != hash_ ? find_kept(told) : std::nullopt;
  PreambleChange fresh = since ? since->change : whole;
  if (mode_ != Stabilize::all && (whole.alters_tools || fresh.alters_tools)) return std::nullopt;
  if (since) {
    // Of the lines that the kept text lacks, the earlier notes should have all but the fresh ones.
    std::vector<std::string> older = whole.system.prose.added;
    TextChange& prose = fresh.system.prose;
    const std::vector<std::string> restated = take_out(older, prose.added);
    prose.updated.insert(prose.updated.end(), restated.begin(), restated.end());
    older = revise(earlier, false, std::move(older), kept, ancestry, result);
    take_out(prose.added, restated);
    prose.added.insert(prose.added.begin(), older.begin(), older.end());
    if (const std::string text = fresh.text(); !text.empty()) result.note = std::string(kFurtherNote) + text;
  } else {
    const std::string text = whole.text();
    const std::string due = text.empty() ? std::string(kUnchangedNote) : std::string(kWholeNote) + text;
    revise(earlier, due != last_note(), whole.system.prose.added, kept, ancestry, result);
    if (due != last_note()) result.note = due;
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

// As NoteReviser::revise(). With `superseded`, this request's note takes the place of all the earlier ones.
std::vector<std::string> Stabilizer::revise(NotesByCount& earlier, bool superseded, std::vector<std::string> added,
                                            const Kept& kept, const Ancestry& ancestry, Stabilized& result) const {
  NoteReviser::Notes notes;
  size_t first_valid = 0;
  const bool tools_are_back = mode_ != Stabilize::all && kept.preamble.tools == own_.tools;
  for (const auto& [count, said] : earlier) {
    if (said.preamble.empty()) continue;
    notes[count] = tools_are_back ? without_tools(said.preamble) : said.preamble;
    if (!said.preamble.starts_with(kFurtherNote)) first_valid = count;
  }
  if (notes.empty()) return added;

  std::optional<std::set<std::string, std::less<>>> entries;
  NoteReviser reviser(own_.system, [&](std::string_view line) {
    if (!entries) entries = entries_sent(ancestry, journal_);
    return entries->contains(line);
  });
  added = reviser.revise(notes, superseded ? SIZE_MAX : first_valid, std::move(added));
  for (const auto& [count, text] : notes) {
    Notes& said = earlier[count];
    if (said.preamble != text) result.revised_notes[count] = said.preamble = text;
    if (said.preamble.empty() && said.messages.empty()) earlier.erase(count);
  }
  return added;
}

Stabilizer::NotesByCount Stabilizer::earlier_notes(const std::vector<Message>& messages, const Ancestry& ancestry,
                                                   const Hash& preamble) const {
  NotesByCount notes;
  if (ancestry.uses_unowned) {
    const std::vector<Hash> keys = note_keys(messages, own_.system.size());
    const size_t end = ancestry.requests.empty() ? messages.size() : ancestry.requests.begin()->first;
    for (size_t count = own_.system.size() + 1; count < end; ++count) {
      const Records records =
          journal_.find(Record::Kind::note, keys[count], [&](const Record& note) { return note.link == preamble; });
      if (!records.empty()) notes[count] = {records[0]->text};
    }
  }
  for (const auto& [count, request] : requests_before(ancestry, messages.size())) {
    if (request.preamble != preamble) continue;
    for (const auto& [at, text] : request.revised_notes) {
      if (const auto note = notes.find(at); note != notes.end()) note->second.preamble = text;
    }
    notes[count] = {request.note, request.message_note};
  }
  std::erase_if(notes, [](const auto& note) { return note.second.preamble.empty() && note.second.messages.empty(); });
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
