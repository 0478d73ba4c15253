#include "chat/prompt/seen.h"

namespace hearth::chat {
namespace {

bool has_reply_after(const Hash& key, const Journal& journal) {
  return !journal.exchanges(By::sampled_after, key).empty();
}

}  // namespace

bool was_seen(const RecordedTurn& turn, const Journal& journal) {
  return turn.exchange == nullptr || turn.exchange->answered || has_reply_after(turn->key, journal);
}

size_t seen_turns(const Prompt& prompt, const Journal& journal) {
  const std::vector<PromptTurn>& turns = prompt.turns;
  size_t count = std::ranges::find(turns, false, &PromptTurn::known) - turns.begin();
  while (count > 0 && !turns[count - 1].answered && !has_reply_after(turns[count - 1].key, journal)) --count;
  return count;
}

size_t seen_tokens(const Prompt& prompt, const Journal& journal) {
  const size_t count = seen_turns(prompt, journal);
  if (count == prompt.turns.size()) return count == 0 ? 0 : prompt.turns.back().tokens.end;
  return prompt.turns[count].tokens.begin + prompt.turns[count].as_sampled;
}

}  // namespace hearth::chat
