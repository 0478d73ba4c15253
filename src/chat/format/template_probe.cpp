#include "chat/format/template_probe.h"

#include "chat/format/reply_families.h"

namespace hearth::chat {
namespace probe {

Message said(Role role, std::string_view words) {
  constexpr std::string_view kWords[] = {kInstructions, kQuestion, kAnswer, kResult};
  return {.role = role, .content = std::string(words.empty() ? kWords[static_cast<size_t>(role)] : words)};
}

Message call() {
  return {.role = Role::assistant,
          .calls = {{std::string(kTool), R"({"probe_key": "probe_value"})", std::string(kId)}}};
}

Tool tool() {
  return {std::string(kTool),
          R"({"type": "function", "function": {"name": "probe_tool", "description": "PROBE_PURPOSE", "parameters": )"
          R"({"type": "object", "properties": {"probe_key": {"type": "string", "description": "A key"}}, )"
          R"("required": ["probe_key"]}}})"};
}

std::string printed(const ChatTemplate& chat, std::vector<Message> messages, bool generation_prompt,
                    std::optional<bool> thinking) {
  const bool has_call = std::ranges::any_of(messages, [](const Message& message) { return !message.calls.empty(); });
  const Conversation conversation{std::move(messages), has_call ? std::vector{tool()} : std::vector<Tool>(), thinking};
  return chat.print(conversation, generation_prompt).value_or(Printed()).text;
}

}  // namespace probe

namespace {

using probe::said;

// Whether the text has all these words, in this order.
bool shows(std::string_view text, std::initializer_list<std::string_view> words) {
  size_t at = 0;
  return std::ranges::all_of(
      words, [&](std::string_view word) { return (at = text.find(word, at)) != std::string_view::npos; });
}

void probe_roles(ChatTemplate& chat) {
  using namespace probe;
  TemplateTraits& traits = chat.traits;
  const Message follow_up = said(Role::user, kFollowUp);
  traits.leading_system = shows(printed(chat, {said(Role::system), said(Role::user)}), {kInstructions, kQuestion});
  traits.several_systems = shows(printed(chat, {said(Role::system), said(Role::system, kFollowUp), said(Role::user)}),
                                 {kInstructions, kFollowUp, kQuestion});
  traits.later_system = shows(printed(chat, {said(Role::user), said(Role::assistant), said(Role::system), follow_up}),
                              {kAnswer, kInstructions, kFollowUp});
  traits.empty_replies = !printed(chat, {said(Role::user), {Role::assistant}, follow_up}).empty();
  traits.needs_question = printed(chat, {said(Role::system)}).empty();
  traits.any_order = shows(printed(chat, {said(Role::user), follow_up}), {kQuestion, kFollowUp});
}

// Tries each way of giving a call until the template prints one.
void probe_calls(ChatTemplate& chat) {
  using namespace probe;
  TemplateTraits& traits = chat.traits;
  const auto loop = [&](Message reply, std::vector<Message> after = {said(Role::tool)}) {
    after.insert(after.begin(), {said(Role::user), std::move(reply)});
    return printed(chat, std::move(after));
  };
  const auto prints = [&](bool as_text, bool null) {
    std::tie(traits.arguments_as_text, traits.null_beside_calls) = std::pair(as_text, null);
    return shows(loop(call()), {kQuestion, kValue});
  };
  traits.prints_calls = prints(false, false) || prints(true, false) || prints(false, true) || prints(true, true);
  traits.tool_role = shows(loop(call()), {kResult});
  traits.user_after_result = shows(loop(call(), {said(Role::tool), said(Role::user, kFollowUp)}), {kResult, kFollowUp});
  // Llama 3.1's takes the first message for a question, whatever its role.
  const std::string unasked = printed(chat, {call(), said(Role::tool), said(Role::assistant), said(Role::user)});
  traits.any_opening = traits.any_order && (!traits.prints_calls || shows(unasked, {kValue}));
  if (!traits.prints_calls) return;

  Message reply = call();
  reply.calls[0].id = "call_with_a_long_id";
  traits.short_call_ids = loop(reply).empty();
  reply.content = kAnswer;
  reply.reasoning = kReasoning;
  // DeepSeek R1's prints it only beside a conversation's first call.
  const std::string second = loop(call(), {said(Role::tool), said(Role::user, kFollowUp), reply, said(Role::tool)});
  traits.text_before_calls = shows(traits.user_after_result ? second : loop(reply), {kAnswer, kResult});
  reply = call();
  reply.calls.push_back({std::string(kTool), R"({"probe_key": "probe_second"})", "probe_two"});
  traits.several_calls = shows(loop(reply, {said(Role::tool), said(Role::tool)}), {kValue, "probe_second"});
}

void probe_tools(ChatTemplate& chat) {
  const auto lists = [&](std::string_view function, std::string_view word) {
    const Tool tool{.definition =
                        fmt::format(R"({{"type": "function", "function": {{"name": "probe_tool"{}}}}})", function)};
    return shows(chat.print({{said(Role::user)}, {tool}}, true).value_or(Printed()).text, {word});
  };
  TemplateTraits& traits = chat.traits;
  traits.needs_whole_tools = !lists("", probe::kTool);
  traits.shows_definitions = lists(R"(, "parameters": {"type": "object", "properties": {"a": {"$ref": "#/$defs/A"}}, )"
                                   R"("$defs": {"A": {"type": "string", "enum": ["PROBE_CHOICE"]}}})",
                                   "PROBE_CHOICE");
  const Printed printed =
      chat.print({{said(Role::system), said(Role::user)}, {probe::tool()}}, true).value_or(Printed());
  traits.lists_tools = shows(printed.text, {"PROBE_PURPOSE"});
  traits.tools_come_first = shows(printed.text, {"PROBE_PURPOSE", probe::kInstructions});
}

void probe_efforts(ChatTemplate& chat) {
  for (const std::string_view effort : kEfforts) {
    const Conversation conversation{.messages = {said(Role::user)},
                                    .template_variables = fmt::format(R"({{"reasoning_effort": "{}"}})", effort)};
    if (chat.print(conversation, true)) chat.traits.efforts.push_back(effort);
  }
}

void probe_blank_texts(ChatTemplate& chat) {
  chat.traits.blank_anchors = true;
  const Conversation blanks{{said(Role::user), probe::call(), {Role::tool}, said(Role::assistant), {Role::user}},
                            {probe::tool()}};
  const auto printed = chat.print(blanks, true, true);
  chat.traits.blank_anchors = printed && printed->texts[2] && printed->texts[4];
}

// As find_reply_syntax() wants it.
std::string reply_sample(const ChatTemplate& chat) {
  const bool has_tools = chat.traits.lists_tools || chat.traits.prints_calls;
  Message reply = has_tools ? probe::call() : said(Role::assistant);
  reply.reasoning = probe::kReasoning;
  const std::string sample =
      probe::printed(chat, {said(Role::user), reply, said(has_tools ? Role::tool : Role::user)}, true, true);
  return unescaped(sample).text();
}

}  // namespace

Result<ChatTemplate> load_chat_template(std::string_view source, const engine::Vocabulary& vocabulary) {
  auto compiled = jinja::Template::compile(source);
  HEARTH_TRY(compiled);
  ChatTemplate chat{&vocabulary, std::move(*compiled)};
  const auto plain = chat.print({{said(Role::user)}}, true);
  if (!plain || !shows(plain->text, {probe::kQuestion})) {
    chat.traits.content_as_parts = true;
    if (!shows(probe::printed(chat, {said(Role::user)}), {probe::kQuestion})) {
      HEARTH_TRY(plain);
      return fail("it does not print the user's message");
    }
  }
  probe_roles(chat);
  probe_calls(chat);
  probe_tools(chat);
  probe_efforts(chat);
  chat.traits.prints_date = chat.source.reads("strftime_now");
  // These templates take reasoning out of a reply's text themselves, which they cannot do once it is escaped.
  chat.traits.reads_inline_reasoning = shows(source, {"split('</think>')"}) || shows(source, {"split(\"</think>\")"});
  chat.syntax = find_reply_syntax(reply_sample(chat), source);
  probe_blank_texts(chat);
  return chat;
}

}  // namespace hearth::chat
