#pragma once

#include <span>

#include "base/result.h"
#include "base/tokens.h"
#include "chat/conversation.h"

namespace hearth::chat {

// What a reply may be, once its reasoning has ended: any of these.
struct Shapes {
  std::optional<std::string> json_schema;
  std::vector<Tool> calls;  // one or more calls of these tools
  Token call_marker = 0;
  Token end_call_marker = 0;
};

struct Gbnf {
  std::string text;
  std::vector<std::string> unenforced;  // keywords of the schemas, such as "pattern"
};

Result<Gbnf> write_grammar(const Shapes& shapes);

}  // namespace hearth::chat
