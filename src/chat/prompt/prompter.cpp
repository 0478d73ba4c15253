#include "chat/prompt/prompter.h"

#include <utility>

#include "chat/prompt/assembler.h"
#include "chat/prompt/lineage.h"
#include "chat/prompt/replay.h"
#include "chat/prompt/spacing.h"

namespace hearth::chat {
namespace {

// A request without max_tokens is left this share of the context for its reply.
constexpr size_t kDefaultReplyShare = 4;

// Text that the stabiliser keeps must leave this share, since agents compact when their context is nine tenths full.
constexpr size_t kLeastReplyShare = 16;
// Agents ask for 32,000 tokens or more, and fill their context until just that is left. To make room for all of it
// would compute the whole conversation again just before its compaction.
constexpr size_t kLongestUsualReply = 8192;

// Whether the text that the stabiliser has kept leaves the reply less than it would have had, and too little.
bool stabilizer_crowds_reply(const Prompt& prompt, const Room& room) {
  if (prompt.stabilized.bytes == 0) return false;
  if (prompt.overflowed || prompt.tokens.size() > room.tokens) return true;
  const size_t left = room.tokens - prompt.tokens.size();
  const size_t least = room.tokens / kLeastReplyShare;
  const size_t wanted = std::min(room.reply.value_or(least), std::max(least, kLongestUsualReply));
  // No token is shorter than a byte, so a larger reply would not fit in any case.
  return left < wanted && (left < least || wanted <= left + prompt.stabilized.bytes);
}

// The tokens that `exact` computes again and `stable` does not.
size_t tokens_saved(const Prompt& stable, const Prompt& exact, const Journal& journal) {
  size_t reused = seen_tokens(exact, journal);
  const size_t common = common_prefix(stable.tokens, exact.tokens);
  for (const Mark& mark : exact.marks) reused = mark.position <= common ? std::max(reused, mark.position) : reused;
  const size_t seen = seen_tokens(stable, journal);
  return seen - std::min(seen, reused);
}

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
std::optional<Ancestry> find_unowned_ancestry(std::vector<Hash> preambles, const Hash& own, size_t recognised,
                                              const std::function<Prepared(const Ancestry&)>& replay) {
  preambles.push_back(own);
  std::optional<Ancestry> found;
  size_t reach = recognised;
  for (const Hash& preamble : preambles) {
    Ancestry tried{.as_sent = false, .uses_unowned = true, .preambles = {preamble}};
    const size_t reached = replay(tried).prompt.unowned_reach;
    if (reached < reach || reached == recognised) continue;
    const bool in_doubt = std::exchange(reach, reached) == reached && preamble != own;
    found = in_doubt ? std::nullopt : std::optional(std::move(tried));
  }
  return found;
}

bool has_reply(std::span<const Message> messages) {
  return std::ranges::count(messages, Role::assistant, &Message::role) > 0;
}

}  // namespace

Result<void, BadImage> Prompter::check_images(const Conversation& conversation) const {
  for (const auto& image : conversation.images) {
    const auto tokens = projector_ != nullptr ? projector_->tokens_of(*image) : fail("cannot be seen by this model");
    if (tokens) continue;
    const std::string reference = image_reference(*image);
    const auto holder = std::ranges::find_if(conversation.messages, [&](const Message& message) {
      return message.content.find(reference) != std::string::npos;
    });
    const std::string place = holder != conversation.messages.end() ? holder->place : "messages";
    return tl::unexpected(BadImage{place, fmt::format("the image in {} {}", place, tokens.error().message)});
  }
  return {};
}

Prepared Prompter::prepare(const Conversation& conversation, Room room) const {
  const History history = History::of(conversation.messages);
  const Stabilizer stabilizer(conversation, conversation.stabilize.value_or(policy_.stabilize), journal_);
  Prepared prepared = prepare_keeping(conversation, history, stabilizer, Keep::all, room);
  if (prepared.prompt.stabilized.optional) {
    Prepared exact = prepare_keeping(conversation, history, stabilizer, Keep::settled, room);
    if (tokens_saved(prepared.prompt, exact.prompt, journal_) <= kAffordableTokens) prepared = std::move(exact);
  }
  if (stabilizer_crowds_reply(prepared.prompt, room)) {
    prepared = prepare_keeping(conversation, history, stabilizer, Keep::none, room);
    prepared.prompt.crowded = true;
  }
  prepared.update.about = About::of(conversation);
  prepared.prompt.landmarks = Landmarks::of(conversation.messages, history);
  return prepared;
}

Prepared Prompter::prepare_keeping(const Conversation& sent, const History& sent_history, const Stabilizer& stabilizer,
                                   Keep keep, Room room) const {
  const Stabilize mode = sent.stabilize.value_or(policy_.stabilize);
  const auto fit_of = [&](const Hash& preamble) { return stabilizer.fit_of(preamble); };
  Restored restored = restore_inputs(sent, sent_history, mode, keep, fit_of, journal_);
  const Conversation& conversation = restored.conversation ? *restored.conversation : sent;
  const History restored_history = restored.conversation ? History::of(conversation.messages) : History();
  const History& history = restored.conversation ? restored_history : sent_history;

  Ancestry ancestry =
      find_ancestry(conversation, history, restored.untraceable, policy_.restore_interrupted, fit_of, journal_);
  ImageTokens images;
  for (const auto& image : projector_ != nullptr ? sent.images : Images()) {
    if (auto tokens = projector_->tokens_of(*image)) images[image_reference(*image)] = std::move(*tokens);
  }
  const Assembler assembler(vocabulary_, format_, journal_, conversation, history, images, policy_.restore_interrupted);
  ReasoningHistory reasoning = conversation.reasoning_history.value_or(policy_.reasoning_history);
  const auto replay = [&](const Ancestry& of) {
    Stabilized stable = stabilizer.apply(conversation, of, keep, restored.notes);
    auto revised_notes = std::move(stable.revised_notes);
    Prepared assembled = assembler.replay(std::move(stable), of, reasoning);
    assembled.update.request.revised_notes = std::move(revised_notes);
    return assembled;
  };

  Prepared prepared = replay(ancestry);
  Prompt& prompt = prepared.prompt;
  if (prompt.tokens.size() > engine::kMostTokens) return prepared;
  const auto later = std::span(conversation.messages).subspan(ancestry.recognised);
  if (has_reply(later) && !ancestry.uses_unowned && journal_.has_unowned_replies()) {
    if (auto older = find_unowned_ancestry(stabilizer.unowned_preambles(conversation.messages), stabilizer.preamble(),
                                           ancestry.recognised, replay)) {
      ancestry = std::move(*older);
      prepared = replay(ancestry);
    }
  }
  prompt.stabilized.add(restored.done);
  // Text that the stabiliser has kept gives way before reasoning does, which is the caller's next try.
  if (!fits(prompt, room) && has_reply(conversation.messages)) {
    if (prompt.stabilized.bytes == 0) {
      reasoning = ReasoningHistory::as_template;
      prepared = replay(ancestry);
      if (!fits(prompt, room)) prepared = assembler.plain(stabilizer.unchanged(), ancestry);
    }
    prompt.overflowed = true;
  }

  prompt.stabilize = mode;
  prompt.messages_key = sent_history.thread_keys.back();
  if (restored.conversation) {
    for (PromptTurn& turn : prompt.turns)
      turn.message = restored.sources[std::min(turn.message, restored.sources.size() - 1)];
    prepared.update.request.as_sent = false;
  }
  std::ranges::move(restored.verdicts, std::back_inserter(prepared.update.unrecorded));
  prepared.update.input = std::move(restored.last_input);
  return prepared;
}

bool Prompter::has_rendered(TokenSpan tokens, Group group) const {
  constexpr size_t kOpeningsTried = 256;
  const TokenSpan text = tokens.subspan(vocabulary_.bos() && !tokens.empty() ? 1 : 0);
  return std::ranges::any_of(
      journal_.related(first_key(vocabulary_, format_.name(), group), kOpeningsTried),
      [&](const auto& turn) { return common_prefix(turn->tokens, text) == turn->tokens.size(); });
}

Prompt Prompter::raw(Tokens tokens) {
  Prompt prompt{.tokens = std::move(tokens), .opening = Opening::raw};
  prompt.history = prompt.tokens.size();
  if (prompt.tokens.empty()) return prompt;
  // A repeat must still compute one token, for its logits.
  --prompt.history;
  add_spacing_marks(prompt);
  prompt.marks.push_back({prompt.history++, Retention::tip});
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
  // A template may refuse the empty message, or give it no turn and so no mark.
  if (prompt.marks.size() < 2 || prompt.tokens.size() > std::min(room.tokens, engine::kMostTokens)) return std::nullopt;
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
    records.push_back(update.input.record(request));
  }
  if (!prompt.turns.empty()) {
    records.push_back(request.encode());
    update.about.tokens = prompt.tokens.size() + reply.tokens().size();
    records.push_back(update.about.encode(prompt.conversation));
  }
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
                       .thinking = prompt.thinking,
                       .interrupted = request.interrupted,
                       .tokens = reply.tokens(),
                       .origin = reply.complete() ? Origin() : origin,
                       .owner = request.reply_id()});
  }
  if (!reply.complete()) return;
  Tokens tokens(prompt.tokens.begin() + prompt.history, prompt.tokens.end());
  append(tokens, reply.tokens());
  const Stage stage = reply.parser().reasoning()      ? Stage::reasoning
                      : reply.message().calls.empty() ? Stage::content
                                                      : Stage::after_call;
  append(tokens, format_.finish_reply({}, stage).encode(vocabulary_));
  records.push_back({.key = extend_key(prompt.key, request.reply_meaning),
                     .link = request.reply_reasoning,
                     .tokens = std::move(tokens),
                     .origin = origin,
                     .owner = request.reply_id()});
}

}  // namespace hearth::chat
