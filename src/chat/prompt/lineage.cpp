#include "chat/prompt/lineage.h"

#include "base/text.h"
#include "chat/prompt/stabilizer.h"
#include "chat/prompt/text_change.h"

// The earlier version is found from one of its turns: one that follows the same history as the first turn that is
// new, or one that the prompt has too, after another history. Origins lead from there back to the start.
namespace hearth::chat {
namespace {

using Kind = Divergence::Kind;

// A conversation's own earlier version is among the newest, and a common turn such as "yes" has thousands.
constexpr size_t kRecordsTried = 8;
constexpr size_t kSharedTurnsTried = 3;
// With a parent that many share, such as the very start, side requests come between the versions.
constexpr size_t kSiblingsTried = 16;
// A changed turn is a version of an earlier one if it had this share of its text.
constexpr double kSimilarShare = 0.5;
// With no history to go by it takes more, and the change must come early enough: the same document with another
// question after it is a new conversation.
constexpr double kRetouchedShare = 0.9;
constexpr double kRetouchedWithin = 0.75;

bool is_reply(const PromptTurn& turn) { return turn.origin.role == Role::assistant; }

bool was_seen(bool unanswered, const Hash& key, const Journal& journal) {
  return !unanswered || journal.peek(Record::Kind::sampled, key) != nullptr;
}

// The number of first turns that the model has seen.
size_t seen_turns(const Prompt& prompt, const Journal& journal) {
  const std::vector<PromptTurn>& turns = prompt.turns;
  size_t count = std::ranges::find(turns, false, &PromptTurn::known) - turns.begin();
  while (count > 0 && !was_seen(turns[count - 1].unanswered, turns[count - 1].key, journal)) --count;
  return count;
}

// Compares a prompt with the conversation that ends in one record.
class Comparison {
 public:
  Comparison(const Prompt& prompt, size_t cached, const engine::Vocabulary& vocabulary)
      : prompt_(prompt), turns_(prompt.turns), cached_(cached), vocabulary_(vocabulary) {}

  // The prompt's first `seen` turns are known to be the journal's.
  std::optional<Divergence> with(std::shared_ptr<const Record> last, size_t seen, const Journal& journal) {
    if (!trace(std::move(last), seen, journal)) return std::nullopt;
    auto first = old_.begin();
    for (; at_ < turns_.size() && first != old_.end() && std::ranges::equal((*first)->tokens, tokens_of(at_)); ++at_) {
      ++first;
    }
    old_.erase(old_.begin(), first);
    if (at_ == turns_.size() || old_.empty()) return std::nullopt;
    // A sampled reply is no whole turn, and so differs from any.
    if (old_[0]->kind == Record::Kind::sampled && is_reply(turns_[at_]) && !turns_[at_].stripped) return std::nullopt;
    for (size_t i = 0; i < old_.size(); ++i) places_[old_[i]->origin.identity].push_back(i);

    const std::string before = vocabulary_.text_of(old_[0]->tokens);
    const std::string after = vocabulary_.text_of(tokens_of(at_));
    const Difference difference = first_difference(before, after);
    const Overlap overlap = measure(difference.only_ids);
    const bool retouched = at_ + 1 == turns_.size() && overlap.first_share >= kRetouchedShare &&
                           difference.after < after.size() * kRetouchedWithin;
    if (!difference.only_ids && !retouched && !is_same_conversation(overlap)) return std::nullopt;

    Divergence found{.turn = at_, .offset = difference.after, .tokens = overlap.tokens};
    found.in_tools = difference.before < old_[0]->origin.tools_end || difference.after < turns_[at_].origin.tools_end;
    found.kind = difference.only_ids ? Kind::ids : found.in_tools ? Kind::edited : classify();
    if (found.kind == Kind::added || found.kind == Kind::removed || found.kind == Kind::dropped_reply) {
      found.offset = 0;
      found.before = excerpt(unclosed(before), first_words(before));
      found.after = excerpt(unclosed(after), first_words(after));
    } else {
      found.before = excerpt(unclosed(before), difference.before);
      found.after = excerpt(unclosed(after), difference.after);
    }
    if (found.kind == Kind::ids || found.kind == Kind::edited)
      found.remedy = remedy(unclosed(before), unclosed(after), overlap);
    return found;
  }

 private:
  // Of the prompt's turns from the first that differs, with the earlier version.
  struct Overlap {
    size_t tokens = 0;
    double first_share = 0;  // of the first turn, if it has changed, what it had before
    size_t turns = 0;        // that both have
    size_t reach = 0;        // the turns up to the last of those
    bool has_reply = false;
  };

  TokenSpan tokens_of(size_t turn) const {
    return TokenSpan(prompt_.tokens).subspan(turns_[turn].tokens.begin, turns_[turn].tokens.size());
  }

  // Follows the origins back to a turn that the prompt shares. False if the journal has lost one on the way.
  bool trace(std::shared_ptr<const Record> record, size_t seen, const Journal& journal) {
    for (at_ = record->origin.depth;; --at_) {
      const Hash parent = record->origin.parent;
      old_.push_back(std::move(record));
      if (at_ == 0 || (at_ <= seen && turns_[at_ - 1].key == parent)) break;
      record = journal.peek(Record::Kind::turn, parent);
      if (!record || record->origin.identity == Hash() || record->origin.depth != at_ - 1) return false;
    }
    std::ranges::reverse(old_);
    return true;
  }

  // Where the earlier version has a turn of the prompt: at `from` or later if it can.
  std::optional<size_t> place_of(size_t turn, size_t from) const {
    const auto places = places_.find(turns_[turn].origin.identity);
    if (places == places_.end()) return std::nullopt;
    const auto later = std::ranges::lower_bound(places->second, from);
    return later == places->second.end() ? places->second.back() : *later;
  }

  size_t uncached(Range range) const { return std::max(range.end, cached_) - std::max(range.begin, cached_); }

  Overlap measure(bool only_ids) const {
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
                                             : count_old(*old_[next], turn);
        overlap.tokens += old_uncached;
        if (turn == at_) overlap.first_share = static_cast<double>(old) / turns_[turn].tokens.size();
        ++next;
      }
    }
    return overlap;
  }

  // The tokens of a changed turn whose text it had before: all, and those that are not cached.
  std::pair<size_t, size_t> count_old(const Record& was, size_t turn) const {
    const std::vector<Range> parts = new_parts(vocabulary_.text_of(was.tokens), vocabulary_.text_of(tokens_of(turn)));
    std::pair<size_t, size_t> counts;
    auto part = parts.begin();
    for (size_t position = turns_[turn].tokens.begin, byte = 0; position < turns_[turn].tokens.end; ++position) {
      while (part != parts.end() && part->end <= byte) ++part;
      byte += vocabulary_.piece(prompt_.tokens[position]).size();
      if (part != parts.end() && part->begin < byte) continue;
      ++counts.first;
      counts.second += position >= cached_ ? 1 : 0;
    }
    return counts;
  }

  // Two conversations may share a system text, a boilerplate or a file that both have read, and be no versions of
  // each other.
  bool is_same_conversation(const Overlap& overlap) const {
    if (overlap.has_reply && overlap.turns * 2 + 1 >= overlap.reach) return true;
    if (old_[0] == turns_[at_].sampled) return true;
    const bool answered = std::ranges::any_of(std::span(turns_).first(at_), is_reply);
    return overlap.first_share >= kSimilarShare && (answered || overlap.turns > 0);
  }

  Kind classify() const {
    const PromptTurn& turn = turns_[at_];
    const Origin& was = old_[0]->origin;
    if (turn.origin.identity == was.identity) return turn.stripped ? Kind::dropped_reasoning : Kind::edited;
    if (old_[0] == turn.sampled || (turn.cut && was.role == Role::assistant)) {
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
    if (added == 0 && removed == 1 && was.role == Role::assistant) return Kind::dropped_reply;
    return removed > added ? Kind::removed : Kind::edited;
  }

  bool has_turn(const Hash& identity) const {
    return std::ranges::any_of(std::span(turns_).subspan(at_),
                               [&](const PromptTurn& turn) { return turn.origin.identity == identity; });
  }

  // The stabiliser knows a conversation by its first message after the system text, and keeps tools only as a list.
  std::optional<Stabilize> remedy(std::string_view before, std::string_view after, const Overlap& overlap) const {
    const auto is_system = [](const PromptTurn& turn) { return turn.origin.role == Role::system; };
    const size_t first = std::ranges::find_if_not(turns_, is_system) - turns_.begin();
    if (at_ >= first || first == turns_.size() || !overlap.has_reply || place_of(first, 0) != first - at_ ||
        (old_[0]->origin.tools_end == 0) != (turns_[at_].origin.tools_end == 0)) {
      return std::nullopt;
    }
    for (const Stabilize mode : {Stabilize::ids, Stabilize::all}) {
      if (can_stabilize(std::string(before), std::string(after), mode)) return mode;
    }
    return std::nullopt;
  }

  // The offset of what a turn says, past the line with its role and any markers.
  size_t first_words(std::string_view text) const {
    std::string_view rest = trim_left(text.substr(text.find('\n') + 1));
    while (const size_t marker = vocabulary_.marker_at(rest)) rest = trim_left(rest.substr(marker));
    return text.size() - rest.size();
  }

  // Without the marker that ends the turn.
  std::string_view unclosed(std::string_view text) const {
    text = trim_right(text);
    const size_t last = text.rfind('<');
    return last != std::string_view::npos && vocabulary_.marker(text.substr(last)) ? text.substr(0, last) : text;
  }

  const Prompt& prompt_;
  const std::vector<PromptTurn>& turns_;
  const size_t cached_;
  const engine::Vocabulary& vocabulary_;
  size_t at_ = 0;                                         // the first turn that differs
  Records old_;                                           // the earlier version from there
  std::unordered_map<Hash, std::vector<size_t>> places_;  // in old_, by identity
};

// The last turns of the conversations that the prompt may be a version of.
Records candidates(const Prompt& prompt, size_t seen, const Journal& journal) {
  const std::vector<PromptTurn>& turns = prompt.turns;
  Records found;
  const auto add = [&](const Hash& hash, size_t most) {
    const size_t before = found.size();
    for (auto& record : journal.related(hash, most)) {
      if (was_seen(record->unanswered, record->key, journal)) found.push_back(std::move(record));
    }
    return found.size() > before;
  };
  // What follows the last reply is new in a conversation that goes on, even if another one has it too.
  const size_t replied = turns.rend() - std::find_if(turns.rbegin(), turns.rend(), is_reply);
  size_t tried = 0;
  for (size_t i = replied > 0 ? replied : turns.size(); i > seen && tried < kSharedTurnsTried; --i) {
    tried += add(turns[i - 1].origin.identity, kRecordsTried) ? 1 : 0;
  }
  if (turns[seen].sampled) found.push_back(turns[seen].sampled);
  add(turns[seen].origin.parent, kSiblingsTried);
  return found;
}

}  // namespace

size_t seen_tokens(const Prompt& prompt, const Journal& journal) {
  const size_t count = seen_turns(prompt, journal);
  if (count == prompt.turns.size()) return count == 0 ? 0 : prompt.turns.back().tokens.end;
  return prompt.turns[count].tokens.begin + prompt.turns[count].as_sampled;
}

std::optional<Divergence> find_divergence(const Prompt& prompt, size_t cached, const Journal& journal,
                                          const engine::Vocabulary& vocabulary) {
  const size_t seen = seen_turns(prompt, journal);
  if (seen == prompt.turns.size()) return std::nullopt;
  std::optional<Divergence> best;
  for (auto& last : candidates(prompt, seen, journal)) {
    auto found = Comparison(prompt, cached, vocabulary).with(std::move(last), seen, journal);
    if (found && (!best || found->tokens > best->tokens)) best = std::move(found);
  }
  return best;
}

}  // namespace hearth::chat
