#include "chat/prompt/assembler.h"

#include <utility>

#include "chat/diff/replies.h"
#include "chat/prompt/opening.h"
#include "chat/prompt/spacing.h"

namespace hearth::chat {
namespace {

// A client may go back to any of the last few replies that it had regenerated.
constexpr size_t kRepliesTried = 8;
// Many conversations have a reply such as "Done."
constexpr size_t kLikeRepliesTried = 256;
// A client that cuts a reply may cut a token, and no token is longer.
constexpr size_t kLongestToken = 24;
// The tokens that open a reply and an empty block of reasoning, in a vocabulary that spells them out.
constexpr size_t kEmptyReasoningTokens = 16;

bool ends_with(TokenSpan tokens, TokenSpan end) {
  return end.size() <= tokens.size() && std::ranges::equal(tokens.last(end.size()), end);
}

// What a request says about its reply, without its messages and tools.
Conversation settings_of(const Conversation& conversation) {
  return {.thinking = conversation.thinking,
          .effort = conversation.effort,
          .template_variables = conversation.template_variables};
}

// It follows the history, and so is journalled as the start of the reply's turn. A later request has it just where the
// model saw it, and a change of schema changes nothing before it.
Rendering with_schema_note(const Format& format, const Conversation& conversation, bool thinking) {
  Conversation note = settings_of(conversation);
  note.messages = {
      {Role::user, "Write your next answer as JSON that matches this schema:\n" + conversation.reply_schema}};
  note.thinking = thinking;
  note.reply_start = conversation.reply_start;
  return format.render_after(conversation.messages.empty() ? Role::user : conversation.messages.back().role,
                             std::move(note));
}

Opening opening_of(const Rendering& rendering) {
  return rendering.in_reasoning ? Opening::reasoning : Opening::content;
}

void mark_known(const RecordedTurn& recorded, PromptTurn& turn) {
  turn.known = true;
  turn.answered = recorded.exchange == nullptr || recorded.exchange->answered;
  turn.origin.identity = recorded->origin.identity;
}

// Gives the prompt's last turn its tokens.
void add_recorded(const RecordedTurn& recorded, Prompt& prompt) {
  mark_known(recorded, prompt.turns.back());
  append(prompt.tokens, recorded->tokens);
}

}  // namespace

Hash first_key(const engine::Vocabulary& vocabulary, std::string_view format, Group group) {
  return group.identity_for(Hasher().add(vocabulary.fingerprint()).add(format).digest());
}

Hash identity_of(const engine::Vocabulary& vocabulary, const Hash& meaning) {
  return extend_key(vocabulary.fingerprint(), meaning);
}

Prepared Assembler::replay(Stabilized stable, ReasoningHistory reasoning) const {
  return assemble(std::move(stable), reasoning, true);
}

Prepared Assembler::plain(Stabilized stable) const {
  return assemble(std::move(stable), ReasoningHistory::as_template, false);
}

Prepared Assembler::assemble(Stabilized stable, ReasoningHistory reasoning, bool replay) const {
  const Conversation& shown = stable.conversation ? *stable.conversation : conversation_;
  Rendering rendering = replay ? format_.outline(shown, reasoning) : format_.render(shown, reasoning);
  std::optional<Rendering> in_full;  // needed only for a reply that the model did not write
  Prepared out{.prompt = {.opening = opening_of(rendering),
                          .thinking = rendering.thinking,
                          .stabilized = std::move(stable.done),
                          .may_show_withdrawn_tools = stable.may_show_withdrawn_tools},
               .exchange = {.history = history_.keys.back(),
                            .reasoning = history_.reasoning.back(),
                            .as_sent = !stable.conversation,
                            .briefing = std::move(stable.briefing),
                            .preambles = std::move(stable.preambles)}};
  Prompt& prompt = out.prompt;
  // A rendering without replay has keys of its own, since a stored turn may hold a restored reply.
  Hash& key = out.exchange.key = first_key(vocabulary_, replay ? format_.name() : "", conversation_.person.group);
  if (const auto bos = vocabulary_.bos()) prompt.tokens.push_back(*bos);

  bool in_preamble = true;
  Role previous = Role::system;
  size_t turn_start = 0;  // a late system message belongs to the user message after it
  prompt.turns.reserve(rendering.turns.size());
  for (const Turn& turn : rendering.turns) {
    if (prompt.tokens.size() > engine::kMostTokens) break;
    const auto depth = static_cast<uint32_t>(prompt.turns.size());
    const size_t start = prompt.tokens.size();
    if (in_preamble || previous != Role::system) turn_start = start;
    const size_t notes_before = std::ranges::lower_bound(stable.notes, turn.message) - stable.notes.begin();
    const bool is_reply = turn.role == Role::assistant;
    PromptTurn& added = prompt.turns.emplace_back(
        PromptTurn{.message = turn.message - notes_before,
                   .origin = {key, {}, depth, static_cast<uint32_t>(turn.tools_end), turn.role},
                   .stripped = is_reply && !turn.replayable});
    if (replay && is_reply && turn.replayable) {
      const auto markup = [&]() -> const Markup& {
        if (!turn.markup.text().empty()) return turn.markup;
        if (!in_full) in_full = format_.render(shown, reasoning);
        return in_full->turns[depth].markup;
      };
      add_reply(markup, out);
    } else {
      add_text(turn, replay && restore_ && !is_reply && previous != Role::assistant, out);
    }
    added.key = key;
    added.tokens = {start, prompt.tokens.size()};
    prompt.lent += lent_reasoning(prompt);
    in_preamble = in_preamble && turn.role == Role::system;
    if (turn.tools_end > 0) {
      const TokenSpan tokens = TokenSpan(prompt.tokens).subspan(start);
      prompt.marks.push_back({start + tokens_within(tokens, turn.tools_end, vocabulary_), Retention::shared});
    }
    if (in_preamble) prompt.marks.push_back({prompt.tokens.size(), Retention::shared});
    if (turn.role == Role::user) prompt.marks.push_back({turn_start, Retention::turn});
    previous = turn.role;
  }
  prompt.history = prompt.tokens.size();
  add_spacing_marks(prompt);
  if (!conversation_.reply_schema.empty() && rendering.failure.empty()) {
    prompt.marks.push_back({prompt.history, Retention::turn});
    rendering = with_schema_note(format_, shown, prompt.thinking);
    if (!rendering.turns.empty()) append(prompt.tokens, rendering.turns.back().markup.encode(vocabulary_));
    prompt.opening = opening_of(rendering);
  }
  prompt.failure = std::move(rendering.failure);
  const size_t before_reply = prompt.tokens.size();
  append(prompt.tokens, rendering.generation_prompt.untrusted(shown.reply_start).encode(vocabulary_));
  if (!shown.reply_start.empty()) prompt.opening = Opening::raw;
  // A repeat must still compute one token, for its logits.
  if (!prompt.tokens.empty()) {
    const size_t last = prompt.tokens.size() - 1;
    prompt.marks.push_back({shown.reply_start.empty() ? std::min(before_reply, last) : last, Retention::tip});
  }
  return out;
}

// This and the next add the tokens of the prompt's last turn, and move the exchange's key past the turn.
void Assembler::add_reply(const std::function<const Markup&()>& markup, Prepared& out) const {
  Prompt& prompt = out.prompt;
  PromptTurn& turn = prompt.turns.back();
  const Hash meaning = history_.reply_at(turn.message).meaning;
  const Hash reasoning = history_.reply_at(turn.message).reasoning;
  const auto may_be_it = [&](const RecordedTurn& stored) {
    return reasoning == Hash() || reasoning == stored->reasoning;
  };
  prompt.continues = true;
  out.exchange.key = extend_key(turn.origin.parent, meaning);
  const RecordedTurns turns = journal_.use_turns(out.exchange.key, [&](const RecordedTurn& stored) {
    return (stored->shared || owns(stored)) && may_be_it(stored);
  });
  if (!turns.empty()) return add_recorded(turns[0], prompt);

  Replies replies = sampled_after(turn.origin.parent);
  for (const RecordedTurn& stored : replies.empty() ? under_other_keys(meaning, prompt) : RecordedTurns()) {
    if (const Written* unfinished = stored.unfinished()) {
      replies.emplace_back(stored.turn, unfinished);
    } else if (may_be_it(stored) && has_own_markup(*stored.turn, prompt)) {
      return add_new(stored->tokens, stored->reasoning, meaning, false, out);
    }
  }
  const Written* best = nullptr;
  Agreement longest;
  for (const auto& written : std::span(replies).first(std::min(replies.size(), kRepliesTried))) {
    Agreement agreed = agreement(reread(*written, prompt), conversation_.messages[turn.message]);
    if (agreed.tokens <= longest.tokens) continue;
    longest = std::move(agreed);
    best = written.get();
  }
  if (best == nullptr) return add_new(markup().encode(vocabulary_), reasoning, meaning, false, out);

  Tokens tokens = splice(*best, prompt, longest.tokens, longest.rest, longest.stage);
  Tokens whole = splice(*best, prompt, best->sampled().size(), {}, Stage::content);
  turn.as_sampled = common_prefix(tokens, whole);
  if (longest.tokens < best->sampled().size()) {
    const Message& rest = longest.rest;
    turn.cut = rest.calls.empty() && rest.content.size() + rest.reasoning.value_or("").size() <= kLongestToken;
    turn.sampled = std::make_shared<const StoredTurn>(StoredTurn{.tokens = std::move(whole), .origin = turn.origin});
  }
  add_new(std::move(tokens), reasoning, meaning, false, out);
}

void Assembler::add_text(const Turn& turn, bool may_restore, Prepared& out) const {
  Prompt& prompt = out.prompt;
  const Hash meaning = turn.markup.hash(images_);
  const Hash before = prompt.turns.back().origin.parent;
  out.exchange.key = extend_key(before, meaning);
  // A text has the same tokens in every conversation, and so is shared, unless a reply was put back before it.
  const RecordedTurns turns =
      journal_.use_turns(out.exchange.key, [&](const RecordedTurn& stored) { return stored->shared || owns(stored); });
  const auto own = std::ranges::find_if(turns, [](const RecordedTurn& stored) { return !stored->shared; });
  if (own != turns.end()) return add_recorded(*own, prompt);

  Tokens tokens;
  const Replies replies = may_restore ? sampled_after(before) : Replies();
  if (!replies.empty() && replies[0]->interrupted && !replies[0]->turn.shared) {
    // A call that the client dropped was never run, so the reply is put back only as far as its first.
    const Reply dropped = reread(*replies[0], prompt);
    const Message& said = dropped.message();
    const Agreement agreed = agreement(dropped, {Role::assistant, said.content, said.reasoning});
    if (agreed.tokens > 0) tokens = splice(*replies[0], prompt, agreed.tokens, agreed.rest, agreed.stage);
    prompt.continues = true;
  }
  const bool restored = !tokens.empty();
  if (!restored && !turns.empty()) return add_recorded(turns[0], prompt);
  append(tokens, turn.markup.encode(vocabulary_, images_));
  const bool is_reply = turn.role == Role::assistant;
  add_new(std::move(tokens), {}, is_reply ? history_.reply_at(prompt.turns.back().message).meaning : meaning, !restored,
          out);
}

// Gives the prompt's last turn tokens that its conversation does not have in the journal.
void Assembler::add_new(Tokens tokens, const Hash& reasoning, const Hash& meaning, bool shared, Prepared& out) const {
  PromptTurn& turn = out.prompt.turns.back();
  // The model may have seen the same tokens in another conversation.
  for (const RecordedTurn& stored : shared ? RecordedTurns() : journal_.turns(out.exchange.key)) {
    if (stored->tokens == tokens && !turn.answered) mark_known(stored, turn);
  }
  turn.origin.identity = identity_of(vocabulary_, meaning);
  append(out.prompt.tokens, tokens);
  out.exchange.turns.push_back({out.exchange.key, reasoning, std::move(tokens), turn.origin, shared});
}

// Newest first.
Assembler::Replies Assembler::sampled_after(const Hash& key) const {
  Replies replies;
  for (const ExchangePtr& exchange : journal_.exchanges(By::sampled_after, key)) {
    const auto& reply = exchange->reply;
    if (reply && (reply->turn.shared || lineage_.owns(exchange.get(), true))) replies.emplace_back(exchange, &*reply);
  }
  return replies;
}

// A turn's key depends on the format's name and on how it cuts the prompt. So after a change of template, these are the
// conversation's turns with this reply that follow the very tokens that the prompt has so far.
RecordedTurns Assembler::under_other_keys(const Hash& meaning, const Prompt& prompt) const {
  const auto follows_prompt = [&](RecordedTurn stored) {
    TokenSpan rest = TokenSpan(prompt.tokens).subspan(vocabulary_.bos() ? 1 : 0);
    for (uint32_t depth = stored->origin.depth; depth > 0; --depth) {
      const RecordedTurns turns = journal_.turns(stored->origin.parent);
      const auto before = std::ranges::find_if(turns, [&](const auto& turn) { return ends_with(rest, turn->tokens); });
      if (before == turns.end()) return false;
      stored = *before;
      rest = rest.first(rest.size() - stored->tokens.size());
    }
    return rest.empty();
  };
  if (lineage_.ancestors.empty()) return {};
  RecordedTurns found = journal_.related_turns(identity_of(vocabulary_, meaning), kLikeRepliesTried);
  std::erase_if(found,
                [&](const RecordedTurn& stored) { return stored->shared || !owns(stored) || !follows_prompt(stored); });
  return found;
}

// Whether this format would open and close a reply's turn as the stored one does.
bool Assembler::has_own_markup(const StoredTurn& turn, const Prompt& prompt) const {
  const auto opens = [&](bool thinking) {
    const Tokens opening = as_sampled(thinking, prompt).generation_prompt.encode(vocabulary_);
    return common_prefix(opening, turn.tokens) == opening.size();
  };
  const Stage stage =
      conversation_.messages[prompt.turns.back().message].calls.empty() ? Stage::content : Stage::after_call;
  return ends_with(turn.tokens, format_.finish_reply({}, stage).encode(vocabulary_)) && (opens(true) || opens(false));
}

// Has the generation prompt under which a reply was sampled in the place of the prompt's last turn.
Rendering Assembler::as_sampled(bool thinking, const Prompt& prompt) const {
  const Role before = prompt.turns.size() > 1 ? prompt.turns[prompt.turns.size() - 2].origin.role : Role::user;
  Conversation settings = settings_of(conversation_);
  settings.thinking = thinking;
  return format_.render_after(before, std::move(settings));
}

Reply Assembler::reread(const Written& written, const Prompt& prompt) const {
  Reply reply(vocabulary_, format_, opening_of(as_sampled(written.thinking, prompt)), conversation_.tools, {});
  for (const Token token : written.sampled()) reply.add(token);
  reply.finish(false);
  return reply;
}

// A whole turn: the first `kept` tokens of a reply as they were sampled, and then the rest as text.
Tokens Assembler::splice(const Written& written, const Prompt& prompt, size_t kept, const Message& rest,
                         Stage stage) const {
  Tokens tokens = as_sampled(written.thinking, prompt).generation_prompt.encode(vocabulary_);
  append(tokens, written.sampled().first(kept));
  append(tokens, format_.finish_reply(rest, stage).encode(vocabulary_));
  return tokens;
}

// The tokens of reasoning in the prompt's last turn, if the client did not send them.
size_t Assembler::lent_reasoning(const Prompt& prompt) const {
  const PromptTurn& turn = prompt.turns.back();
  const std::string_view end_think = format_.reply_syntax().end_think;
  const auto end_marker = vocabulary_.marker(end_think);
  if (!end_marker) return 0;
  if (turn.origin.role == Role::assistant) {
    const bool in_content = conversation_.messages[turn.message].content.find(end_think) != std::string::npos;
    if (in_content || history_.reply_at(turn.message).reasoning != Hash()) return 0;
  }
  const TokenSpan tokens = TokenSpan(prompt.tokens).subspan(turn.tokens.begin);
  const size_t length = std::ranges::find(tokens, *end_marker) - tokens.begin();
  return length > kEmptyReasoningTokens && length + 1 < tokens.size() ? length : 0;
}

}  // namespace hearth::chat
