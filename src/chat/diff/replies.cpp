#include "chat/diff/replies.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace hearth::chat {
namespace {

void add_text(std::string_view text, Hasher& hasher) {
  std::string lines;
  lines.reserve(text.size());
  for (text = trim_right(text); !text.empty();) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.append(trim_right(text.substr(0, end))).push_back('\n');
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  hasher.add(lines);
}

void add_value(const Json& value, Hasher& hasher) {
  hasher.add(value.type_name()).add(value.size());
  if (value.is_object()) {
    std::map<std::string_view, const Json*> sorted;
    for (auto item = value.begin(); item != value.end(); ++item) sorted[item.key()] = &*item;
    for (const auto& [key, item] : sorted) add_value(*item, hasher.add(key));
  } else if (value.is_array()) {
    for (const Json& item : value) add_value(item, hasher);
  } else if (value.is_string()) {
    add_text(value.get_ref<const std::string&>(), hasher);
  } else {
    // JavaScript writes 1.0 back as 1.
    hasher.add(value.is_number_float() ? fmt::format("{}", value.get<double>()) : value.dump());
  }
}

std::string_view reasoning_text(const Message& message) {
  return message.reasoning ? std::string_view(*message.reasoning) : std::string_view();
}

// One text of a reply, as it was sampled and as it came back.
class ReturnedText {
 public:
  ReturnedText(std::string_view sampled, std::string_view sent)
      : indent_(sampled.size() - trim_left(sampled).size()), sampled_(trim(sampled)), sent_(trim(sent)) {
    common_ = std::ranges::mismatch(sampled_, sent_).in1 - sampled_.begin();
  }

  std::string_view sent() const { return sent_; }
  bool is_prefix() const { return common_ == sent_.size(); }
  bool equal() const { return sampled_ == sent_; }

  // What is left to write once `written` bytes were released and `held` follows, if the sent text has all of that.
  std::optional<std::string_view> rest(size_t written, std::string_view held) const {
    if (written == 0) held = trim_left(held);
    written -= std::min(written, indent_);
    if (written > common_) return std::nullopt;
    const std::string_view rest = sent_.substr(written);
    if (rest.starts_with(held)) return rest.substr(held.size());
    return trim_right(held) == rest ? std::optional(std::string_view()) : std::nullopt;
  }

 private:
  size_t indent_;
  std::string_view sampled_;
  std::string_view sent_;
  size_t common_ = 0;
};

}  // namespace

Hash meaning_of(const ToolCall& call) {
  Hasher hasher;
  hasher.add(call.name);
  const Json arguments = parse_json(trim(call.arguments).empty() ? "{}" : call.arguments);
  if (arguments.is_discarded()) return hasher.add(call.arguments).digest();
  add_value(arguments, hasher);
  return hasher.digest();
}

Hash meaning_of(const Message& reply) {
  Hasher hasher;
  add_text(trim(reply.content), hasher);
  for (const ToolCall& call : reply.calls) hasher.add(meaning_of(call));
  return hasher.digest();
}

Hash reasoning_of(const Message& reply) {
  const std::string_view text = trim(reasoning_text(reply));
  if (text.empty()) return {};
  Hasher hasher;
  add_text(text, hasher);
  return hasher.digest();
}

Agreement agreement(const Reply& sampled, const Message& sent) {
  const Message& own = sampled.message();
  const ReturnedText reasoning(reasoning_text(own), reasoning_text(sent));
  const ReturnedText content(own.content, sent.content);
  size_t same_calls = 0;
  while (same_calls < std::min(own.calls.size(), sent.calls.size()) &&
         meaning_of(own.calls[same_calls]) == meaning_of(sent.calls[same_calls])) {
    ++same_calls;
  }
  const bool cut_short = content.is_prefix() && same_calls == sent.calls.size() &&
                         (!content.sent().empty() || same_calls > 0 || own.content.size() + own.calls.size() == 0);
  const bool same_reasoning = reasoning.equal() || (reasoning.sent().empty() && cut_short);

  for (size_t tokens = sampled.tokens().size(); tokens > 0; --tokens) {
    const auto& at = sampled.trail()[tokens];
    if (!at || at->calls > same_calls) continue;
    Message rest{Role::assistant, std::string(), std::nullopt, {}};
    if (at->stage == Stage::reasoning) {
      const auto left = reasoning.sent().empty() && cut_short && content.sent().empty() && sent.calls.empty()
                            ? std::optional(std::string_view())
                            : reasoning.rest(at->reasoning, at->held);
      if (!left) continue;
      rest.reasoning = *left;
      rest.content = content.sent();
    } else {
      const auto left = content.rest(at->content, at->held);
      if (!same_reasoning || !left || (at->calls > 0 && !left->empty())) continue;
      rest.content = *left;
    }
    rest.calls.assign(sent.calls.begin() + at->calls, sent.calls.end());
    return {tokens, at->stage, std::move(rest)};
  }
  return {};
}

}  // namespace hearth::chat
