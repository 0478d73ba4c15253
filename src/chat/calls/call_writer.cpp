#include "chat/calls/call_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "chat/exact_json.h"

namespace hearth::chat {
namespace {

std::string id_of_call(CallIds ids, size_t index) {
  return ids == CallIds::index ? std::to_string(index) : fmt::format("{:09}", index);
}

std::string python_string(std::string_view text, char quote) {
  const std::string escaped = escape_json(text);
  if (quote == '"') return '"' + escaped + '"';
  std::string literal = "'";
  for (size_t at = 0; at < escaped.size(); ++at) {
    const bool is_escape = escaped[at] == '\\';
    at += is_escape ? 1 : 0;
    if (is_escape ? escaped[at] != '"' : escaped[at] == '\'') literal += '\\';
    literal += escaped[at];
  }
  return literal + '\'';
}

std::string python_literal(const Json& value, char quote) {
  if (value.is_string()) return python_string(value.get_ref<const std::string&>(), quote);
  if (!value.is_structured()) return python_str(value);
  std::string items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) items += ", ";
    if (value.is_object()) items += python_string(item.key(), quote) + ": ";
    items += python_literal(*item, quote);
  }
  return value.is_object() ? '{' + items + '}' : '[' + items + ']';
}

void write_keyword_arguments(const CallSyntax& syntax, const Json& arguments, Markup& out) {
  const char* comma = "";
  out.untrusted("(");
  for (const auto& [key, value] : arguments.items()) {
    out.untrusted(std::exchange(comma, ", ")).untrusted(key).untrusted("=");
    out.untrusted(syntax.python_constants ? python_literal(value, syntax.quote) : python_json(value));
  }
  out.untrusted(")");
}

void write_tagged_arguments(const CallSyntax& syntax, const Json& arguments, Markup& out) {
  for (const auto& [key, value] : arguments.items()) {
    const bool marked = !value.is_string() && !syntax.before_json_value.empty();
    const bool as_python = value.is_string() || (syntax.python_constants && !value.is_structured());
    out.trusted(syntax.before_key).untrusted(key).trusted(marked ? syntax.before_json_value : syntax.before_value);
    out.untrusted(as_python ? python_str(value) : python_json(value)).trusted(syntax.after_value);
  }
}

void write_call_arguments(const CallSyntax& syntax, std::string_view text, Markup& out) {
  const Json arguments = parse_arguments(trim(text).empty() || trim(text) == "null" ? "{}" : text);
  if (!arguments.is_object()) {
    // Cut off, or otherwise not an object: the model is shown what the client has.
    out.untrusted(text).untrusted(syntax.after_value.ends_with('\n') ? "\n" : "");
  } else if (syntax.style == CallStyle::gemma) {
    write_gemma_value(arguments, false, out);
  } else if (syntax.style == CallStyle::python) {
    write_keyword_arguments(syntax, arguments, out);
  } else if (syntax.style == CallStyle::tags || syntax.style == CallStyle::xml) {
    write_tagged_arguments(syntax, arguments, out);
  } else {
    out.untrusted(python_json(arguments));
  }
}

}  // namespace

void write_calls(const CallSyntax& syntax, std::span<const ToolCall> calls, bool continuing, Markup& out) {
  if (calls.empty()) return;
  out.trusted(continuing && syntax.open.empty() ? syntax.separator : syntax.open);
  for (size_t index = 0; index < calls.size(); ++index) {
    const auto with_id = [&](std::string_view text) {
      const size_t at = text.find(kCallId);
      std::string whole(text);
      return at == std::string_view::npos ? whole : whole.replace(at, kCallId.size(), id_of_call(syntax.ids, index));
    };
    if (index > 0) out.trusted(syntax.separator);
    out.trusted(syntax.before_name).untrusted(calls[index].name).trusted(with_id(syntax.after_name));
    write_call_arguments(syntax, calls[index].arguments, out);
    out.trusted(with_id(syntax.after_arguments));
  }
  out.trusted(syntax.close);
}

std::optional<std::string> call_id_in_prompt(const CallSyntax& syntax, std::string_view name, size_t index) {
  if (syntax.ids == CallIds::none) return std::nullopt;
  const std::string id = id_of_call(syntax.ids, index);
  return syntax.ids == CallIds::index ? fmt::format("functions.{}:{}", name, id) : id;
}

std::vector<std::pair<std::string, const Json*>> members_by_key(const Json& value) {
  std::vector<std::pair<std::string, const Json*>> all;
  for (auto item = value.begin(); item != value.end(); ++item)
    all.emplace_back(value.is_object() ? item.key() : "", &*item);
  std::ranges::stable_sort(all, {}, [](const auto& member) { return lower_case(member.first); });
  return all;
}

void write_gemma_value(const Json& value, bool quoted_keys, Markup& out) {
  const auto quoted = [&](std::string_view text) { out.trusted(kGemmaQuote).untrusted(text).trusted(kGemmaQuote); };
  if (value.is_string()) return quoted(value.get_ref<const std::string&>());
  if (!value.is_structured()) return void(out.untrusted(python_json(value)));
  const char* comma = "";
  out.untrusted(value.is_array() ? "[" : "{");
  for (const auto& [key, item] : members_by_key(value)) {
    out.untrusted(std::exchange(comma, ","));
    if (value.is_object()) quoted_keys ? quoted(key) : void(out.untrusted(key));
    out.untrusted(value.is_object() ? ":" : "");
    write_gemma_value(*item, quoted_keys, out);
  }
  out.untrusted(value.is_array() ? "]" : "}");
}

}  // namespace hearth::chat
