// Chat formats. A Format is immutable. Safe from any thread.
#pragma once

#include <memory>

#include "base/result.h"
#include "chat/conversation.h"
#include "chat/format/reply_syntax.h"
#include "chat/markup.h"
#include "engine/model.h"
#include "engine/sampler.h"

namespace hearth::chat {

// A message, or a run of tool results, with all the markup around it. Turns are tokenised one by one.
struct Turn {
  Role role = Role::user;
  size_t message = 0;  // the index of its first
  Markup markup;
  size_t tools_end = 0;     // a byte offset, in the turn that lists the tools
  bool replayable = false;  // a reply that may stand as it was sampled, reasoning and all
};

struct Rendering {
  std::vector<Turn> turns;
  Markup generation_prompt;
  bool thinking = false;      // the model may reason
  bool in_reasoning = false;  // and the generation prompt has opened its reasoning
  std::string failure;        // why a template printed nothing, with its line
};

struct ReplyParts {
  std::string_view reasoning;
  std::string_view content;
};
// Where a message has no field for its reasoning, that may be in its content, in think tags.
ReplyParts split_reply(const Message& message, std::string_view content);

// How far the writing of a reply has come.
enum class Stage {
  reasoning,
  content,
  after_break,  // where a tool call needs no line break before it
  after_call,
};

// How one family of models wants a conversation written, and how it writes its replies.
class Format {
 public:
  virtual ~Format() = default;

  virtual std::string_view name() const = 0;
  virtual const ReplySyntax& reply_syntax() const = 0;
  // Whether replies can hold reasoning and tool calls.
  bool structured() const { return !reply_syntax().call.empty(); }
  virtual bool thinks_by_default() const = 0;
  virtual engine::Sampling recommended_sampling(bool thinking) const = 0;

  // Adds what the publisher's template would tell the model by itself.
  virtual void add_implied(Conversation& /*conversation*/) const {}
  virtual Rendering render(const Conversation& conversation, ReasoningHistory history) const = 0;
  // The same, but that replayable turns may lack their markup.
  virtual Rendering outline(const Conversation& conversation, ReasoningHistory history) const {
    return render(conversation, history);
  }
  // The rendering of `rest`, which may have no messages, behind a short history that ends with the role `last`.
  virtual Rendering render_after(Role last, Conversation rest) const;
  // Completes a reply that has been written up to `stage`, with what `rest` holds, and closes its turn.
  virtual Markup finish_reply(const Message& rest, Stage stage) const = 0;
};

}  // namespace hearth::chat
