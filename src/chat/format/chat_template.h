// A model's Jinja template, and the variables that a conversation becomes for it. Safe from any thread.
#pragma once

#include "chat/conversation.h"
#include "chat/format/client_text.h"
#include "chat/format/reply_syntax.h"
#include "jinja/template.h"

namespace hearth::chat {

// The values of reasoning_effort that clients and templates use, from the least.
inline constexpr std::string_view kEfforts[] = {"none", "minimal", "low", "medium", "high", "xhigh", "max"};

// What a template takes and prints. Most refuse or drop some of what clients send, and Hearth then gives it to them in
// a form that they do print. template_probe.h finds these out.
struct TemplateTraits {
  // How it wants a message.
  bool content_as_parts = false;
  bool arguments_as_text = false;
  bool null_beside_calls = false;  // in place of empty content
  bool empty_replies = true;       // or else a space stands for one
  bool needs_question = false;     // so a history without one gets an empty one
  bool short_call_ids = false;     // of nine letters and digits
  bool needs_whole_tools = false;  // with a description and parameters
  bool reads_inline_reasoning = false;
  std::vector<std::string_view> efforts;  // the values of reasoning_effort that it accepts

  // Where one of these is false, the text goes to the user's role, or joins the message before it.
  bool leading_system = true;
  bool several_systems = true;  // at the start
  bool later_system = true;
  bool tool_role = true;
  bool any_order = true;    // of roles; otherwise they alternate
  bool any_opening = true;  // otherwise an empty question goes before a first message of another role
  bool user_after_result = true;

  bool lists_tools = true;        // or else they are added to the system text
  bool shows_definitions = true;  // or else each $ref in their schemas is written out
  bool prints_calls = true;       // or else they are written into the reply's text
  bool several_calls = true;      // or else each is a reply of its own
  bool text_before_calls = true;  // or else that text is a reply of its own

  bool blank_anchors = false;     // it treats a blank text like any other, so one can be anchored
  bool tools_come_first = false;  // before the system text
  bool prints_date = false;
};

// A conversation as the template prints it, in the form of client_text.h.
struct Printed {
  struct Text {
    Range words;
    Role role;  // under which the template got it
  };

  std::string text;
  std::vector<std::optional<Text>> texts;  // by message; nothing for replies and for the leading system text
};

struct ChatTemplate {
  // With `anchors`, it renders a second time, beside the first, to find the texts.
  Result<Printed> print(const Conversation& conversation, bool generation_prompt, bool anchors = false) const;

  const engine::Vocabulary* vocabulary;
  jinja::Template source;
  TemplateTraits traits;
  ReplySyntax syntax;
};

}  // namespace hearth::chat
