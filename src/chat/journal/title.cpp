#include "chat/journal/title.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/text.h"

namespace hearth::chat {
namespace {

constexpr size_t kTitleBytes = 120;
// Each tag without an end costs a search of the rest.
constexpr size_t kMostTags = 64;
// Agents put the person's words inside these tags, and their own inside others.
constexpr std::string_view kPersonsTags[] = {"task", "user_input", "user_message", "user_query"};
// Messages that an agent writes in the person's name.
constexpr std::string_view kAgentOpenings[] = {"# AGENTS.md instructions", "This is the Qwen Code."};

// Without the blocks and images that come before the person's words, and the agent's blocks after them.
std::string_view persons_words(std::string_view text, const Images& images) {
  for (size_t tags = 0; tags < kMostTags; ++tags) {
    text = trim(text);
    const auto image =
        std::ranges::find_if(images, [&](const auto& at) { return text.starts_with(image_reference(*at)); });
    if (image != images.end()) {
      text.remove_prefix(image_reference(**image).size());
      continue;
    }
    const size_t start = text.find('>');
    if (!text.starts_with('<') || start == std::string_view::npos) break;
    const std::string_view name = text.substr(1, text.find_first_of("> \n") - 1);
    const size_t end = text.find(fmt::format("</{}>", name), start);
    if (end == std::string_view::npos) break;
    if (std::ranges::count(kPersonsTags, name) > 0) return text.substr(start + 1, end - start - 1);
    text.remove_prefix(end + name.size() + 3);
  }
  const auto opens = [&](std::string_view opening) { return text.starts_with(opening); };
  return std::ranges::any_of(kAgentOpenings, opens) ? "" : text.substr(0, text.find("<system-reminder>"));
}

}  // namespace

std::string title_of(const Conversation& conversation) {
  for (const Message& message : conversation.messages) {
    if (message.role != Role::user) continue;
    std::istringstream words(
        std::string(persons_words(message.content, conversation.images).substr(0, 8 * kTitleBytes)));
    std::string title;
    for (std::string word; words >> word;) title += title.empty() ? word : ' ' + word;
    if (title.empty()) continue;
    std::string start = title.substr(0, kTitleBytes);
    return take_utf8(start) + (title.size() > kTitleBytes ? "…" : "");
  }
  return "";
}

}  // namespace hearth::chat
