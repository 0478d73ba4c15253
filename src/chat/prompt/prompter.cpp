#include "chat/prompt/prompter.h"

#include <utility>

#include "chat/diff/replies.h"
#include "chat/journal/search.h"
#include "chat/journal/title.h"
#include "chat/prompt/assembler.h"
#include "chat/prompt/kept_images.h"
#include "chat/prompt/opening.h"
#include "chat/prompt/seen.h"
#include "chat/prompt/spacing.h"
#include "chat/prompt/undo_rewrites.h"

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

// One request whose parent has been found. It can be stabilised and assembled more than once, to compare the results.
struct Pass {
  Prepared run(Keep keep) const {
    const Conversation& sent = question.conversation;
    Undone undone = undo_rewrites(question, sources.lineage, sources.images, mode, keep, sources.journal);
    const Conversation& conversation = undone.conversation ? *undone.conversation : sent;
    const History undone_history =
        undone.conversation ? History::of(conversation.messages, &question.history) : History();
    const History& history = undone.conversation ? undone_history : question.history;

    const Precedents precedents = Precedents::of(sources.lineage, history);
    const Assembler assembler(sources, conversation, history);
    const auto replay = [&](ReasoningHistory with) {
      return assembler.replay(stabilizer.apply(conversation, precedents, keep, undone.notes), with);
    };
    Prepared prepared = replay(reasoning);
    Prompt& prompt = prepared.prompt;
    if (prompt.tokens.size() > engine::kMostTokens) return prepared;
    prompt.stabilized.add(undone.done);
    // Text that the stabiliser has kept gives way before reasoning does, which is the caller's next try.
    if (!fits(prompt, room) && !history.replies.empty()) {
      if (prompt.stabilized.bytes == 0) {
        prepared = replay(ReasoningHistory::as_template);
        if (!fits(prompt, room)) prepared = assembler.plain(stabilizer.unchanged());
      }
      prompt.overflowed = true;
    }

    if (undone.conversation) {
      for (PromptTurn& turn : prompt.turns)
        turn.message = undone.sources[std::min(turn.message, undone.sources.size() - 1)];
      prepared.exchange.as_sent = false;
    }
    prepared.exchange.verdicts = std::move(undone.verdicts);
    prepared.exchange.input = std::move(undone.input);
    return prepared;
  }

  const Question& question;
  const Stabilizer& stabilizer;
  const Assembler::Sources sources;
  const Stabilize mode;
  const ReasoningHistory reasoning;
  const Room room;
};

// Gives an exchange its place in a conversation.
void attach(Exchange& exchange, const Conversation& conversation, const Lineage& lineage) {
  exchange.id = random_hash();
  exchange.conversation = lineage.conversation != Hash()  ? lineage.conversation
                          : conversation.new_id != Hash() ? conversation.new_id
                                                          : exchange.id;
  exchange.caller = conversation.caller;
  exchange.about = {"", conversation.client, conversation.model, 0, !conversation.tools.empty()};
  if (!lineage.ancestors.empty()) {
    const ExchangePtr& parent = lineage.ancestors.back();
    exchange.parent = parent->id;
    exchange.has_parents_reply = lineage.has_reply.at(parent->id);
    exchange.as_sent = exchange.as_sent && parent->as_sent && !exchange.has_parents_reply;
    exchange.about.title = parent->about.title;
  }
  if (exchange.about.title.empty()) exchange.about.title = title_of(conversation);
}

// The messages that are new to the conversation, and whose text its exchange would otherwise lack: those of its input
// from index `input` on, and earlier ones that the client has edited.
std::vector<Passage> passages_of(const Prepared& prepared, std::span<const Message> messages, size_t first,
                                 size_t input) {
  std::vector<Passage> passages;
  const std::vector<PromptTurn>& turns = prepared.prompt.turns;
  for (size_t turn = 0; turn < turns.size(); ++turn) {
    if (turns[turn].known || (turns[turn].as_sampled > 0 && !turns[turn].sampled)) continue;
    const size_t end = std::min(turn + 1 < turns.size() ? turns[turn + 1].message : input, input);
    for (size_t i = std::max(turns[turn].message, first); i < end; ++i) passages.push_back(passage_of(messages[i]));
  }
  const std::vector<SeenMessage>& seen = prepared.exchange.input.messages;
  for (size_t i = 0; i < seen.size(); ++i) {
    if (!seen[i].text) passages.push_back(passage_of(messages[input + i]));
  }
  return passages;
}

}  // namespace

Prepared Prompter::prepare(const Conversation& conversation, Room room) const {
  const History history = History::of(conversation.messages);
  const Stabilize mode = conversation.stabilize.value_or(policy_.stabilize);
  Stabilizer stabilizer(conversation, mode, journal_);
  const Question question{conversation, history, vocabulary_,
                          [&](const Hash& preamble) { return stabilizer.fit_of(preamble); },
                          policy_.restore_interrupted};
  const Lineage lineage = find_parent(question, journal_);

  const bool keeps_images = projector_ != nullptr && mode == Stabilize::all;
  const Images pruned = keeps_images ? find_pruned_images(conversation, lineage, journal_) : Images();
  ImageTokens images;
  for (const Images* list : {&conversation.images, &pruned}) {
    for (const auto& image : projector_ != nullptr ? *list : Images()) {
      if (auto tokens = projector_->tokens_of(*image)) images[image_reference(*image)] = std::move(*tokens);
    }
  }
  const Pass pass{question,
                  stabilizer,
                  {vocabulary_, format_, journal_, lineage, images, policy_.restore_interrupted},
                  mode,
                  conversation.reasoning_history.value_or(policy_.reasoning_history),
                  room};
  Prepared prepared = pass.run(Keep::all);
  if (prepared.prompt.stabilized.optional) {
    Prepared exact = pass.run(Keep::settled);
    if (tokens_saved(prepared.prompt, exact.prompt, journal_) <= kAffordableTokens) prepared = std::move(exact);
  }
  if (stabilizer_crowds_reply(prepared.prompt, room)) {
    prepared = pass.run(Keep::none);
    prepared.prompt.crowded = true;
  }

  auto& [prompt, exchange] = prepared;
  if (lineage.ancestors.empty())
    mark_local_lines(opening_tokens(prompt, !conversation.tools.empty()), vocabulary_, prompt.marks);
  attach(exchange, conversation, lineage);
  exchange.passages = passages_of(prepared, conversation.messages, history.first, lineage.input);
  exchange.replies_before = history.replies.size();
  prompt.stabilize = mode;
  prompt.pruned_images = pruned;
  if (keeps_images) prompt.images_to_keep = images_to_keep(conversation, exchange.input);
  prompt.thread_key = history.thread_key(conversation.messages.size());
  prompt.caller = conversation.caller;
  prompt.conversation = exchange.conversation;
  prompt.manifest_keys = ManifestKeys::of(history);
  return prepared;
}

bool Prompter::has_rendered(TokenSpan tokens, Group group) const {
  constexpr size_t kOpeningsTried = 256;
  const TokenSpan text = tokens.subspan(vocabulary_.bos() && !tokens.empty() ? 1 : 0);
  return std::ranges::any_of(
      journal_.related_turns(first_key(vocabulary_, format_.name(), group), kOpeningsTried),
      [&](const auto& turn) { return common_prefix(turn->tokens, text) == turn->tokens.size(); });
}

std::vector<LostState> Prompter::openings(UnixTime since, size_t most) const {
  const auto is_own = [&](const StoredTurn& turn) {
    return turn.origin.parent == first_key(vocabulary_, format_.name(), Group::of(turn.origin.parent));
  };
  std::vector<LostState> found;
  for (const RecordedTurn& turn : journal_.openings(since, most, is_own)) {
    LostState& state =
        found.emplace_back(LostState{turn->origin.parent, {turn.exchange->conversation, turn.caller().person}});
    if (const auto bos = vocabulary_.bos()) state.tokens.push_back(*bos);
    const size_t tools_end = state.tokens.size() + tokens_within(turn->tokens, turn->origin.tools_end, vocabulary_);
    append(state.tokens, turn->tokens);
    Prompt opening;
    opening.tokens = state.tokens;
    opening.marks = {{tools_end, Retention::shared}, {state.tokens.size(), Retention::shared}};
    opening.turns.emplace_back().tokens = {0, state.tokens.size()};
    mark_local_lines(opening.tokens, vocabulary_, opening.marks);
    add_spacing_marks(opening);
    state.marks = std::move(opening.marks);
  }
  return found;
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

void Prompter::record(const Prompt& prompt, Exchange exchange, const Reply& reply, bool interrupted) const {
  if (prompt.turns.empty()) return;
  exchange.prompt = hash_bytes(std::as_bytes(std::span(prompt.tokens)));
  exchange.about.tokens = prompt.tokens.size() + reply.tokens().size();
  exchange.answered = !reply.tokens().empty() || reply.complete();
  if (exchange.answered && prompt.opening != Opening::raw) {
    exchange.reply.emplace(written(prompt, exchange.key, reply)).interrupted = interrupted;
    const std::vector<ToolCall>& calls = reply.message().calls;
    if (!calls.empty()) exchange.passages.push_back(passage_of({.role = Role::assistant, .calls = calls}));
  }
  journal_.add(std::move(exchange));
  keep_images(prompt.images_to_keep, {prompt.conversation, prompt.caller.person}, journal_);
}

// `key` is that of the prompt's last turn.
Written Prompter::written(const Prompt& prompt, const Hash& key, const Reply& reply) const {
  const Message& message = reply.message();
  Written out{.thinking = prompt.thinking,
              .complete = reply.complete(),
              .meaning = meaning_of(message),
              .text = ReplyText::of(message),
              .call_ids = reply.call_ids()};
  StoredTurn& turn = out.turn;
  turn.reasoning = reasoning_of(message);
  turn.origin = {key, identity_of(vocabulary_, out.meaning), static_cast<uint32_t>(prompt.turns.size()), 0,
                 Role::assistant};
  if (out.complete) turn.tokens.assign(prompt.tokens.begin() + prompt.history, prompt.tokens.end());
  out.sampled_at = {turn.tokens.size(), turn.tokens.size() + reply.tokens().size()};
  append(turn.tokens, reply.tokens());
  if (!out.complete) return out;
  const Stage stage = reply.parser().reasoning() ? Stage::reasoning
                      : message.calls.empty()    ? Stage::content
                                                 : Stage::after_call;
  append(turn.tokens, format_.finish_reply({}, stage).encode(vocabulary_));
  turn.key = extend_key(key, out.meaning);
  return out;
}

}  // namespace hearth::chat
