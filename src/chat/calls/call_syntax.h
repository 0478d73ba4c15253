// How a family of models writes its tool calls, as data. Plain values, for any thread.
#pragma once

#include <string_view>

namespace hearth::chat {

// How the arguments of a call are written.
enum class CallStyle {
  none,
  json,      // {"path": "a"}
  gemma,     // {path:<|"|>a<|"|>}, which is JSON with bare keys and with a marker for the quotes
  python,    // (path="a")
  tags,      // each key and each value stands between tags, and a string is not escaped
  xml,       // Qwen's tags, as in xml_tags.h, which have a reader that repairs them
  channels,  // JSON in a message of its own, as in format/harmony.h
};

// In a text of a CallSyntax, the place of an id that the model makes up.
inline constexpr std::string_view kCallId = "$ID";

enum class CallIds {
  none,
  index,            // the number of calls before it
  nine_characters,  // letters and digits
};

// The calls of a reply are `open`, the calls with `separator` between them, and `close`. One call is
//
//   before_name NAME after_name ARGUMENTS after_arguments
//
// Where the style has tags, each argument is
//
//   before_key KEY before_value VALUE after_value
struct CallSyntax {
  std::string_view name;  // of the family, for the log
  CallStyle style = CallStyle::none;
  // The markers that begin and end calls. Each may be one token or several. Unless the calls are `bare`, the texts
  // below begin with `call`.
  std::string_view call;
  std::string_view end_call;

  std::string_view open;
  std::string_view before_name;
  std::string_view after_name;
  std::string_view after_arguments;
  std::string_view separator;
  std::string_view close;

  std::string_view before_key;
  std::string_view before_value;
  std::string_view before_json_value;  // in place of before_value, in a family that marks a value that is no string
  std::string_view after_value;

  CallIds ids = CallIds::none;
  bool bare = false;              // a reply may begin with a call that has no markers around it
  bool single = false;            // the template refuses a reply that has two calls
  bool python_constants = false;  // the template writes True, False and None
  char quote = '"';               // of a string in a Python call

  bool has_calls() const { return style != CallStyle::none; }
};

}  // namespace hearth::chat
