#include "chat/prompt/stabilizer.h"

#include <ranges>
#include <utility>

#include "chat/diff/listings.h"

namespace hearth::chat {
namespace {

// A comparison reads two whole system texts, and thousands of conversations may open with "hi".
constexpr size_t kMostPreamblesCompared = 64;

// Whether the last request, too, came with another preamble than the one before it.
bool changes_every_time(const Precedents& precedents) {
  const auto last = precedents.briefings.rbegin();
  return precedents.briefings.size() >= 2 && last->second->preamble != std::next(last)->second->preamble;
}

// The entries of every list in the system texts that a conversation has sent, as far as the journal still has them.
std::set<std::string, std::less<>> entries_sent(const Precedents& precedents, Journal& journal) {
  std::unordered_set<Hash> preambles;
  for (const auto& [count, told] : precedents.briefings) preambles.insert({told->preamble, told->sent_preamble()});
  std::set<std::string, std::less<>> entries;
  for (const Hash& hash : preambles) {
    const auto preamble = journal.use_preamble(hash);
    if (!preamble) continue;
    for (const std::string& text : preamble->system) {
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

Precedents Precedents::of(const Lineage& lineage, const History& history) {
  Precedents found;
  if (lineage.ancestors.empty()) return found;
  const size_t messages = history.keys.size() - 1;
  std::unordered_map<Hash, size_t> counts(messages);
  for (size_t count = history.first; count < messages; ++count) counts.emplace(history.keys[count], count);
  for (const ExchangePtr& ancestor : lineage.ancestors | std::views::reverse) {
    const Exchange& exchange = *ancestor;
    const auto known = counts.find(exchange.history);
    const bool by_its_reply = exchange.history == Hash() && exchange.replies_before < history.replies.size();
    if (known == counts.end() && !by_its_reply) continue;
    if (found.preambles.empty()) found.preambles.push_back(exchange.briefing.preamble);
    found.briefings.try_emplace(by_its_reply ? history.replies[exchange.replies_before].message : known->second,
                                &exchange.briefing);
  }
  // If the system text changed too much before an earlier attempt at this request, the model has seen that one's.
  for (const ExchangePtr& sibling : lineage.siblings) {
    if (!found.briefings.empty() && sibling->history == history.keys.back()) {
      found.preambles.push_back(sibling->briefing.preamble);
    }
  }
  return found;
}

Stabilizer::Stabilizer(const Conversation& conversation, Stabilize mode, Journal& journal)
    : mode_(mode), journal_(journal), own_(Preamble::of(conversation)), hash_(own_.hash()) {}

std::optional<Stabilizer::Kept> Stabilizer::as_kept(const Hash& hash, const Preamble* preamble) const {
  if (hash == hash_) return Kept{own_};
  if (preamble == nullptr) return std::nullopt;
  auto change = describe_change(*preamble, own_);
  // Even with the stabiliser off, a change of ids helps to tell conversations apart.
  if (!change || (change->fit == Fit::small_change && mode_ < Stabilize::agents && !change->loses_words())) return {};
  return Kept{*preamble, std::move(*change)};
}

std::optional<Fit> Stabilizer::fit_of(const Hash& preamble) {
  if (preamble == hash_) return Fit::same;
  if (const auto known = fits_.find(preamble); known != fits_.end()) return known->second;
  if (fits_.size() == kMostPreamblesCompared) return std::nullopt;
  const auto kept = as_kept(preamble, journal_.preamble(preamble).get());
  return fits_[preamble] = kept && !kept->change.loses_words() ? kept->change.fit : Fit::none;
}

Stabilized Stabilizer::unchanged() const {
  Stabilized result{.briefing = {hash_}};
  if (own_.system.size() + own_.tools.size() > 0 && !journal_.use_preamble(hash_)) result.preambles = {{hash_, own_}};
  return result;
}

Stabilized Stabilizer::apply(const Conversation& conversation, const Precedents& precedents, Keep keep,
                             std::span<const std::string> message_notes) const {
  if (mode_ == Stabilize::off) return unchanged();
  const size_t count = conversation.messages.size();
  std::vector<Hash> preambles = precedents.preambles;
  preambles.push_back(hash_);
  bool withdrawn = false;
  for (const Hash& hash : preambles) {
    const std::optional<Kept> kept = find_kept(hash);
    withdrawn = withdrawn || (kept && kept->change.loses_words());
    if (!kept || kept->change.loses_words()) continue;
    NotesByCount notes = earlier_notes(precedents, hash);
    std::optional<Stabilized> result = under(hash, *kept, precedents, notes, keep);
    if (!result) continue;
    Briefing& briefing = result->briefing;
    result->done.withdrawn = withdrawn || !briefing.revised_notes.empty();

    for (const std::string& due : message_notes) {
      // Its first line names the message. Only the last note on that message counts.
      const std::string_view subject = std::string_view(due).substr(0, due.find('\n'));
      std::string_view last;
      for (const auto& [at, said] : notes)
        last = said.messages.find(subject) != std::string::npos ? said.messages : last;
      if (last.find(due) == std::string_view::npos)
        briefing.message_note += (briefing.message_note.empty() ? "" : "\n\n") + due;
    }
    if (!briefing.note.empty() || !briefing.message_note.empty()) notes[count] = {briefing.note, briefing.message_note};
    if (!notes.empty() || hash != hash_) rewrite(conversation, kept->preamble, notes, *result);
    return std::move(*result);
  }
  return unchanged();
}

// What the request becomes under a preamble that the model has seen. Nothing if that one is not to be kept.
// `earlier` loses what the client has taken out.
std::optional<Stabilized> Stabilizer::under(const Hash& hash, const Kept& kept, const Precedents& precedents,
                                            NotesByCount& earlier, Keep keep) const {
  Stabilized result = unchanged();
  Hash told;
  for (const auto& [count, briefing] : precedents.briefings) {
    told = briefing->preamble == hash ? briefing->told : Hash();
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
    older = revise(earlier, false, std::move(older), kept, precedents, result);
    take_out(prose.added, restated);
    prose.added.insert(prose.added.begin(), older.begin(), older.end());
    if (const std::string text = fresh.text(); !text.empty()) result.briefing.note = std::string(kFurtherNote) + text;
  } else {
    const std::string text = whole.text();
    const std::string due = text.empty() ? std::string(kUnchangedNote) : std::string(kWholeNote) + text;
    revise(earlier, due != last_note(), whole.system.prose.added, kept, precedents, result);
    if (due != last_note()) result.briefing.note = due;
  }
  if (result.briefing.note.size() > kLongestNote) return std::nullopt;

  result.done = whole.stated;
  result.done.optional =
      mode_ == Stabilize::agents && fresh.fit == Fit::small_change && !changes_every_time(precedents);
  if (result.done.optional && keep != Keep::all) return std::nullopt;
  result.briefing.preamble = hash;
  if (hash != hash_ && (beyond_ids || told != Hash())) result.briefing.told = hash_;
  if (hash != hash_ && result.briefing.told == Hash()) result.preambles.clear();
  result.may_show_withdrawn_tools = result.may_show_withdrawn_tools || beyond_ids;
  return result;
}

// As NoteReviser::revise(). With `superseded`, this request's note takes the place of all the earlier ones.
std::vector<std::string> Stabilizer::revise(NotesByCount& earlier, bool superseded, std::vector<std::string> added,
                                            const Kept& kept, const Precedents& precedents, Stabilized& result) const {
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
    if (!entries) entries = entries_sent(precedents, journal_);
    return entries->contains(line);
  });
  added = reviser.revise(notes, superseded ? SIZE_MAX : first_valid, std::move(added));
  for (const auto& [count, text] : notes) {
    Notes& said = earlier[count];
    if (said.preamble != text) result.briefing.revised_notes[count] = said.preamble = text;
    if (said.preamble.empty() && said.messages.empty()) earlier.erase(count);
  }
  return added;
}

Stabilizer::NotesByCount Stabilizer::earlier_notes(const Precedents& precedents, const Hash& preamble) {
  NotesByCount notes;
  for (const auto& [count, briefing] : precedents.briefings) {
    if (briefing->preamble != preamble) continue;
    for (const auto& [at, text] : briefing->revised_notes) {
      if (const auto note = notes.find(at); note != notes.end()) note->second.preamble = text;
    }
    if (briefing->note.size() + briefing->message_note.size() > 0)
      notes[count] = {briefing->note, briefing->message_note};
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

}  // namespace hearth::chat
