#include "chat/prompt/prompter.h"

#include <utility>

#include "chat/prompt/assembler.h"
#include "chat/prompt/replay.h"

namespace hearth::chat {
namespace {

// A request without max_tokens is left this share of the context for its reply.
constexpr size_t kDefaultReplyShare = 4;

// Whether reasoning that the client did not send leaves too little for the reply.
bool crowds_reply(const Prompt& prompt, const Room& room) {
  if (prompt.lent == 0) return false;
  const size_t sent = prompt.tokens.size() - prompt.lent;
  size_t wanted = room.reply.value_or(room.tokens / kDefaultReplyShare);
  // Agents ask for more than could ever fit, and would otherwise never get their reasoning back.
  if (wanted > room.tokens - sent) wanted = std::min(wanted, room.tokens / 2);
  return prompt.tokens.size() + wanted > room.tokens;
}

bool fits(const Prompt& prompt, const Room& room) {
  return prompt.tokens.size() <= room.tokens && !crowds_reply(prompt, room);
}

// Records without an owner do not say which conversation they are from. The request continues one if a reply after its
// first `recognised` messages was sampled under its own preamble, or else under just one other.
std::optional<Ancestry> find_unowned_ancestry(const Assembler& assembler, const Stabilizer& stabilizer,
                                              ReasoningHistory reasoning, size_t recognised) {
  std::vector<Hash> preambles = stabilizer.unowned_preambles();
  preambles.push_back(stabilizer.preamble());
  std::optional<Ancestry> found;
  size_t reach = recognised;
  for (const Hash& preamble : preambles) {
    Ancestry tried{.as_sent = false, .uses_unowned = true, .preambles = {preamble}};
    const size_t reached = assembler.replay(stabilizer.apply(tried), tried, reasoning).prompt.unowned_reach;
    if (reached < reach || reached == recognised) continue;
    const bool in_doubt = std::exchange(reach, reached) == reached && preamble != stabilizer.preamble();
    found = in_doubt ? std::nullopt : std::optional(std::move(tried));
  }
  return found;
}

}  // namespace

Prepared Prompter::prepare(const Conversation& conversation, Room room) const {
  const History history = History::of(conversation.messages);
  const Stabilizer stabilizer(conversation, policy_.stabilize, journal_);
  const auto fit_of = [&](const Hash& preamble) { return stabilizer.fit_of(preamble); };
  Ancestry ancestry = find_ancestry(conversation, history, policy_.restore_interrupted, fit_of, journal_);
  const Assembler assembler(vocabulary_, format_, journal_, conversation, history, policy_.restore_interrupted);
  const ReasoningHistory reasoning = conversation.reasoning_history.value_or(policy_.reasoning_history);

  Prepared prepared = assembler.replay(stabilizer.apply(ancestry), ancestry, reasoning);
  Prompt& prompt = prepared.prompt;
  if (prompt.tokens.size() > engine::kMostTokens) return prepared;
  const auto later = std::span(conversation.messages).subspan(ancestry.recognised);
  const auto has_reply = [](std::span<const Message> messages) {
    return std::ranges::count(messages, Role::assistant, &Message::role) > 0;
  };
  if (has_reply(later) && !ancestry.uses_unowned && journal_.has_unowned_replies()) {
    if (auto older = find_unowned_ancestry(assembler, stabilizer, reasoning, ancestry.recognised)) {
      ancestry = std::move(*older);
      prepared = assembler.replay(stabilizer.apply(ancestry), ancestry, reasoning);
    }
  }
  if (!fits(prompt, room) && has_reply(conversation.messages)) {
    prepared = assembler.replay(stabilizer.apply(ancestry), ancestry, ReasoningHistory::as_template);
    if (!fits(prompt, room)) prepared = assembler.plain(stabilizer.unchanged(), ancestry);
    prompt.overflowed = true;
  }
  prompt.stabilize = policy_.stabilize;
  return prepared;
}

Prompt Prompter::raw(Tokens tokens) {
  Prompt prompt{.tokens = std::move(tokens), .opening = Opening::raw};
  prompt.history = prompt.tokens.size();
  if (!prompt.tokens.empty()) prompt.marks.push_back({prompt.history - 1, Retention::tip});
  return prompt;
}

std::optional<Prompt> Prompter::rewritten_after(const Conversation& conversation, const Message& reply,
                                                Room room) const {
  const ReasoningHistory history = conversation.reasoning_history.value_or(policy_.reasoning_history);
  if (history == ReasoningHistory::keep || !format_.structured() || !reply.calls.empty()) return std::nullopt;
  Conversation next = conversation;
  next.messages.push_back(reply);
  next.messages.push_back({Role::user});
  Prompt prompt = build(next, room);
  if (prompt.tokens.size() > std::min(room.tokens, engine::kMostTokens)) return std::nullopt;
  prompt.marks.pop_back();
  prompt.history = prompt.marks.back().position;
  prompt.tokens.resize(prompt.history + 1);
  // Nothing of it is journalled.
  prompt.opening = Opening::raw;
  prompt.turns.clear();
  return prompt;
}

void Prompter::record(const Prompt& prompt, JournalUpdate& update, const Reply& reply, bool interrupted) const {
  std::vector<Record> records = std::exchange(update.unrecorded, {});
  const bool only_progress = records.empty() && interrupted;
  const bool answered = !reply.tokens().empty() || reply.complete();
  for (Record& record : records) record.unanswered = !answered;

  PastRequest request = update.request;
  request.prompt = hash_bytes(std::as_bytes(std::span(prompt.tokens)));
  if (prompt.opening != Opening::raw && answered) {
    request.answered = true;
    request.complete = reply.complete();
    request.interrupted = interrupted;
    request.reply_meaning = meaning_of(reply.message());
    request.reply_reasoning = reasoning_of(reply.message());
    request.reply = ReplyText::of(reply.message());
    request.call_ids = reply.call_ids();
    record_reply(prompt, reply, request, records);
  }
  if (!prompt.turns.empty()) records.push_back(request.encode());
  const Hash id = journal_.add(std::move(records), prompt.continues, update.progress);
  update.progress = only_progress ? id : Hash();
}

void Prompter::record_reply(const Prompt& prompt, const Reply& reply, const PastRequest& request,
                            std::vector<Record>& records) const {
  const Origin origin{prompt.key, identity_of(vocabulary_, request.reply_meaning),
                      static_cast<uint32_t>(prompt.turns.size()), 0, Role::assistant};
  if (!reply.tokens().empty()) {
    records.push_back({.kind = Record::Kind::sampled,
                       .key = prompt.key,
                       .thinking = prompt.opening == Opening::reasoning,
                       .interrupted = request.interrupted,
                       .tokens = reply.tokens(),
                       .origin = reply.complete() ? Origin() : origin,
                       .owner = request.reply_id()});
  }
  if (!reply.complete()) return;
  Tokens tokens(prompt.tokens.begin() + prompt.history, prompt.tokens.end());
  append(tokens, reply.tokens());
  const Stage stage = reply.parser().reasoning() ? Stage::reasoning : Stage::content;
  append(tokens, format_.finish_reply({}, stage).encode(vocabulary_));
  records.push_back({.key = extend_key(prompt.key, request.reply_meaning),
                     .link = request.reply_reasoning,
                     .tokens = std::move(tokens),
                     .origin = origin,
                     .owner = request.reply_id()});
}

}  // namespace hearth::chat
