// Reads calls whose tags may be wrong, or may be quoted by a value. Safe from any thread.
//
// There is one rule. Each tag is either markup or text, and the reading that has the least to explain wins. It has to
// explain each tag that is missing, misspelt or extra, and each one that it leaves in a value without a partner there.
// If two readings are as good, or the best leaves a call's markup lying about, the text is unreadable.
#pragma once

#include <span>

#include "chat/conversation.h"
#include "chat/repairs.h"
#include "chat/schema/types.h"

namespace hearth::chat {

// The parameters of each tool, read when they are first wanted. The tools must outlive it. For one thread.
class ToolParameters {
 public:
  explicit ToolParameters(std::span<const Tool> tools) : tools_(tools) {}

  // Null for a tool that is not known.
  const Parameters* find(std::string_view name);

 private:
  std::span<const Tool> tools_;
  std::map<std::string_view, Parameters> known_;
};

struct XmlStep {
  enum class Kind {
    none,
    call,       // begins; the text is its name
    key,        // a value begins
    value,      // the whole of it
    cut_value,  // as far as it was written
    arguments,  // all of the call's, as nearly JSON
    json_call,  // a whole call, as nearly JSON
    end_call,
    content,
  };

  Kind kind = Kind::none;
  std::string_view text;

  bool operator==(const XmlStep&) const = default;
};

struct XmlReading {
  std::vector<XmlStep> steps;  // views of the text
  Repairs repairs;
};

// What has been settled before `offset`: nothing, or a call's name, or also keys, of which the last has its value open.
struct XmlStart {
  size_t offset = 0;
  std::string name;
  std::vector<std::string> keys;
};

// `complete` is false for a text that was cut off. Nothing if the text is unreadable.
std::optional<XmlReading> read_xml_calls(std::string_view text, const XmlStart& start, bool complete,
                                         ToolParameters& tools);

// The name and the JSON arguments in an object such as {"name": "read", "arguments": {"path": "a"}}.
std::optional<ToolCall> read_json_call(std::string_view text);

}  // namespace hearth::chat
