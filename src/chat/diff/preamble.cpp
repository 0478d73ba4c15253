#include "chat/diff/preamble.h"

#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/bytes.h"
#include "chat/diff/note.h"
#include "chat/json_text.h"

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

// Without this sentence, a small model that has read a note on tools often calls none of them.
std::string tools_available(const std::vector<std::string>& tools) {
  constexpr size_t kMostNamed = 12;
  std::vector<std::string> names;
  if (tools.size() <= kMostNamed) std::ranges::transform(tools, std::back_inserter(names), tool_name);
  return fmt::format("\n{} Call one whenever it helps, in exactly the format that the system text gives for calls.",
                     names.empty() ? "You can call all the other tools as before."
                                   : fmt::format("The tools that you can call are now: {}.", fmt::join(names, ", ")));
}

// Adds to the note, and returns the bytes of new or changed definitions that it quotes.
size_t describe_tools(const std::vector<std::string>& before, const std::vector<std::string>& now, PreambleChange& note,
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
      note.tools += fmt::format("\n{}{} has changed.{}", kToolChanged, was.key(), lines);
      bytes += change.other_bytes();
    } else {
      note.tools += fmt::format("\n{}\n{}", was ? kToolRedefined : kToolAdded, now[i]);
      bytes += was && change.other_bytes() == 0 && !change.reordered ? 0 : now[i].size();
    }
    note.alters_tools = note.alters_tools || (was && (change.other_bytes() > 0 || change.reordered));
    note.stated.lines += std::max<size_t>(change.lines(), 1);
    all.added.insert(all.added.end(), change.added.begin(), change.added.end());
    all.removed.insert(all.removed.end(), change.removed.begin(), change.removed.end());
  }
  note.alters_tools = note.alters_tools || (!now.empty() && !gone.empty());
  if (now.empty() || !gone.empty()) note.tools.append("\n").append(now.empty() ? kNoTools : kToolsRemoved);
  for (const auto& [name, definition] : gone) {
    note.tools += now.empty() ? "" : '\n' + name;
    note.stated.bytes += definition->size();
  }
  note.stated.lines = std::max<size_t>(note.stated.lines + gone.size(), 1);
  only_ids = only_ids && bytes == 0;
  note.stated.kinds.insert(only_ids ? "ids" : "tools");
  if (!only_ids && !now.empty() && !note.tools.empty()) note.tools += tools_available(now);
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

Hash Preamble::hash() const {
  ByteWriter out;
  for (const auto* texts : {&system, &tools}) {
    out.put(static_cast<uint32_t>(texts->size()));
    for (const std::string& text : *texts) out.put_list(text);
  }
  return Hasher().add(out.text()).digest();
}

std::string tool_name(std::string_view definition) {
  const Json tool = parse_json(definition);
  const Json& function = tool.contains("function") ? tool["function"] : tool;
  return function.contains("name") && function["name"].is_string() ? function["name"].get<std::string>() : "";
}

std::string PreambleChange::text() const { return note_text(system) + tools; }

std::optional<PreambleChange> describe_change(const Preamble& before, const Preamble& now) {
  if (before.system.size() != now.system.size()) return std::nullopt;
  size_t total = 0;
  for (const std::string& text : now.system) total += text.size();
  for (const std::string& tool : now.tools) total += tool.size();

  PreambleChange change{compare_system(before.system, now.system)};
  TextChange all = change.system.prose;
  change.stated.lines = all.lines() + change.system.entries;
  size_t other_bytes = all.other_bytes() + change.system.entry_bytes;
  if (!all.updated.empty()) change.stated.kinds.insert("ids");
  if (other_bytes > 0) change.stated.kinds.insert("system_text");
  if (before.tools != now.tools) other_bytes += describe_tools(before.tools, now.tools, change, all);
  if (other_bytes > total / 2 || all.reordered || names_another_person(all) || change.stated.lines == 0 ||
      !can_be_quoted(change.system)) {
    return std::nullopt;
  }
  change.fit = other_bytes == 0 && !change.stated.kinds.contains("tools") ? Fit::ids_only : Fit::small_change;
  if (change.fit == Fit::small_change) change.stated.bytes += change.text().size() + 1;
  return change;
}

}  // namespace hearth::chat
