#include "chat/tool_results.h"

#include <algorithm>
#include <map>
#include <span>

namespace hearth::chat {
namespace {

constexpr std::string_view kNoResult = "[no result was returned]";

// The results among `answers`, which follow `reply`, in the order of its calls.
std::vector<Message> ordered_results(const Message& reply, std::span<Message> answers) {
  std::multimap<std::string_view, size_t> unanswered;
  for (size_t i = 0; i < reply.calls.size(); ++i) {
    if (!reply.calls[i].id.empty()) unanswered.emplace(reply.calls[i].id, i);
  }
  std::vector<Message*> places;
  std::vector<Message*> unpaired;
  for (Message& answer : answers) {
    if (answer.role != Role::tool) continue;
    const auto call = unanswered.lower_bound(answer.call_id);
    if (call == unanswered.end() || call->first != answer.call_id) {
      unpaired.push_back(&answer);
      continue;
    }
    places.resize(std::max(places.size(), call->second + 1));
    places[call->second] = &answer;
    unanswered.erase(call);
  }

  std::vector<Message> results;
  auto next = unpaired.begin();
  for (Message* result : places) {
    if (result == nullptr && next != unpaired.end()) result = *next++;
    results.push_back(result != nullptr
                          ? std::move(*result)
                          : Message{.role = Role::tool, .content = std::string(kNoResult), .place = reply.place});
  }
  for (; next != unpaired.end(); ++next) results.push_back(std::move(**next));
  return results;
}

}  // namespace

void pair_results(std::vector<Message>& messages) {
  std::vector<Message> paired;
  paired.reserve(messages.size());
  for (auto next = messages.begin(); next != messages.end();) {
    paired.push_back(std::move(*next++));
    if (paired.back().calls.size() < 2) continue;
    const std::span answers(next, std::ranges::find(next, messages.end(), Role::assistant, &Message::role));
    std::vector<Message> results = ordered_results(paired.back(), answers);
    // Other messages keep their places among the results.
    auto left = std::ranges::count(answers, Role::tool, &Message::role);
    auto result = results.begin();
    for (Message& answer : answers) {
      if (answer.role != Role::tool) {
        paired.push_back(std::move(answer));
        continue;
      }
      const auto end = --left == 0 ? results.end() : result + 1;
      for (; result != end; ++result) paired.push_back(std::move(*result));
    }
    next += std::ssize(answers);
  }
  messages = std::move(paired);
}

}  // namespace hearth::chat
