// Reads the arguments of one call in CallStyle::tags as they arrive. For one thread at a time.
#pragma once

#include <set>

#include "chat/calls/call_syntax.h"
#include "chat/repairs.h"
#include "chat/schema/types.h"

namespace hearth::chat {

// A value may hold any tag. It ends at a closing tag that the next key or the end of the call follows, and that closes
// no tag which the value has opened itself. What it is given must outlive it.
class TaggedArguments {
 public:
  enum class State { open, done, broken };

  // `parameters` is null for a tool that is not known.
  TaggedArguments(const CallSyntax& syntax, const Parameters* parameters) : syntax_(syntax), parameters_(parameters) {}

  // Takes what it has read from the front of `text`, which is never the end of the call, and appends the JSON that is
  // certain. `ended`: the model has ended its reply.
  State read(std::string& text, bool ended, std::string& json, Repairs& repairs);

 private:
  // These return nothing where there may be more to read.
  std::optional<State> read_key(std::string& text, bool ended, std::string& json);
  std::optional<State> read_value(std::string& text, bool ended, std::string& json, Repairs& repairs);
  std::optional<size_t> find_closer(std::string_view text, bool ended);
  bool swallows_parameter(std::string_view value) const;

  const CallSyntax& syntax_;
  const Parameters* parameters_;
  std::set<std::string, std::less<>> keys_;

  // Of the value that is open, with which the text begins.
  struct Value {
    Types types;
    size_t scanned = 0;
    size_t sent = 0;
    size_t quoted = 0;                     // keys that it has opened itself
    size_t first_end = std::string::npos;  // where it ends, if one of those is never closed
  };
  std::optional<Value> value_;
};

}  // namespace hearth::chat
