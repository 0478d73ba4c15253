#include "chat/prompt/prompter.h"

#include <utility>

#include "chat/prompt/replay.h"

namespace hearth::chat {
namespace {

// A client may go back to any of the last few replies that it had regenerated.
constexpr size_t kRepliesTried = 8;
// A client that cuts a reply may cut a token, and no token is longer.
constexpr size_t kLongestToken = 24;

Hash extend(const Hash& key, const Hash& meaning) { return Hasher().add(key).add(meaning).digest(); }

// How many of the tokens lie within the first `bytes` of their text.
size_t tokens_within(TokenSpan tokens, size_t bytes, const engine::Vocabulary& vocabulary) {
  size_t count = 0;
  for (size_t seen = 0; count < tokens.size(); ++count) {
    seen += vocabulary.piece(tokens[count]).size();
    if (seen > bytes) break;
  }
  return count;
}

// This and the next give the prompt's last turn its tokens.
void replay(const Record& record, Prompt& prompt) {
  PromptTurn& turn = prompt.turns.back();
  turn.known = true;
  turn.unanswered = record.unanswered;
  turn.origin.identity = record.origin.identity;
  append(prompt.tokens, record.tokens);
}

void add_new(Tokens tokens, const Hash& link, const Hash& identity, Prompt& prompt) {
  Origin& origin = prompt.turns.back().origin;
  origin.identity = identity;
  append(prompt.tokens, tokens);
  prompt.unrecorded.push_back({.key = prompt.key, .link = link, .tokens = std::move(tokens), .origin = origin});
}

}  // namespace

Prompt Prompter::build(const Conversation& conversation, size_t most_tokens) const {
  Stabilized stable = stabilize(conversation, policy_.stabilize, journal_);
  const Conversation& shown = stable.conversation ? *stable.conversation : conversation;
  const ReasoningHistory history = conversation.reasoning_history.value_or(policy_.reasoning_history);
  Prompt prompt = assemble(shown, conversation.tools, history, true);
  if (prompt.tokens.size() > engine::kMostTokens) return prompt;
  if (prompt.tokens.size() > most_tokens && std::ranges::count(shown.messages, Role::assistant, &Message::role) > 0) {
    prompt = assemble(shown, conversation.tools, ReasoningHistory::as_template, true);
    if (prompt.tokens.size() > most_tokens) {
      stable = {};
      prompt = assemble(conversation, {}, ReasoningHistory::as_template, false);
    }
    prompt.overflowed = true;
  }
  for (PromptTurn& turn : prompt.turns) {
    turn.message -= std::ranges::lower_bound(stable.notes, turn.message) - stable.notes.begin();
  }
  prompt.stabilize = policy_.stabilize;
  prompt.stabilized_lines = stable.lines;
  std::ranges::move(stable.records, std::back_inserter(prompt.unrecorded));
  return prompt;
}

Prompt Prompter::raw(Tokens tokens) {
  Prompt prompt{.tokens = std::move(tokens), .opening = Opening::raw};
  prompt.history = prompt.tokens.size();
  if (!prompt.tokens.empty()) prompt.marks.push_back({prompt.history - 1, cache::Role::tip});
  return prompt;
}

std::optional<Prompt> Prompter::rewritten_after(const Conversation& conversation, const Message& reply,
                                                size_t most_tokens) const {
  const ReasoningHistory history = conversation.reasoning_history.value_or(policy_.reasoning_history);
  if (history == ReasoningHistory::keep || !format_.structured() || !reply.calls.empty()) return std::nullopt;
  Conversation next = conversation;
  next.messages.push_back(reply);
  next.messages.push_back({Role::user});
  Prompt prompt = build(next, most_tokens);
  if (prompt.tokens.size() > std::min(most_tokens, engine::kMostTokens)) return std::nullopt;
  prompt.marks.pop_back();
  prompt.history = prompt.marks.back().position;
  prompt.tokens.resize(prompt.history + 1);
  // Nothing of it is journalled.
  prompt.opening = Opening::raw;
  prompt.unrecorded.clear();
  prompt.turns.clear();
  return prompt;
}

Prompt Prompter::assemble(const Conversation& shown, std::span<const Tool> tools, ReasoningHistory history,
                          bool replay) const {
  Rendering rendering = replay ? format_.outline(shown, history) : format_.render(shown, history);
  std::optional<Rendering> in_full;  // needed only for a reply that the model did not write
  Prompt prompt{.opening = rendering.thinking ? Opening::reasoning : Opening::content};
  // A rendering without replay has keys of its own, since a turn's record may hold a restored reply.
  prompt.key = Hasher().add(vocabulary_.fingerprint()).add(replay ? format_.name() : "").digest();
  if (const auto opener = vocabulary_.opener()) prompt.tokens.push_back(*opener);

  bool in_preamble = true;
  Role previous = Role::system;
  size_t turn_start = 0;  // a late system message belongs to the user message after it
  prompt.turns.reserve(rendering.turns.size());
  for (const Turn& turn : rendering.turns) {
    if (prompt.tokens.size() > engine::kMostTokens) break;
    const auto depth = static_cast<uint32_t>(prompt.turns.size());
    const size_t start = prompt.tokens.size();
    if (in_preamble || previous != Role::system) turn_start = start;
    const bool may_restore = replay && policy_.restore_interrupted && previous != Role::assistant;
    const Message* reply = turn.role == Role::assistant ? &shown.messages[turn.message] : nullptr;
    PromptTurn& added = prompt.turns.emplace_back(
        PromptTurn{.message = turn.message,
                   .origin = {prompt.key, {}, depth, static_cast<uint32_t>(turn.tools_end), turn.role},
                   .stripped = reply != nullptr && !turn.replayable});
    if (replay && reply != nullptr && turn.replayable) {
      const auto markup = [&]() -> const Markup& {
        if (!turn.markup.text().empty()) return turn.markup;
        if (!in_full) in_full = format_.render(shown, history);
        return in_full->turns[depth].markup;
      };
      add_reply(*reply, markup, tools, prompt);
    } else {
      add_text(turn, reply, may_restore, tools, prompt);
    }
    added.key = prompt.key;
    added.tokens = {start, prompt.tokens.size()};
    in_preamble = in_preamble && turn.role == Role::system;
    if (turn.tools_end > 0) {
      const TokenSpan tokens = TokenSpan(prompt.tokens).subspan(start);
      prompt.marks.push_back({start + tokens_within(tokens, turn.tools_end, vocabulary_), cache::Role::shared});
    }
    if (in_preamble) prompt.marks.push_back({prompt.tokens.size(), cache::Role::shared});
    if (turn.role == Role::user) prompt.marks.push_back({turn_start, cache::Role::turn});
    previous = turn.role;
  }
  prompt.history = prompt.tokens.size();
  append(prompt.tokens, rendering.generation_prompt.untrusted(shown.reply_start).encode(vocabulary_));
  if (!shown.reply_start.empty()) prompt.opening = Opening::raw;
  // A repeat must still compute one token, for its logits.
  if (!prompt.tokens.empty()) {
    const size_t last = prompt.tokens.size() - 1;
    prompt.marks.push_back({shown.reply_start.empty() ? std::min(prompt.history, last) : last, cache::Role::tip});
  }
  return prompt;
}

// This and the next add the tokens of the prompt's last turn, and move its key past the turn.
void Prompter::add_reply(const Message& reply, const std::function<const Markup&()>& markup,
                         std::span<const Tool> tools, Prompt& prompt) const {
  const Hash meaning = meaning_of(reply);
  prompt.continues = std::exchange(prompt.key, extend(prompt.key, meaning));
  const Hash reasoning = reasoning_of(reply);
  for (const auto& record : journal_.find(Record::Kind::turn, prompt.key)) {
    if (reasoning == Hash() || reasoning == record->link) return replay(*record, prompt);
  }

  const Record* best = nullptr;
  Agreement longest;
  const auto records = journal_.find(Record::Kind::sampled, prompt.continues);
  for (const auto& record : std::span(records).first(std::min(records.size(), kRepliesTried))) {
    Agreement agreed = agreement(reread(*record, tools), reply);
    if (agreed.tokens <= longest.tokens) continue;
    longest = std::move(agreed);
    best = record.get();
  }
  if (best == nullptr) return add_new(markup().encode(vocabulary_), reasoning, identity_of(meaning), prompt);

  PromptTurn& turn = prompt.turns.back();
  Tokens tokens = splice(*best, longest.tokens, longest.rest, longest.stage);
  Tokens whole = splice(*best, best->tokens.size(), {}, Stage::content);
  turn.as_sampled = common_prefix(tokens, whole);
  if (longest.tokens < best->tokens.size()) {
    const Message& rest = longest.rest;
    turn.cut = rest.calls.empty() && rest.content.size() + rest.reasoning.value_or("").size() <= kLongestToken;
    turn.sampled = std::make_shared<const Record>(Record{.tokens = std::move(whole), .origin = turn.origin});
  }
  add_new(std::move(tokens), reasoning, identity_of(meaning), prompt);
}

// `reply` is the turn's message if it is the assistant's.
void Prompter::add_text(const Turn& turn, const Message* reply, bool may_restore, std::span<const Tool> tools,
                        Prompt& prompt) const {
  const Hash meaning = turn.markup.hash();
  const Hash before = std::exchange(prompt.key, extend(prompt.key, meaning));
  if (const auto records = journal_.find(Record::Kind::turn, prompt.key); !records.empty()) {
    return replay(*records[0], prompt);
  }

  Tokens tokens;
  const auto replies = journal_.find(Record::Kind::sampled, before);
  if (may_restore && turn.role != Role::assistant && !replies.empty() && replies[0]->interrupted) {
    // A call that the client dropped was never run, so the reply is put back only as far as its first.
    const Reply dropped = reread(*replies[0], tools);
    const Message& said = dropped.message();
    const Agreement agreed = agreement(dropped, {Role::assistant, said.content, said.reasoning});
    if (agreed.tokens > 0) tokens = splice(*replies[0], agreed.tokens, agreed.rest, agreed.stage);
    prompt.continues = before;
  }
  append(tokens, turn.markup.encode(vocabulary_));
  add_new(std::move(tokens), {}, identity_of(reply != nullptr ? meaning_of(*reply) : meaning), prompt);
}

// Tokens of another vocabulary must never be taken for ours.
Hash Prompter::identity_of(const Hash& meaning) const { return extend(vocabulary_.fingerprint(), meaning); }

Reply Prompter::reread(const Record& sampled, std::span<const Tool> tools) const {
  Reply reply(vocabulary_, format_, sampled.thinking ? Opening::reasoning : Opening::content, tools, {});
  for (const Token token : sampled.tokens) reply.add(token);
  reply.finish(false);
  return reply;
}

// A whole turn: the first `kept` tokens of a reply as they were sampled, and then the rest as text.
Tokens Prompter::splice(const Record& sampled, size_t kept, const Message& rest, Stage stage) const {
  const Conversation sample{.messages = {{Role::user}}, .thinking = sampled.thinking};
  Tokens tokens = format_.render(sample, ReasoningHistory::keep).generation_prompt.encode(vocabulary_);
  append(tokens, TokenSpan(sampled.tokens).first(kept));
  append(tokens, format_.finish_reply(rest, stage).encode(vocabulary_));
  return tokens;
}

void Prompter::record(Prompt& prompt, const Reply& reply, bool interrupted) const {
  std::vector<Record> records = std::exchange(prompt.unrecorded, {});
  for (Record& record : records) record.unanswered = reply.tokens().empty() && !reply.complete();
  const Hash meaning = meaning_of(reply.message());
  const Origin origin{prompt.key, identity_of(meaning), static_cast<uint32_t>(prompt.turns.size()), 0, Role::assistant};
  if (prompt.opening != Opening::raw && !reply.tokens().empty()) {
    records.push_back({.kind = Record::Kind::sampled,
                       .key = prompt.key,
                       .thinking = prompt.opening == Opening::reasoning,
                       .interrupted = interrupted,
                       .tokens = reply.tokens(),
                       .origin = reply.complete() ? Origin() : origin});
  }
  if (prompt.opening != Opening::raw && reply.complete()) {
    Tokens tokens(prompt.tokens.begin() + prompt.history, prompt.tokens.end());
    append(tokens, reply.tokens());
    const Stage stage = reply.parser().reasoning() ? Stage::reasoning : Stage::content;
    append(tokens, format_.finish_reply({}, stage).encode(vocabulary_));
    records.push_back({.key = extend(prompt.key, meaning),
                       .link = reasoning_of(reply.message()),
                       .tokens = std::move(tokens),
                       .origin = origin});
  }
  const bool only_progress = records.size() == 1 && records[0].interrupted;
  const Hash id = journal_.add(std::move(records), prompt.continues, prompt.progress);
  prompt.progress = only_progress ? id : Hash();
}

}  // namespace hearth::chat
