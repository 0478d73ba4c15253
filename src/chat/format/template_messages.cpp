#include "chat/format/template_messages.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/exact_json.h"
#include "chat/format/format.h"
#include "chat/format/reply_families.h"
#include "chat/schema/inlined_schema.h"

namespace hearth::chat {
namespace {

using jinja::Value;

Value text_value(std::string_view text, const engine::Vocabulary& vocabulary) {
  std::string escaped;
  append_escaped(text, vocabulary, escaped);
  return Value::text(escaped);
}

// Turns messages into entries of the template's list. One entry may hold several messages, and one reply may become
// several entries.
class MessageList {
 public:
  MessageList(const ChatTemplate& chat, size_t messages) : chat_(chat), traits_(chat.traits) {
    result_.roles.resize(messages);
  }

  // Leading system text, already escaped.
  void add_instructions(std::string_view text, bool apart) {
    begin(traits_.leading_system ? Role::system : Role::user, apart && traits_.leading_system);
    text_ += text;
    anchored_ += text;
    joins_next_ = !traits_.leading_system;
  }

  void add_text(const Message& message, size_t index) {
    const bool is_result = message.role == Role::tool;
    if (is_result && !traits_.several_calls && answered_ > 0 && answered_ < calls_.size())
      add_calls(answered_, answered_ + 1);
    if (!is_result) add_unanswered_calls();
    Role role = (is_result ? traits_.tool_role : traits_.later_system) ? message.role : Role::user;
    if (!is_result && role_ == Role::tool && !traits_.user_after_result) role = Role::tool;
    const bool apart = role == Role::user ? traits_.any_order && !joins_next_ : role == message.role;
    if (begin(role, apart) && role == Role::tool) name_result(message);
    answered_ += is_result ? 1 : 0;
    const size_t start = text_.size();
    append_escaped(message.content, *chat_.vocabulary, text_);
    const std::string_view added = std::string_view(text_).substr(start);
    if (traits_.blank_anchors || !strip_unicode(added).empty()) {
      append_anchored(added, index, anchored_);
    } else {
      anchored_ += added;
    }
    result_.roles[index] = role;
  }

  void add_empty_question() { begin(Role::user, false); }

  void add_reply(const Message& message) {
    add_unanswered_calls();
    if (!traits_.any_opening && role_.value_or(Role::system) == Role::system) add_empty_question();
    begin(Role::assistant, traits_.any_order || !fields_.empty());
    const auto [reasoning, content] =
        traits_.reads_inline_reasoning
            ? split_reply(message, message.content)
            : ReplyParts{message.reasoning ? *message.reasoning : std::string_view(), message.content};
    append_escaped(content, *chat_.vocabulary, text_);
    if (message.reasoning || !reasoning.empty()) {
      const Value value = text_value(reasoning, *chat_.vocabulary);
      fields_.emplace_back("reasoning_content", value);
      // Other templates' names for it. Some of those print even an empty one.
      if (!reasoning.empty()) fields_.insert(fields_.end(), {{"reasoning", value}, {"thinking", value}});
    }
    earlier_calls_ += calls_.size();
    calls_ = message.calls;
    answered_ = given_ = 0;
    if (calls_.empty() && text_.empty() && !traits_.empty_replies) text_ = ' ';
    if (calls_.empty()) return;
    if (!traits_.text_before_calls && !text_.empty()) begin(Role::assistant, true);
    add_calls(0, traits_.several_calls ? calls_.size() : 1);
  }

  TemplateMessages take() {
    add_unanswered_calls();
    end();
    return std::move(result_);
  }

 private:
  // Starts an entry, or unless `apart` goes on with one of the same role. Returns whether it started one.
  bool begin(Role role, bool apart) {
    joins_next_ = false;
    if (role_ == role && !apart) {
      if (text_.empty()) return false;
      text_ += "\n\n";
      anchored_ += "\n\n";
      return false;
    }
    end();
    role_ = role;
    return true;
  }

  void end() {
    if (!role_) return;
    const bool is_reply = role_ == Role::assistant;
    fields_.insert(fields_.begin(), {{"role", names_[static_cast<size_t>(*role_)]}, {"content", content_of(text_)}});
    if (has_calls_ && text_.empty() && traits_.null_beside_calls) fields_[1].second = Value::none();
    result_.exact.push_back(Value::map(fields_));
    if (!is_reply) fields_[1].second = content_of(anchored_);
    result_.anchored.push_back(is_reply ? result_.exact.back() : Value::map(fields_));
    fields_.clear();
    text_.clear();
    anchored_.clear();
    has_calls_ = false;
  }

  Value content_of(std::string_view text) const {
    if (!traits_.content_as_parts) return Value::text(text);
    const Value::Member members[] = {{"type", Value::text("text")}, {"text", Value::text(text)}};
    const Value part = Value::map(members);
    return Value::list({&part, 1});
  }

  // Gives the last reply's calls from `first` to `end`. Any but its first ones make an entry of their own.
  void add_calls(size_t first, size_t end) {
    if (first > 0) begin(Role::assistant, true);
    given_ = end;
    if (!traits_.prints_calls) {
      Markup written;
      write_calls(chat_.syntax, calls_.subspan(first, end - first), false, written);
      if (!chat_.syntax.has_calls()) {
        for (const ToolCall& call : calls_) written.untrusted(fmt::format("\n{}({})", call.name, call.arguments));
      } else if (!text_.empty()) {
        text_ += '\n';
      }
      return append_escaped(written, *chat_.vocabulary, text_);
    }
    std::vector<Value> calls;
    for (size_t i = first; i < end; ++i) {
      const Value::Member function[] = {{"name", text_value(calls_[i].name, *chat_.vocabulary)},
                                        {"arguments", arguments_of(calls_[i])}};
      const Value::Member call[] = {
          {"id", id_of(i)}, {"type", Value::text("function")}, {"function", Value::map(function)}};
      calls.push_back(Value::map(call));
    }
    fields_.emplace_back("tool_calls", Value::list(calls));
    has_calls_ = true;
  }

  void add_unanswered_calls() {
    while (given_ < calls_.size()) add_calls(given_, given_ + 1);
  }

  Value arguments_of(const ToolCall& call) const {
    Json arguments = parse_arguments(call.arguments);
    if (arguments.is_null() || trim(call.arguments).empty()) arguments = Json::object();
    // Cut off, or otherwise not an object: the model is shown what the client has.
    if (!arguments.is_object()) arguments = {{"arguments", call.arguments}};
    return value_of(traits_.arguments_as_text ? Json(python_json(arguments)) : arguments, *chat_.vocabulary);
  }

  Value id_of(size_t call) const {
    const size_t number = earlier_calls_ + call;
    std::string id = call_id_in_prompt(chat_.syntax, calls_[call].name, number).value_or(calls_[call].id);
    if (id.empty() || (traits_.short_call_ids && id.size() != 9)) id = fmt::format("call{:05}", number % 100'000);
    return text_value(id, *chat_.vocabulary);
  }

  // Results come in the order of their calls.
  void name_result(const Message& result) {
    const bool paired = answered_ < calls_.size();
    fields_.emplace_back("tool_call_id", paired ? id_of(answered_) : text_value(result.call_id, *chat_.vocabulary));
    if (paired) fields_.emplace_back("name", text_value(calls_[answered_].name, *chat_.vocabulary));
  }

  const ChatTemplate& chat_;
  const TemplateTraits& traits_;
  const Value names_[4] = {Value::text("system"), Value::text("user"), Value::text("assistant"), Value::text("tool")};
  TemplateMessages result_;
  // The entry that is open.
  std::optional<Role> role_;
  std::string text_;
  std::string anchored_;
  std::vector<Value::Member> fields_;
  bool has_calls_ = false;
  bool joins_next_ = false;  // it is system text in the user's role
  // The last reply's calls.
  std::span<const ToolCall> calls_;
  size_t given_ = 0;
  size_t answered_ = 0;
  size_t earlier_calls_ = 0;
};

// For a template that leaves it to the system text to list the tools, as DeepSeek's do. Escaped.
std::string tools_as_text(const ChatTemplate& chat, std::span<const Tool> tools) {
  Markup out;
  out.untrusted("## Tools\n\nYou can call these functions:\n");
  for (const Tool& tool : tools) {
    if (!tool.definition.empty()) out.untrusted(tool.definition).untrusted("\n");
  }
  const ToolCall example{"function_name", R"({"parameter_name": "value"})"};
  write_calls(chat.syntax, {&example, 1}, false, out.untrusted("\nWrite a call in exactly this form:\n"));
  std::string text;
  append_escaped(out, *chat.vocabulary, text);
  return text;
}

}  // namespace

Value value_of(const Json& json, const engine::Vocabulary& vocabulary) {
  if (json.is_string()) return text_value(json.get_ref<const std::string&>(), vocabulary);
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_unsigned()) return Value::natural(json.get<uint64_t>());
  if (json.is_number_integer()) return Value::integer(json.get<int64_t>());
  if (json.is_binary()) return Value::digits(digits_of(json));
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (json.is_array()) {
    std::vector<Value> items;
    for (const Json& item : json) items.push_back(value_of(item, vocabulary));
    return Value::list(items);
  }
  if (!json.is_object()) return Value::none();
  std::vector<std::string> keys(json.size());
  std::vector<Value::Member> members;
  for (auto item = json.begin(); item != json.end(); ++item) {
    append_escaped(item.key(), vocabulary, keys[members.size()]);
    members.emplace_back(keys[members.size()], value_of(*item, vocabulary));
  }
  return Value::map(members);
}

Result<Value> tools_for(const ChatTemplate& chat, std::span<const Tool> tools) {
  std::vector<Value> listed;
  for (const Tool& tool : tools) {
    if (tool.definition.empty()) continue;
    Json definition = parse_json(tool.definition);
    if (!definition.is_object()) return fail("the tool {} has an object with too many members", tool.name);
    Json& function = definition["function"];
    // These are optional in a request, and many templates fail without them.
    if (chat.traits.needs_whole_tools && function.is_object()) {
      function.emplace("description", "");
      function.emplace("parameters", Json::object()).first->emplace("properties", Json::object());
    }
    if (!chat.traits.shows_definitions && function.contains("parameters")) {
      function["parameters"] = with_references_inlined(function["parameters"]);
    }
    listed.push_back(value_of(definition, *chat.vocabulary));
  }
  return listed.empty() ? Value::none() : Value::list(listed);
}

TemplateMessages messages_for(const ChatTemplate& chat, const Conversation& conversation, size_t first) {
  const std::vector<Message>& messages = conversation.messages;
  MessageList list(chat, messages.size());
  size_t next = first;
  for (; next < messages.size() && messages[next].role == Role::system; ++next) {
    std::string text;
    append_escaped(messages[next].content, *chat.vocabulary, text);
    list.add_instructions(text, chat.traits.several_systems);
  }
  if (!conversation.tools.empty() && !chat.traits.lists_tools && chat.syntax.has_calls()) {
    list.add_instructions(tools_as_text(chat, conversation.tools), false);
  }
  if (chat.traits.needs_question && std::ranges::count(messages, Role::user, &Message::role) == 0)
    list.add_empty_question();
  for (; next < messages.size(); ++next) {
    messages[next].role == Role::assistant ? list.add_reply(messages[next]) : list.add_text(messages[next], next);
  }
  return list.take();
}

}  // namespace hearth::chat
