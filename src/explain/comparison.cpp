#include "explain/comparison.h"

#include "base/text.h"

namespace hearth::explain {
namespace {

using Kind = Change::Kind;

// A changed turn is a version of an earlier one if it had this share of its text.
constexpr double kSimilarShare = 0.5;
// With no history to go by it takes more, and the change must come early enough: the same document with another
// question after it is a new conversation.
constexpr double kRetouchedShare = 0.9;
constexpr double kRetouchedWithin = 0.75;

// A line this long does not stand in two texts by chance.
constexpr size_t kTellingLine = 48;
constexpr size_t kSummaryLinesTried = 64;
// So many turns that give way to fewer are a compaction.
constexpr size_t kFewestCompactedTurns = 3;
constexpr size_t kMostChanges = 32;
// Enough for the markup that opens a turn, and the start of a note.
constexpr size_t kNoteStartTokens = 32;

bool is_reply(const chat::PromptTurn& turn) { return turn.origin.role == chat::Role::assistant; }

}  // namespace

Comparison::Comparison(const chat::Prompt& prompt, size_t cached, size_t seen, chat::RecordedTurn last,
                       const chat::Journal& journal, const engine::Vocabulary& vocabulary)
    : prompt_(prompt), turns_(prompt.turns), cached_(cached), vocabulary_(vocabulary) {
  if (!trace(std::move(last), seen, journal)) return;
  auto first = old_.begin();
  for (; at_ < turns_.size() && first != old_.end() && std::ranges::equal((*first)->tokens, tokens_of(at_)); ++at_) {
    ++first;
  }
  old_.erase(old_.begin(), first);
  if (at_ == turns_.size() || old_.empty()) return;
  // A sampled reply is no whole turn, and so differs from any.
  if (old_[0].unfinished() != nullptr && is_reply(turns_[at_]) && !turns_[at_].stripped) return;
  for (size_t i = 0; i < old_.size(); ++i) places_[old_[i]->origin.identity].push_back(i);

  differs_ = true;
  difference_ = chat::first_difference(vocabulary_.text_of(old_[0]->tokens), vocabulary_.text_of(tokens_of(at_)));
  overlap_ = measure(difference_.only_ids);
}

// Two conversations may share a system text, a boilerplate or a file that both have read, and be no versions of
// each other.
bool Comparison::is_same_conversation() const {
  if (difference_.only_ids || old_[0].turn == turns_[at_].sampled) return true;
  // A request for a summary shares just its reply with the conversation that goes on from it.
  if (at_ == 0 && overlap_.turns < 2 && overlap_.first_share < kSimilarShare) return false;
  if (overlap_.has_reply && overlap_.turns * 2 + 1 >= overlap_.reach) return true;
  if (at_ + 1 == turns_.size() && overlap_.first_share >= kRetouchedShare &&
      common_prefix(old_[0]->tokens, tokens_of(at_)) < tokens_of(at_).size() * kRetouchedWithin) {
    return true;
  }
  const bool answered = std::ranges::any_of(std::span(turns_).first(at_), is_reply);
  return overlap_.first_share >= kSimilarShare && (answered || overlap_.turns > 0);
}

bool Comparison::is_summary() const {
  const auto is_old_reply = [](const auto& turn) { return turn->origin.role == chat::Role::assistant; };
  if (turns_.size() - at_ >= old_.size() || std::ranges::count_if(old_, is_old_reply) < 2) return false;
  // Some agents have the summary written apart, and give it as the first reply of the same conversation.
  const Hash& id = prompt_.caller.conversation;
  if (id != Hash() && id == old_.back().caller().conversation && !in_tools() && !overlap_.has_reply &&
      std::ranges::none_of(std::span(turns_).first(at_), is_reply) && std::ranges::any_of(turns_, is_reply)) {
    return true;
  }
  const chat::RecordedTurn& last = *std::find_if(old_.rbegin(), old_.rend(), is_old_reply);
  std::string said;
  for (size_t turn = at_; turn < turns_.size(); ++turn) {
    if (turns_[turn].origin.role == chat::Role::user) said += vocabulary_.text_of(tokens_of(turn));
  }
  const std::string summary = vocabulary_.text_of(last->tokens);
  std::string_view rest = unclosed(summary);
  for (size_t tried = 0; !rest.empty() && tried < kSummaryLinesTried; ++tried) {
    const size_t begin = rest.rfind('\n') + 1;
    const std::string_view line = trim(rest.substr(begin));
    if (line.size() >= kTellingLine && said.find(line) != std::string::npos) return true;
    rest = trim_right(rest.substr(0, begin));
  }
  return false;
}

bool Comparison::in_tools() const {
  return difference_.before < old_[0]->origin.tools_end || difference_.after < turns_[at_].origin.tools_end;
}

Divergence Comparison::divergence() const {
  Kind kind = difference_.only_ids ? Kind::ids : in_tools() ? Kind::edited : classify();
  const bool summary = is_summary();
  if (summary && turns_[at_].origin.role != chat::Role::system) kind = Kind::compacted;
  Divergence found{{describe(kind, 0, at_)}, overlap_.tokens};
  if (const chat::Exchange* last = old_.back().exchange) found.last_sent_preamble = last->briefing.sent_preamble();
  found.changes[0].in_tools = in_tools();
  if (kind != Kind::compacted) add_later_changes(found.changes);
  const auto first_message =
      std::ranges::find(turns_, chat::Role::user, [](const chat::PromptTurn& turn) { return turn.origin.role; });
  if (summary && std::ranges::count(found.changes, Kind::compacted, &Change::kind) == 0) {
    found.changes.push_back({.kind = Kind::compacted, .turn = static_cast<size_t>(first_message - turns_.begin())});
  }
  return found;
}

// Of the earlier version's turn `old`, and the prompt's `turn` that stands in its place.
Change Comparison::describe(Kind kind, size_t old, size_t turn) const {
  const std::string was = vocabulary_.text_of(old_[old]->tokens);
  const std::string is = vocabulary_.text_of(tokens_of(turn));
  const chat::Difference difference = chat::first_difference(was, is);
  const bool other_turn =
      kind == Kind::added || kind == Kind::removed || kind == Kind::compacted || kind == Kind::dropped_reply;
  Change change{.kind = kind == Kind::edited && difference.only_ids ? Kind::ids : kind,
                .turn = turn,
                .offset = other_turn ? 0 : difference.after,
                .in_note = is_note(old_[old]->origin.role, old_[old]->tokens) ||
                           is_note(turns_[turn].origin.role, tokens_of(turn))};
  std::tie(change.before, change.after) =
      chat::contrast(unclosed(was), other_turn ? first_words(was) : difference.before, unclosed(is),
                     other_turn ? first_words(is) : difference.after);
  return change;
}

// Between two turns that both versions have lies a run of turns from each. What follows the last such turn is new.
void Comparison::add_later_changes(std::vector<Change>& changes) const {
  std::vector<size_t> added;
  for (size_t turn = at_, next = 0; turn < turns_.size() && changes.size() < kMostChanges; ++turn) {
    if (is_note(turns_[turn].origin.role, tokens_of(turn))) continue;
    const std::optional<size_t> place = place_of(turn, next);
    if (!place || *place < next) {
      added.push_back(turn);
      continue;
    }
    std::vector<size_t> removed;
    for (; next < *place; ++next) {
      if (!is_note(old_[next]->origin.role, old_[next]->tokens)) removed.push_back(next);
    }
    // Turns of the same roles are versions of each other.
    size_t paired = 0;
    const auto add = [&](Kind kind, size_t old, size_t now) {
      if (now > at_ && old > 0) changes.push_back(describe(kind, old, now));
    };
    for (; paired < std::min(added.size(), removed.size()) &&
           old_[removed[paired]]->origin.role == turns_[added[paired]].origin.role &&
           (added.size() == removed.size() || turns_[added[paired]].origin.role == chat::Role::system);
         ++paired) {
      add(Kind::edited, removed[paired], added[paired]);
    }
    if (paired < removed.size()) {
      const bool replaced = paired < added.size();
      const bool compacted = replaced && removed.size() >= added.size() + kFewestCompactedTurns;
      add(compacted ? Kind::compacted : Kind::removed, removed[paired], replaced ? added[paired] : turn);
    } else if (paired < added.size()) {
      add(Kind::added, *place, added[paired]);
    }
    added.clear();
    ++next;
  }
}

bool Comparison::is_note(chat::Role role, TokenSpan tokens) const {
  if (role != chat::Role::system) return false;
  const std::string start = vocabulary_.text_of(tokens.first(std::min(tokens.size(), kNoteStartTokens)));
  return std::string_view(start).substr(first_words(start)).starts_with(chat::kNoteStart);
}

// Follows the origins back to a turn that the prompt shares. False if the journal has lost one on the way.
bool Comparison::trace(chat::RecordedTurn record, size_t seen, const chat::Journal& journal) {
  for (at_ = record->origin.depth;; --at_) {
    const Hash parent = record->origin.parent;
    old_.push_back(std::move(record));
    if (at_ == 0 || (at_ <= seen && turns_[at_ - 1].key == parent)) break;
    // Equal replies have one key, whatever reasoning led to them, and another person's must never be quoted.
    const chat::RecordedTurns turns = journal.turns(parent);
    const auto own = std::ranges::find_if(
        turns, [&](const auto& turn) { return turn->shared || !prompt_.caller.is_other_person(turn.caller()); });
    if (own == turns.end()) return false;
    record = *own;
    if (record->origin.identity == Hash() || record->origin.depth != at_ - 1) return false;
  }
  std::ranges::reverse(old_);
  return true;
}

// Where the earlier version has a turn of the prompt: at `from` or later if it can.
std::optional<size_t> Comparison::place_of(size_t turn, size_t from) const {
  const auto places = places_.find(turns_[turn].origin.identity);
  if (places == places_.end()) return std::nullopt;
  const auto later = std::ranges::lower_bound(places->second, from);
  return later == places->second.end() ? places->second.back() : *later;
}

Comparison::Overlap Comparison::measure(bool only_ids) const {
  Overlap overlap;
  for (size_t turn = at_, next = 0; turn < turns_.size(); ++turn) {
    if (const auto place = place_of(turn, next)) {
      overlap.tokens += uncached(turns_[turn].tokens);
      overlap.reach = turn - at_ + 1;
      ++overlap.turns;
      overlap.has_reply = overlap.has_reply || is_reply(turns_[turn]);
      next = std::max(next, *place + 1);
    } else if (next < old_.size() && old_[next]->origin.role == turns_[turn].origin.role) {
      const auto [old, old_uncached] = turn == at_ && only_ids
                                           ? std::pair(turns_[turn].tokens.size(), uncached(turns_[turn].tokens))
                                           : count_old(old_[next], turn);
      overlap.tokens += old_uncached;
      if (turn == at_) overlap.first_share = static_cast<double>(old) / turns_[turn].tokens.size();
      ++next;
    }
  }
  return overlap;
}

// The tokens of a changed turn whose text it had before: all, and those that are not cached.
std::pair<size_t, size_t> Comparison::count_old(const chat::RecordedTurn& was, size_t turn) const {
  const std::vector<Range> parts =
      chat::new_parts(vocabulary_.text_of(was->tokens), vocabulary_.text_of(tokens_of(turn)));
  std::pair<size_t, size_t> counts;
  auto part = parts.begin();
  bool is_new_image = false;
  for (size_t position = turns_[turn].tokens.begin, byte = 0; position < turns_[turn].tokens.end; ++position) {
    const TokenSpan rest = TokenSpan(prompt_.tokens).subspan(position);
    // As text, all images read alike.
    if (is_cell(rest[0]) && (rest[0] & kCellBegins) != 0)
      is_new_image = std::ranges::search(was->tokens, rest.first(image_length(rest))).empty();
    while (part != parts.end() && part->end <= byte) ++part;
    byte += vocabulary_.piece(prompt_.tokens[position]).size();
    if ((part != parts.end() && part->begin < byte) || (is_cell(rest[0]) && is_new_image)) continue;
    ++counts.first;
    counts.second += position >= cached_ ? 1 : 0;
  }
  return counts;
}

Kind Comparison::classify() const {
  const chat::PromptTurn& turn = turns_[at_];
  const chat::Origin& was = old_[0]->origin;
  if (turn.origin.identity == was.identity) return turn.stripped ? Kind::dropped_reasoning : Kind::edited;
  if (old_[0].turn == turn.sampled || (turn.cut && was.role == chat::Role::assistant)) {
    return turn.cut ? Kind::cut_reply : Kind::edited;
  }
  const bool same_role = turn.origin.role == was.role;
  const bool same_next = at_ + 1 < turns_.size() && place_of(at_ + 1, 1) == size_t{1};
  if (same_role && (same_next || at_ == 0) && !place_of(at_, 0) && !has_turn(was.identity)) return Kind::edited;

  // The turns that each version has before the two meet again.
  size_t added = 0;
  while (at_ + added < turns_.size() && !place_of(at_ + added, 0)) ++added;
  if (at_ + added == turns_.size()) return Kind::edited;
  const size_t removed = place_of(at_ + added, 0).value_or(0);
  if (removed == 0) return Kind::added;
  if (added == 0 && removed == 1 && was.role == chat::Role::assistant) return Kind::dropped_reply;
  if (added > 0 && removed >= added + kFewestCompactedTurns) return Kind::compacted;
  return removed > added ? Kind::removed : Kind::edited;
}

bool Comparison::has_turn(const Hash& identity) const {
  return std::ranges::any_of(std::span(turns_).subspan(at_),
                             [&](const chat::PromptTurn& turn) { return turn.origin.identity == identity; });
}

// The offset of what a turn says, past the line with its role and any markers.
size_t Comparison::first_words(std::string_view text) const {
  std::string_view rest = trim_left(text.substr(text.find('\n') + 1));
  while (const size_t marker = vocabulary_.marker_at(rest)) rest = trim_left(rest.substr(marker));
  return text.size() - rest.size();
}

// Without the marker that ends the turn.
std::string_view Comparison::unclosed(std::string_view text) const {
  text = trim_right(text);
  const size_t last = text.rfind('<');
  return last != std::string_view::npos && vocabulary_.marker(text.substr(last)) ? text.substr(0, last) : text;
}

}  // namespace hearth::explain
