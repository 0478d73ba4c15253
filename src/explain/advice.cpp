#include "explain/advice.h"

#include <fmt/format.h>

namespace hearth::explain {
namespace {

using Kind = chat::Divergence::Kind;

std::string advise_on_text(const chat::Divergence& divergence, const chat::Prompt& prompt) {
  if (divergence.remedy && *divergence.remedy > prompt.stabilize) {
    return fmt::format("Start Hearth with --stabilize {}, which keeps the old text and tells the model what changed.",
                       divergence.remedy == chat::Stabilize::ids ? "ids" : "all");
  }
  if (divergence.kind == Kind::ids) {
    return "Have the client keep this value fixed, or put it in the newest message: all that follows it is computed "
           "again.";
  }
  if (divergence.in_tools) {
    return "Send the same tools in the same order with every request, and limit their use with tool_choice: they "
           "open the prompt.";
  }
  switch (prompt.turns[divergence.turn].origin.role) {
    case chat::Role::system:
      return "Keep system text fixed through a conversation, and put what changes in a new message at its end.";
    case chat::Role::assistant:
      return "Have the client send each reply back as it came, with its reasoning and its calls' arguments unchanged.";
    case chat::Role::tool:
      return "If the client shortens old tool results, turn that off, or have it do so seldom and to many at once.";
    case chat::Role::user:
      break;
  }
  return "If you made this edit, nothing is wrong. If the client did, have it add a new message and leave old ones.";
}

std::string advise_on_eviction(const store::Store& store) {
  const store::Options& options = store.options();
  if (options.capacity == 0) return "The cache is in memory only. Give it a --cache-size, or raise --cache-ram.";
  if (!store.owned()) {
    return "This server cannot write to the cache folder, or another one holds it. Give it its own --cache-dir.";
  }
  const uint64_t room = store.room_for({store::Kind::segment, store::Kind::snapshot, store::Kind::journal});
  const bool filled = store.usage().bytes >= room / 2;
  if (!store.writable() || (filled && room < options.capacity / 2)) {
    return "The cache's disk is full or failing. Free some space, lower --cache-min-free or move --cache-dir.";
  }
  if (!filled) {
    return fmt::format(
        "The cache holds {} of {}, so this state expired, was too large, or was lost in a kill. Raise --cache-expiry "
        "or --cache-size, and stop Hearth with SIGTERM.",
        format_size(store.usage().bytes), format_size(std::min(options.capacity, room)));
  }
  return fmt::format("Other conversations needed the room. Raise --cache-size, which is {}.",
                     format_size(options.capacity));
}

}  // namespace

Cause cause_of(const chat::Divergence& divergence) {
  switch (divergence.kind) {
    case Kind::ids:
      return Cause::changed_id;
    case Kind::added:
      return Cause::added_message;
    case Kind::removed:
      return Cause::removed_message;
    case Kind::dropped_reply:
    case Kind::cut_reply:
      return Cause::dropped_reply;
    case Kind::dropped_reasoning:
      return Cause::dropped_reasoning;
    case Kind::edited:
      break;
  }
  return divergence.in_tools ? Cause::changed_tools : Cause::edited_message;
}

std::string advise(const chat::Divergence& divergence, const chat::Prompt& prompt) {
  switch (divergence.kind) {
    case Kind::added:
      return "Have the client add messages only at the end of the history.";
    case Kind::removed:
      return "A compaction costs this once. If it comes with every turn, turn the client's sliding window off.";
    case Kind::dropped_reply:
      return "Have the client keep every reply that it has once sent back, interrupted ones too.";
    case Kind::cut_reply:
      return "Only the start of this reply came back. Lower --snapshot-interval to compute less of it again.";
    case Kind::dropped_reasoning:
      return prompt.overflowed ? "Earlier reasoning no longer fitted the context. Raise --ctx-size, or compact."
                               : "The template drops earlier reasoning at each user message. Use --reasoning-history "
                                 "keep, and do not set preserve_thinking to false.";
    case Kind::ids:
    case Kind::edited:
      break;
  }
  return advise_on_text(divergence, prompt);
}

std::string advise(Cause cause, const store::Store& store) {
  if (cause == Cause::evicted) return advise_on_eviction(store);
  if (cause == Cause::damaged) {
    return "A cache file was damaged, missing or unreadable. If it happens again, run `hearth cache verify` and check "
           "the disk.";
  }
  if (cause == Cause::other_model) {
    return "The saved state is for other weights, another --kv-cache-dtype or another build of libllama. It stays, "
           "and serves again if you go back.";
  }
  return "The prompt goes back to a place inside an earlier turn, where no snapshot is kept. Go back to a user "
         "message instead, which has one.";
}

}  // namespace hearth::explain
