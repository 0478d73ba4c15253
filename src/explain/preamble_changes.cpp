#include "explain/preamble_changes.h"

#include <algorithm>
#include <map>

#include "chat/diff/text_change.h"

namespace hearth::explain {
namespace {

constexpr size_t kMostToolsNamed = 32;

Reason text_change(Cause cause, std::string place, std::string_view before, std::string_view after,
                   const chat::IdsOfLine& ids_in = {}) {
  const chat::Difference difference = chat::first_difference(before, after, ids_in);
  Reason reason{difference.only_ids ? Cause::changed_id : cause, std::move(place)};
  std::tie(reason.before, reason.after) = chat::contrast(before, difference.before, after, difference.after);
  return reason;
}

std::vector<Reason> tool_changes(const std::vector<std::string>& before, const std::vector<chat::Tool>& now) {
  std::multimap<std::string, size_t> gone;
  for (size_t i = 0; i < before.size(); ++i) gone.emplace(chat::tool_name(before[i]), i);
  std::vector<Reason> reasons;
  std::vector<std::pair<size_t, size_t>> kept;  // their indexes before and now
  for (size_t i = 0; i < now.size(); ++i) {
    if (now[i].definition.empty()) continue;
    const auto was = gone.extract(chat::tool_name(now[i].definition));
    const std::string_view old = was ? std::string_view(before[was.mapped()]) : "";
    if (was) kept.emplace_back(was.mapped(), i);
    if (old == now[i].definition) continue;
    reasons.push_back(text_change(Cause::changed_tools, place_of(now, i, "tools"), old, now[i].definition));
    reasons.back().tool = now[i].name;
  }
  for (const auto& [name, index] : gone) {
    reasons.push_back({Cause::changed_tools, "tools", name, chat::excerpt(before[index], 0)});
  }
  auto old_order = kept;
  std::ranges::sort(old_order);
  if (const auto [is, was] = std::ranges::mismatch(kept, old_order); is != kept.end()) {
    const std::string& name = now[is->second].name;
    reasons.push_back({Cause::changed_tools, place_of(now, is->second, "tools"), name, now[was->second].name, name});
  }
  reasons.resize(std::min(reasons.size(), kMostToolsNamed));
  return reasons;
}

}  // namespace

std::vector<Reason> preamble_changes(const chat::Preamble& before, const chat::Conversation& now, bool ids_are_free) {
  std::vector<Reason> reasons = tool_changes(before.tools, now.tools);
  const std::vector<std::string> system = chat::Preamble::of(now).system;
  const chat::HarmlessIds harmless(before.system);
  const auto ids_in = [&](std::string_view line) { return harmless.in(line); };
  for (size_t i = 0; i < std::max(system.size(), before.system.size()); ++i) {
    const std::string_view was = i < before.system.size() ? std::string_view(before.system[i]) : "";
    const std::string_view is = i < system.size() ? std::string_view(system[i]) : "";
    const Cause cause = i >= system.size()          ? Cause::removed_message
                        : i >= before.system.size() ? Cause::added_message
                                                    : Cause::edited_message;
    const size_t message = std::min({i, system.size(), now.messages.size() - 1});
    if (was != is) reasons.push_back(text_change(cause, place_of(now.messages, message, "messages"), was, is, ids_in));
  }
  const auto is_id = [](const Reason& reason) { return reason.cause == Cause::changed_id; };
  if (ids_are_free && !std::ranges::all_of(reasons, is_id)) std::erase_if(reasons, is_id);
  return reasons;
}

}  // namespace hearth::explain
