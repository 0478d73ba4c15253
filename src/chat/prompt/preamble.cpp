#include "chat/prompt/preamble.h"

#include <map>
#include <nlohmann/json.hpp>

#include "base/bytes.h"
#include "chat/json_text.h"
#include "chat/prompt/text_change.h"

namespace hearth::chat {
namespace {

// A definition is one line of JSON. Its description is compared by the lines that it has as text.
std::string with_line_breaks(std::string_view definition) {
  std::string text;
  for (size_t at = 0; at < definition.size(); ++at) {
    const std::string_view next = definition.substr(at, definition[at] == '\\' ? 2 : 1);
    text += next == "\\n" ? "\n" : next;
    at += next.size() - 1;
  }
  return text;
}

// Adds to the note, and returns the bytes of new or changed definitions that it quotes.
size_t describe_tools(const std::vector<std::string>& before, const std::vector<std::string>& now, Note& note,
                      TextChange& all) {
  std::multimap<std::string, const std::string*> gone;
  for (const std::string& tool : before) gone.emplace(tool_name(tool), &tool);
  size_t bytes = 0;
  bool only_ids = before.size() == now.size();
  for (size_t i = 0; i < now.size(); ++i) {
    const auto was = gone.extract(tool_name(now[i]));
    only_ids = only_ids && was && was.mapped() == &before[i];
    if (was && *was.mapped() == now[i]) continue;
    TextChange change;
    if (was) compare(with_line_breaks(*was.mapped()), with_line_breaks(now[i]), change);
    const std::string lines = change.text();
    if (was && !change.reordered && !lines.empty() && lines.size() < now[i].size()) {
      note.text += "\nThe definition of the tool " + was.key() + " has changed." + lines;
      bytes += change.other_bytes();
    } else {
      note.text += (was ? "\nThis tool has a new definition:\n" : "\nThis tool is new:\n") + now[i];
      bytes += was && change.other_bytes() == 0 && !change.reordered ? 0 : now[i].size();
    }
    note.stated.lines += std::max<size_t>(change.lines(), 1);
    all.added.insert(all.added.end(), change.added.begin(), change.added.end());
    all.removed.insert(all.removed.end(), change.removed.begin(), change.removed.end());
  }
  if (now.empty()) note.text += "\nNo tool is available any more. Answer in text, and do not call a tool.";
  if (!now.empty() && !gone.empty()) note.text += "\nThese tools are no longer available, and cannot be called:";
  for (const auto& [name, definition] : gone) {
    note.text += now.empty() ? "" : '\n' + name;
    note.stated.bytes += definition->size();
  }
  note.stated.lines = std::max<size_t>(note.stated.lines + gone.size(), 1);
  note.stated.kinds.insert(only_ids && bytes == 0 ? "ids" : "tools");
  return bytes;
}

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

std::string tool_name(std::string_view definition) {
  const Json tool = parse_json(definition);
  const Json& function = tool.contains("function") ? tool["function"] : tool;
  return function.contains("name") && function["name"].is_string() ? function["name"].get<std::string>() : "";
}

std::optional<Note> describe_change(const Preamble& before, const Preamble& now) {
  if (before.system.size() != now.system.size()) return std::nullopt;
  TextChange change;
  size_t total = 0;
  for (size_t i = 0; i < now.system.size(); ++i) {
    if (before.system[i] != now.system[i]) compare(before.system[i], now.system[i], change);
    total += now.system[i].size();
  }
  for (const std::string& tool : now.tools) total += tool.size();

  Note note{change.text(), {.lines = change.lines()}};
  size_t other_bytes = change.other_bytes();
  if (!change.updated.empty()) note.stated.kinds.insert("ids");
  if (other_bytes > 0) note.stated.kinds.insert("system_text");
  if (before.tools != now.tools) other_bytes += describe_tools(before.tools, now.tools, note, change);
  if (other_bytes > total / 2 || change.reordered || names_another_person(change) || note.stated.lines == 0) {
    return std::nullopt;
  }
  note.fit = other_bytes == 0 && !note.stated.kinds.contains("tools") ? Fit::ids_only : Fit::small_change;
  if (note.fit == Fit::small_change) note.stated.bytes += note.text.size() + 1;
  return note;
}

}  // namespace hearth::chat
