#include "explain/divergence.h"

#include "chat/prompt/seen.h"
#include "explain/comparison.h"

// The earlier version is found from one of its turns: one that follows the same history as the first turn that is
// new, or one that the prompt has too, after another history. Origins lead from there back to the start.
namespace hearth::explain {
namespace {

// A conversation's own earlier version is among the newest, and a common turn such as "yes" has thousands.
constexpr size_t kTurnsTried = 8;
constexpr size_t kSharedTurnsTried = 3;
// With a parent that many share, such as the very start, side requests come between the versions.
constexpr size_t kSiblingsTried = 16;
constexpr size_t kNewerVersionsLead = 32;  // in tokens

// Another person's text must never be quoted. A resumed conversation may have a new id, but it also has replies.
bool may_be_own(const chat::RecordedTurn& record, const chat::Prompt& prompt, bool has_reply) {
  const chat::Caller caller = record.caller();
  if (prompt.caller.is_other_person(caller)) return false;
  return has_reply || !prompt.caller.is_other_conversation(caller);
}

// The last turn of the conversation that goes through `record`, by its newest branch.
chat::RecordedTurn last_turn_after(chat::RecordedTurn record, const chat::Prompt& prompt,
                                   const chat::Journal& journal) {
  while (true) {
    const chat::RecordedTurns next = journal.related_turns(record->key, kTurnsTried);
    const auto own = std::ranges::find_if(next, [&](const auto& turn) {
      return turn.unfinished() == nullptr && turn->origin.depth == record->origin.depth + 1 &&
             may_be_own(turn, prompt, true) && was_seen(turn, journal);
    });
    if (own == next.end()) return record;
    record = *own;
  }
}

// The last turns of the conversations that the prompt may be a version of.
chat::RecordedTurns candidates(const chat::Prompt& prompt, size_t seen, const chat::Journal& journal) {
  const std::vector<chat::PromptTurn>& turns = prompt.turns;
  // What follows the last reply is new in a conversation that goes on, even if another one has it too.
  const auto is_reply = [](const chat::PromptTurn& turn) { return turn.origin.role == chat::Role::assistant; };
  const size_t replied = turns.rend() - std::find_if(turns.rbegin(), turns.rend(), is_reply);
  chat::RecordedTurns found;
  const auto add = [&](const Hash& hash, size_t most) {
    const size_t before = found.size();
    for (auto& record : journal.related_turns(hash, most)) {
      if (may_be_own(record, prompt, replied > 0) && was_seen(record, journal)) {
        found.push_back(std::move(record));
      }
    }
    return found.size() > before;
  };
  size_t tried = 0;
  for (size_t i = replied > 0 ? replied : turns.size(); i > seen && tried < kSharedTurnsTried; --i) {
    tried += add(turns[i - 1].origin.identity, kTurnsTried) ? 1 : 0;
  }
  if (turns[seen].sampled) found.push_back({turns[seen].sampled});
  add(turns[seen].origin.parent, kSiblingsTried);
  // Other conversations count too, since a compaction or a change of ids can begin a new one.
  std::ranges::stable_partition(found, [&](const chat::RecordedTurn& turn) {
    return turn.exchange == nullptr || turn.exchange->conversation == prompt.conversation;
  });
  return found;
}

}  // namespace

std::optional<Divergence> find_divergence(const chat::Prompt& prompt, size_t cached, const chat::Journal& journal,
                                          const engine::Vocabulary& vocabulary) {
  const size_t seen = seen_turns(prompt, journal);
  if (seen == prompt.turns.size()) return std::nullopt;
  std::optional<Divergence> best;
  chat::RecordedTurns compared;
  for (const auto& shared : candidates(prompt, seen, journal)) {
    // The turns up to the one that the two share tell whose conversation it is, and all its turns tell the cost.
    const Comparison start(prompt, cached, seen, shared, journal, vocabulary);
    if (!start.differs()) continue;
    chat::RecordedTurn last = last_turn_after(shared, prompt, journal);
    if (std::ranges::count(compared, last) > 0) continue;
    const Comparison whole(prompt, cached, seen, last, journal, vocabulary);
    const Comparison& used = whole.differs() ? whole : start;
    if (!start.is_same_conversation() && !used.is_summary()) continue;
    compared.push_back(std::move(last));
    // The conversation's own versions come first, the newest at their head, and a later one must fit clearly better.
    // One under other tools is a side request's.
    Divergence found = used.divergence();
    const auto rank = [](const Divergence& at, size_t lead) {
      return std::pair(!at.changes[0].in_tools, at.tokens + lead);
    };
    if (!best || rank(found, 0) > rank(*best, kNewerVersionsLead)) best = std::move(found);
  }
  return best;
}

}  // namespace hearth::explain
