#include "chat/prompt/spacing.h"

#include <algorithm>

namespace hearth::chat {

// By the time that a turn is in a prompt, the model is past its start. So marks go where the turns before it have just
// left snapshots: best at the end of a reply, whose snapshot is also the one that went to disk.
void add_spacing_marks(Prompt& prompt) {
  std::ranges::stable_sort(prompt.marks, {}, &Mark::position);
  const std::vector<Mark> own = prompt.marks;
  auto next_own = own.begin();
  size_t last = 0;
  const auto mark = [&](size_t position) {
    if (position > last) prompt.marks.push_back({last = position, Retention::turn});
  };
  // Marks the way to `end` through text that a prefill computes.
  const auto reach = [&](size_t end, bool sampled) {
    while (end > last + kMostTokensApart && !sampled) mark(cut_before(prompt.tokens, last + kMostTokensApart));
  };

  size_t after_reply = 0;
  bool after_long_reply = false;
  for (const PromptTurn& turn : prompt.turns) {
    const auto [begin, end] = turn.tokens;
    const bool is_reply = turn.origin.role == Role::assistant;
    for (; next_own != own.end() && next_own->position <= begin; ++next_own) last = std::max(last, next_own->position);
    if (after_long_reply) mark(begin);
    if (end > last + kMostTokensApart) mark(after_reply);
    if (end > last + kMostTokensApart) mark(begin);
    for (; next_own != own.end() && next_own->position < end; last = next_own++->position)
      reach(next_own->position, false);
    after_long_reply = is_reply && end > last + kMostTokensApart;
    // A long reply gets its snapshots as it is sampled.
    reach(end, is_reply && (turn.known || turn.as_sampled > 0));
    if (is_reply) after_reply = end;
  }
  if (prompt.turns.empty()) reach(prompt.history, false);
  std::ranges::stable_sort(prompt.marks, {}, &Mark::position);
}

}  // namespace hearth::chat
