// A conversation as tokens. Plain values.
#pragma once

#include "base/marks.h"
#include "chat/journal/exchange.h"
#include "chat/journal/history.h"
#include "chat/reply/parser.h"

namespace hearth::chat {

// One turn of a prompt, and what the journal knew of it.
struct PromptTurn {
  Range tokens;
  size_t message = 0;  // the index of its first in the client's conversation
  Hash key;
  Origin origin;
  bool known = false;     // its tokens are the journal's
  bool answered = false;  // the exchange that has them there was answered
  bool stripped = false;  // a reply that is shown without its reasoning
  // For a reply that was matched with a sampled one: how many of its tokens stand as they were sampled, the whole of
  // that one as a turn if some do not, and whether this is just the start of it.
  size_t as_sampled = 0;
  std::shared_ptr<const StoredTurn> sampled;
  bool cut = false;
};

struct Prompt {
  Tokens tokens;
  std::string failure;      // why the template gave no tokens
  std::vector<Mark> marks;  // where a later prompt is likely to part from this one
  size_t history = 0;       // the tokens before the generation prompt
  Opening opening = Opening::content;
  bool thinking = false;  // the model may reason, whether or not the prompt opens its reasoning
  Stabilization stabilized;
  bool may_show_withdrawn_tools = false;  // so that the model must be kept to those that the request has
  bool continues = false;                 // its history has a reply that could be replayed
  Hash thread_key;                        // History::thread_key() of the client's messages
  Caller caller;
  Hash conversation;  // its id; zero for most raw prompts
  ManifestKeys manifest_keys;
  std::vector<PromptTurn> turns;  // none in a raw text
  Stabilize stabilize = Stabilize::off;
  bool infill = false;      // an editor's, whose state is never stored
  bool overflowed = false;  // earlier reasoning was dropped to make it fit
  bool crowded = false;     // what the stabiliser had kept was dropped to leave the reply room
  size_t lent = 0;          // tokens of reasoning that the client did not send
  Images pruned_images;     // that it may show, though the request lacks them
  Images images_to_keep;    // for the journal, against the day that the client prunes them
};

struct Prepared {
  Prompt prompt;
  Exchange exchange;  // for the journal, all but its reply
};

}  // namespace hearth::chat
