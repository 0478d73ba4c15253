#include "chat/prompt/assembler.h"

#include <utility>

#include "chat/prompt/replay.h"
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

// How many of the tokens lie within the first `bytes` of their text.
size_t tokens_within(TokenSpan tokens, size_t bytes, const engine::Vocabulary& vocabulary) {
  size_t count = 0;
  for (size_t seen = 0; count < tokens.size(); ++count) {
    seen += vocabulary.piece(tokens[count]).size();
    if (seen > bytes) break;
  }
  return count;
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

void mark_known(const Record& record, PromptTurn& turn) {
  turn.known = true;
  turn.unanswered = record.unanswered;
  turn.origin.identity = record.origin.identity;
}

// Gives the prompt's last turn its tokens.
void add_recorded(const Record& record, Prompt& prompt) {
  mark_known(record, prompt.turns.back());
  append(prompt.tokens, record.tokens);
}

// Records without an owner may be from several conversations, and so count only if they have the same reasoning.
bool in_doubt(const Records& turns) {
  return !turns.empty() && turns[0]->owner == Hash() &&
         std::ranges::any_of(turns, [&](const auto& other) { return other->link != turns[0]->link; });
}

}  // namespace

Hash extend_key(const Hash& key, const Hash& meaning) { return Hasher().add(key).add(meaning).digest(); }

Hash first_key(const engine::Vocabulary& vocabulary, std::string_view format, Group group) {
  return group.identity_for(Hasher().add(vocabulary.fingerprint()).add(format).digest());
}

Hash identity_of(const engine::Vocabulary& vocabulary, const Hash& meaning) {
  return extend_key(vocabulary.fingerprint(), meaning);
}

Prepared Assembler::replay(Stabilized stable, const Ancestry& ancestry, ReasoningHistory reasoning) const {
  return assemble(std::move(stable), ancestry, reasoning, true);
}

Prepared Assembler::plain(Stabilized stable, const Ancestry& ancestry) const {
  return assemble(std::move(stable), ancestry, ReasoningHistory::as_template, false);
}

Prepared Assembler::assemble(Stabilized stable, const Ancestry& ancestry, ReasoningHistory reasoning,
                             bool replay) const {
  const Conversation& shown = stable.conversation ? *stable.conversation : conversation_;
  Rendering rendering = replay ? format_.outline(shown, reasoning) : format_.render(shown, reasoning);
  std::optional<Rendering> in_full;  // needed only for a reply that the model did not write
  Prepared out{.prompt = {.opening = opening_of(rendering),
                          .thinking = rendering.thinking,
                          .stabilized = std::move(stable.done),
                          .may_show_withdrawn_tools = stable.may_show_withdrawn_tools,
                          .caller = conversation_.caller}};
  Prompt& prompt = out.prompt;
  out.update.request = {.id = random_hash(),
                        .history = history_.keys.back(),
                        .reasoning = history_.reasoning.back(),
                        .caller = conversation_.caller,
                        .parent = ancestry.parent,
                        .has_parents_reply = ancestry.has_parents_reply,
                        .as_sent = ancestry.as_sent && !stable.conversation,
                        .uses_unowned = ancestry.uses_unowned,
                        .preamble = stable.preamble,
                        .note = std::move(stable.note),
                        .told = stable.told,
                        .message_note = std::move(stable.message_note)};
  prompt.person = conversation_.person.id();
  prompt.conversation = out.update.request.conversation =
      ancestry.conversation != Hash() ? ancestry.conversation : out.update.request.id;
  if (stable.record) out.update.unrecorded.push_back(std::move(*stable.record));
  // A rendering without replay has keys of its own, since a turn's record may hold a restored reply.
  prompt.key = first_key(vocabulary_, replay ? format_.name() : "", conversation_.person.group);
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
                   .origin = {prompt.key, {}, depth, static_cast<uint32_t>(turn.tools_end), turn.role},
                   .stripped = is_reply && !turn.replayable});
    if (replay && is_reply && turn.replayable) {
      const auto markup = [&]() -> const Markup& {
        if (!turn.markup.text().empty()) return turn.markup;
        if (!in_full) in_full = format_.render(shown, reasoning);
        return in_full->turns[depth].markup;
      };
      add_reply(markup, ancestry, out);
    } else {
      add_text(turn, replay && restore_ && !is_reply && previous != Role::assistant, ancestry, out);
    }
    added.key = prompt.key;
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

// This and the next add the tokens of the prompt's last turn, and move its key past the turn.
void Assembler::add_reply(const std::function<const Markup&()>& markup, const Ancestry& ancestry, Prepared& out) const {
  Prompt& prompt = out.prompt;
  PromptTurn& turn = prompt.turns.back();
  const Hash meaning = history_.replies[turn.message].meaning;
  const Hash reasoning = history_.replies[turn.message].reasoning;
  prompt.continues = std::exchange(prompt.key, extend_key(prompt.key, meaning));
  const Records turns = journal_.find(Record::Kind::turn, prompt.key, [&](const Record& record) {
    return ancestry.owns(record) && (reasoning == Hash() || reasoning == record.link);
  });
  if (in_doubt(turns)) return add_new(markup().encode(vocabulary_), reasoning, meaning, true, out);
  if (!turns.empty()) {
    if (turns[0]->owner == Hash() && !sampled_after(prompt.continues, ancestry).empty()) {
      prompt.unowned_reach = turn.message + 1;
    }
    return add_recorded(*turns[0], prompt);
  }

  Records replies = sampled_after(prompt.continues, ancestry);
  for (auto& record : replies.empty() ? under_other_keys(meaning, ancestry, prompt) : Records()) {
    if (record->kind == Record::Kind::sampled) {
      replies.push_back(std::move(record));
    } else if ((reasoning == Hash() || reasoning == record->link) && has_own_markup(*record, prompt)) {
      return add_new(record->tokens, record->link, meaning, true, out);
    }
  }
  const Record* best = nullptr;
  Agreement longest;
  for (const auto& record : std::span(replies).first(std::min(replies.size(), kRepliesTried))) {
    Agreement agreed = agreement(reread(*record, prompt), conversation_.messages[turn.message]);
    if (agreed.tokens <= longest.tokens) continue;
    longest = std::move(agreed);
    best = record.get();
  }
  if (best == nullptr) return add_new(markup().encode(vocabulary_), reasoning, meaning, true, out);

  Tokens tokens = splice(*best, prompt, longest.tokens, longest.rest, longest.stage);
  Tokens whole = splice(*best, prompt, best->tokens.size(), {}, Stage::content);
  turn.as_sampled = common_prefix(tokens, whole);
  const Message& rest = longest.rest;
  const bool is_start = rest.calls.empty() && rest.content.size() + rest.reasoning.value_or("").size() <= kLongestToken;
  if (longest.tokens < best->tokens.size()) {
    turn.cut = is_start;
    turn.sampled = std::make_shared<const Record>(Record{.tokens = std::move(whole), .origin = turn.origin});
  }
  if (best->owner == Hash() && rest.calls.empty() && rest.content.empty()) prompt.unowned_reach = turn.message + 1;
  add_new(std::move(tokens), reasoning, meaning, true, out);
}

void Assembler::add_text(const Turn& turn, bool may_restore, const Ancestry& ancestry, Prepared& out) const {
  Prompt& prompt = out.prompt;
  const Hash meaning = turn.markup.hash(images_);
  const Hash before = std::exchange(prompt.key, extend_key(prompt.key, meaning));
  // A text has the same tokens in every conversation, and so no owner, unless a reply was put back before it.
  const Records turns = journal_.find(Record::Kind::turn, prompt.key, [&](const Record& record) {
    return record.owner == Hash() || ancestry.owns(record);
  });
  if (const auto own = std::ranges::find_if(turns, [](const auto& record) { return record->owner != Hash(); });
      own != turns.end()) {
    return add_recorded(**own, prompt);
  }

  Tokens tokens;
  const Records replies = may_restore ? sampled_after(before, ancestry) : Records();
  if (!replies.empty() && replies[0]->interrupted && (turns.empty() || replies[0]->owner != Hash())) {
    // A call that the client dropped was never run, so the reply is put back only as far as its first.
    const Reply dropped = reread(*replies[0], prompt);
    const Message& said = dropped.message();
    const Agreement agreed = agreement(dropped, {Role::assistant, said.content, said.reasoning});
    if (agreed.tokens > 0) tokens = splice(*replies[0], prompt, agreed.tokens, agreed.rest, agreed.stage);
    prompt.continues = before;
  }
  const bool restored = !tokens.empty();
  if (!restored && !turns.empty()) return add_recorded(*turns[0], prompt);
  append(tokens, turn.markup.encode(vocabulary_, images_));
  const bool is_reply = turn.role == Role::assistant;
  add_new(std::move(tokens), {}, is_reply ? history_.replies[prompt.turns.back().message].meaning : meaning, restored,
          out);
}

// Gives the prompt's last turn tokens that its conversation has no record of.
void Assembler::add_new(Tokens tokens, const Hash& link, const Hash& meaning, bool owned, Prepared& out) const {
  Prompt& prompt = out.prompt;
  PromptTurn& turn = prompt.turns.back();
  // The model may have seen the same tokens in another conversation.
  for (const auto& record : owned ? journal_.peek_all(Record::Kind::turn, prompt.key) : Records()) {
    if (record->tokens == tokens && (!turn.known || turn.unanswered)) mark_known(*record, turn);
  }
  turn.origin.identity = identity_of(vocabulary_, meaning);
  append(prompt.tokens, tokens);
  out.update.unrecorded.push_back({.key = prompt.key,
                                   .link = link,
                                   .tokens = std::move(tokens),
                                   .origin = turn.origin,
                                   .owner = owned ? out.update.request.id : Hash()});
}

Records Assembler::sampled_after(const Hash& key, const Ancestry& ancestry) const {
  return journal_.find(Record::Kind::sampled, key, [&](const Record& record) { return ancestry.owns(record); });
}

// A turn's key depends on the format's name and on how it cuts the prompt. So after a change of template, these are the
// conversation's records of this reply that follow the very tokens that the prompt has so far.
Records Assembler::under_other_keys(const Hash& meaning, const Ancestry& ancestry, const Prompt& prompt) const {
  const auto follows_prompt = [&](std::shared_ptr<const Record> record) {
    TokenSpan rest = TokenSpan(prompt.tokens).subspan(vocabulary_.bos() ? 1 : 0);
    for (uint32_t depth = record->origin.depth; depth > 0; --depth) {
      const Records turns = journal_.peek_all(Record::Kind::turn, record->origin.parent);
      const auto before = std::ranges::find_if(turns, [&](const auto& turn) { return ends_with(rest, turn->tokens); });
      if (before == turns.end()) return false;
      record = *before;
      rest = rest.first(rest.size() - record->tokens.size());
    }
    return rest.empty();
  };
  Records found =
      ancestry.owners.empty() ? Records() : journal_.related(identity_of(vocabulary_, meaning), kLikeRepliesTried);
  std::erase_if(
      found, [&](const auto& record) { return !ancestry.owners.contains(record->owner) || !follows_prompt(record); });
  return found;
}

// Whether this format would open and close a reply's turn as the record does.
bool Assembler::has_own_markup(const Record& turn, const Prompt& prompt) const {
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

Reply Assembler::reread(const Record& sampled, const Prompt& prompt) const {
  Reply reply(vocabulary_, format_, opening_of(as_sampled(sampled.thinking, prompt)), conversation_.tools, {});
  for (const Token token : sampled.tokens) reply.add(token);
  reply.finish(false);
  return reply;
}

// A whole turn: the first `kept` tokens of a reply as they were sampled, and then the rest as text.
Tokens Assembler::splice(const Record& sampled, const Prompt& prompt, size_t kept, const Message& rest,
                         Stage stage) const {
  Tokens tokens = as_sampled(sampled.thinking, prompt).generation_prompt.encode(vocabulary_);
  append(tokens, TokenSpan(sampled.tokens).first(kept));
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
    if (in_content || history_.replies[turn.message].reasoning != Hash()) return 0;
  }
  const TokenSpan tokens = TokenSpan(prompt.tokens).subspan(turn.tokens.begin);
  const size_t length = std::ranges::find(tokens, *end_marker) - tokens.begin();
  return length > kEmptyReasoningTokens && length + 1 < tokens.size() ? length : 0;
}

}  // namespace hearth::chat
