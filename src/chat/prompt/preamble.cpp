#include "chat/prompt/preamble.h"

#include "base/bytes.h"
#include "chat/prompt/text_change.h"

namespace hearth::chat {
namespace {

// Some 2,000 tokens: room for a git status, or for one tool's new description.
constexpr size_t kLongestNote = 8192;

}  // namespace

Preamble Preamble::of(const Conversation& conversation) {
  Preamble preamble;
  for (const Message& message : conversation.messages) {
    if (message.role != Role::system) break;
    preamble.system.push_back(message.content);
  }
  for (const Tool& tool : conversation.tools) {
    if (!tool.definition.empty()) preamble.tools.push_back(tool.definition);
  }
  return preamble;
}

Preamble Preamble::decode(std::string_view text) {
  Preamble preamble;
  ByteReader in(std::as_bytes(std::span(text)));
  for (auto* texts : {&preamble.system, &preamble.tools}) {
    for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) texts->push_back(in.get_list<std::string>());
  }
  return preamble;
}

std::string Preamble::encode() const {
  ByteWriter out;
  for (const auto* texts : {&system, &tools}) {
    out.put(static_cast<uint32_t>(texts->size()));
    for (const std::string& text : *texts) out.put_list(text);
  }
  return std::string(out.text());
}

std::optional<Note> describe_change(const Preamble& kept, const Preamble& now, Stabilize mode) {
  if (mode == Stabilize::off || kept.system.size() != now.system.size() || kept.tools.empty() != now.tools.empty())
    return std::nullopt;
  TextChange change;
  size_t total = 0;
  for (size_t i = 0; i < now.system.size(); ++i) {
    if (kept.system[i] != now.system[i]) compare(kept.system[i], now.system[i], change);
    total += now.system[i].size();
  }
  if (kept.tools != now.tools) {
    std::string lists[2];
    for (const std::string& tool : kept.tools) lists[0] += tool + '\n';
    for (const std::string& tool : now.tools) lists[1] += tool + '\n';
    compare(lists[0], lists[1], change);
  }
  for (const std::string& tool : now.tools) total += tool.size();

  Note note{"Update to the system text, in place of any earlier update.", change.lines()};
  size_t other_bytes = 0;
  const auto list = [&](std::string_view heading, const std::vector<std::string>& lines) {
    if (!lines.empty()) note.text.append("\n").append(heading);
    for (const std::string& line : lines) {
      note.text += '\n' + line;
      other_bytes += &lines == &change.updated ? 0 : line.size();
    }
  };
  list("These lines no longer apply:", change.removed);
  list("These lines are new:", change.added);
  list("These lines now read:", change.updated);
  const bool covered = other_bytes == 0 || (mode == Stabilize::all && other_bytes <= total / 2);
  if (!covered || change.reordered || names_another_person(change) || note.lines == 0 ||
      note.text.size() > kLongestNote)
    return std::nullopt;
  note.fit = other_bytes == 0 ? Fit::ids_only : Fit::small_change;
  return note;
}

}  // namespace hearth::chat
