// Finds out what a template takes and prints, by rendering small conversations. Safe from any thread.
#pragma once

#include "chat/format/chat_template.h"

namespace hearth::chat {

// The parts of those conversations. No template holds these words itself.
namespace probe {

inline constexpr std::string_view kQuestion = "PROBE_QUESTION";
inline constexpr std::string_view kFollowUp = "PROBE_FOLLOW_UP";
inline constexpr std::string_view kAnswer = "PROBE_ANSWER";
inline constexpr std::string_view kReasoning = "PROBE_REASONING";
inline constexpr std::string_view kResult = "PROBE_RESULT";
inline constexpr std::string_view kInstructions = "PROBE_INSTRUCTIONS";
inline constexpr std::string_view kTool = "probe_tool";
inline constexpr std::string_view kValue = "probe_value";
inline constexpr std::string_view kId = "probecall";

// With the word for its role, or the given one.
Message said(Role role, std::string_view words = {});
// A reply of one call, and no text.
Message call();
Tool tool();

// What the template prints for these messages. Empty if it fails.
std::string printed(const ChatTemplate& chat, std::vector<Message> messages, bool generation_prompt = true,
                    std::optional<bool> thinking = {});

}  // namespace probe

// Fails, naming the line, for a template that cannot print a plain question. The vocabulary must outlive the result.
Result<ChatTemplate> load_chat_template(std::string_view source, const engine::Vocabulary& vocabulary);

}  // namespace hearth::chat
