#include "chat/format/template_format.h"

#include "base/text.h"
#include "chat/format/reply_families.h"
#include "chat/format/sampling.h"
#include "chat/format/template_probe.h"

namespace hearth::chat {
namespace {

// What stands between two words of a text, if it has them in that order.
std::optional<std::string> text_between(std::string_view text, std::string_view first, std::string_view second) {
  const size_t begin = text.rfind(first);
  const size_t end = begin == std::string_view::npos ? begin : text.find(second, begin + first.size());
  if (end == std::string_view::npos) return std::nullopt;
  return std::string(text.substr(begin + first.size(), end - begin - first.size()));
}

// A model writes the start of a turn's ending itself: any white space, and any markers before the token at which it
// stops.
std::string_view from_end_token(std::string_view ending, const engine::Vocabulary& vocabulary) {
  for (size_t at = 0; at < ending.size(); ++at) {
    const auto token = vocabulary.marker(ending.substr(at, vocabulary.marker_at(ending.substr(at))));
    if (token && vocabulary.is_eog(*token)) return ending.substr(at);
  }
  return trim(ending).empty() ? ending : trim_left(ending);
}

// Where a preamble goes from its tools to its system text. Conversations that differ only in the latter share the rest.
size_t end_of_tools(std::string_view preamble, std::span<const Message> messages) {
  size_t end = preamble.size();
  for (const Message& message : messages) {
    if (message.role != Role::system) break;
    end = std::min(end, preamble.rfind(strip_unicode(message.content)));
  }
  return trim_right(preamble.substr(0, end)).size();
}

}  // namespace

Result<std::unique_ptr<TemplateFormat>> TemplateFormat::make(std::string_view source,
                                                             const engine::Vocabulary& vocabulary) {
  auto chat = load_chat_template(source, vocabulary);
  HEARTH_TRY(chat);
  return std::make_unique<TemplateFormat>(std::move(*chat), source);
}

TemplateFormat::TemplateFormat(ChatTemplate chat, std::string_view source)
    : chat_(std::move(chat)),
      cutter_(chat_),
      name_("template-" + Hasher().add(source).digest().hex().substr(0, 8)),
      sampling_{publishers_sampling(source, false), publishers_sampling(source, true)} {
  if (chat_.syntax.has_reasoning()) learn_reasoning();
  if (chat_.syntax.has_calls()) learn_call_separator();
}

void TemplateFormat::learn_reasoning() {
  const auto asked = [&](std::optional<bool> thinking) {
    return probe::printed(chat_, {probe::said(Role::user)}, true, thinking);
  };
  const auto opening = [](std::string_view text) {
    return text.substr(std::min(text.rfind(probe::kQuestion), text.size()));
  };
  const std::string on = asked(true);
  const std::string off = asked(false);
  const std::string usual = asked({});
  has_switch_ = on != off;
  opens_by_itself_ = !has_open_reasoning(opening(on)) && has_closed_reasoning(opening(off));
  thinks_by_default_ = has_switch_ ? usual != off : has_open_reasoning(opening(usual));

  Message reply = probe::said(Role::assistant);
  reply.reasoning = probe::kReasoning;
  before_answer_ = text_between(probe::printed(chat_, {probe::said(Role::user), reply}, false, true), probe::kReasoning,
                                probe::kAnswer)
                       .value_or(std::string(chat_.syntax.reasoning_closer));
}

void TemplateFormat::learn_call_separator() {
  Message reply = probe::call();
  reply.content = probe::kAnswer;
  Markup call;
  write_calls(chat_.syntax, reply.calls, false, call);
  const std::string loop = probe::printed(chat_, {probe::said(Role::user), reply, probe::said(Role::tool)});
  before_calls_ =
      text_between(loop, probe::kAnswer, call.text().substr(0, call.text().find(probe::kTool) + 1)).value_or("\n");
}

bool TemplateFormat::has_open_reasoning(std::string_view generation_prompt) const {
  const size_t open =
      chat_.syntax.has_reasoning() ? generation_prompt.rfind(chat_.syntax.think) : std::string_view::npos;
  return open != std::string_view::npos && !has_closed_reasoning(generation_prompt.substr(open));
}

bool TemplateFormat::has_closed_reasoning(std::string_view generation_prompt) const {
  return generation_prompt.find(chat_.syntax.end_think) != std::string_view::npos;
}

void TemplateFormat::add_implied(Conversation& conversation) const {
  if (chat_.traits.prints_date) conversation.messages.insert(conversation.messages.begin(), todays_date());
}

Rendering TemplateFormat::render(const Conversation& conversation, ReasoningHistory history) const {
  const auto printed = chat_.print(conversation, true, true);
  if (!printed) return {.failure = printed.error().message};
  // Templates keep the reasoning that follows the last user message.
  size_t first_replayable =
      history == ReasoningHistory::keep || !chat_.syntax.has_reasoning() ? 0 : conversation.messages.size();
  while (first_replayable > 0 && conversation.messages[first_replayable - 1].role != Role::user) --first_replayable;
  Rendering rendering = cutter_.cut(*printed, conversation.messages, first_replayable);
  if (chat_.traits.tools_come_first && !conversation.tools.empty() && !rendering.turns.empty()) {
    rendering.turns[0].tools_end = end_of_tools(rendering.turns[0].markup.text(), conversation.messages);
  }

  Markup& opening = rendering.generation_prompt;
  if (!conversation.reply_start.empty() && has_open_reasoning(opening.text())) opening.trusted(before_answer_);
  rendering.in_reasoning = has_open_reasoning(opening.text());
  const bool asked = conversation.thinking.value_or(thinks_by_default_);
  // SmolLM3 takes its switch from the system text too, so the generation prompt has the last word.
  const bool may_open = opens_by_itself_ ? !has_closed_reasoning(opening.text()) : has_switch_ && asked;
  rendering.thinking = rendering.in_reasoning || may_open;
  return rendering;
}

Rendering TemplateFormat::render_after(Role last, Conversation rest) const {
  // A new message must get a turn of its own, even from a template that wants the roles to alternate.
  const bool joins = last != Role::tool || !chat_.traits.user_after_result || !chat_.traits.tool_role;
  const Role before = !rest.messages.empty() && joins ? Role::assistant : last;
  return Format::render_after(before, std::move(rest));
}

Markup TemplateFormat::finish_reply(const Message& rest, Stage stage) const {
  Markup out;
  if (stage == Stage::reasoning) out.untrusted(rest.reasoning.value_or("")).trusted(before_answer_);
  out.untrusted(rest.content);
  if (!rest.calls.empty() && (stage == Stage::content || !rest.content.empty())) out.trusted(before_calls_);
  write_calls(chat_.syntax, rest.calls, stage == Stage::after_call, out);
  const std::string_view ending = cutter_.reply_ending(stage == Stage::after_call || !rest.calls.empty());
  out.trusted(out.text().empty() ? from_end_token(ending, *chat_.vocabulary) : ending).continue_text();
  return out;
}

}  // namespace hearth::chat
