#include "chat/format/chat_template.h"

#include <future>
#include <nlohmann/json.hpp>

#include "chat/format/date.h"
#include "chat/format/template_messages.h"
#include "chat/json_text.h"

namespace hearth::chat {
namespace {

using jinja::Value;

// Clients name efforts that a template may refuse, so it gets the nearest that it takes.
std::optional<std::string_view> effort_for(const Conversation& conversation,
                                           std::span<const std::string_view> accepted) {
  const auto rank = [](std::string_view effort) { return std::ranges::find(kEfforts, effort) - std::begin(kEfforts); };
  const auto has = [&](std::string_view effort) { return std::ranges::count(accepted, effort) > 0; };
  if (conversation.thinking == false)
    return has(kEfforts[0]) && !has("medium") ? std::optional(kEfforts[0]) : std::nullopt;
  const auto wanted = rank(conversation.effort);
  std::optional<std::string_view> nearest;
  for (const std::string_view effort : accepted) {
    if (rank(effort) > 0 && (!nearest || std::abs(rank(effort) - wanted) <= std::abs(rank(*nearest) - wanted)))
      nearest = effort;
  }
  return wanted > 0 && wanted < std::ssize(kEfforts) ? nearest : std::nullopt;
}

}  // namespace

Result<Printed> ChatTemplate::print(const Conversation& conversation, bool generation_prompt, bool anchors) const {
  const auto given =
      traits.prints_date && !conversation.messages.empty() ? date_in(conversation.messages[0]) : std::nullopt;
  std::vector<Value::Member> variables = {{"documents", Value::none()}};
  if (const auto effort = effort_for(conversation, traits.efforts))
    variables.emplace_back("reasoning_effort", Value::text(*effort));
  // DeepSeek's name for the switch.
  if (conversation.thinking) variables.emplace_back("thinking", Value::boolean(*conversation.thinking));
  const Json asked =
      conversation.template_variables.empty() ? Json::object() : parse_json(conversation.template_variables);
  for (auto item = asked.begin(); item != asked.end(); ++item)
    variables.emplace_back(item.key(), value_of(*item, *vocabulary));

  // A request cannot replace these.
  if (conversation.thinking) variables.emplace_back("enable_thinking", Value::boolean(*conversation.thinking));
  variables.emplace_back("bos_token", Value::text(vocabulary->bos_text()));
  variables.emplace_back("eos_token", Value::text(vocabulary->eos_text()));
  variables.emplace_back("strftime_now", Value::clock(given ? *given : date_in(todays_date()).value_or(0)));
  variables.emplace_back("add_generation_prompt", Value::boolean(generation_prompt));
  auto tools = tools_for(*this, conversation.tools);
  HEARTH_TRY(tools);
  variables.emplace_back("tools", std::move(*tools));
  const TemplateMessages messages = messages_for(*this, conversation, given ? 1 : 0);
  const size_t bytes = text_bytes(conversation) + 64 * conversation.messages.size();
  const auto with_messages = [&](const std::vector<Value>& list) {
    variables.emplace_back("messages", Value::list(list));
    return Value::map(variables);
  };

  std::future<Result<std::string>> anchored;
  if (anchors) {
    anchored = std::async([this, bytes, all = with_messages(messages.anchored)] { return source.render(all, bytes); });
  }
  auto exact = source.render(with_messages(messages.exact), bytes);
  HEARTH_TRY(exact);
  Printed printed{std::move(*exact)};
  if (!anchors) return printed;
  printed.texts.resize(conversation.messages.size());
  const auto places = find_anchors(printed.text, anchored.get().value_or(""), printed.texts.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (const auto& words = places[i]) printed.texts[i] = {*words, messages.roles[i]};
  }
  return printed;
}

}  // namespace hearth::chat
