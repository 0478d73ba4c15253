// JSON schemas to grammars in libllama's GBNF. A format supplies the syntax of its calls. Safe from any thread.
#pragma once

#include <span>

#include "base/result.h"
#include "base/tokens.h"
#include "chat/conversation.h"
#include "chat/schema/types.h"

namespace hearth::chat {

std::string gbnf_literal(std::string_view text);
std::string gbnf_any_of(const std::vector<std::string>& choices);

// What one parameter of a tool may be. With neither options nor JSON, it is any text.
struct ParameterRules {
  std::string name;
  bool required = false;
  Types types;
  std::vector<std::string> options;  // GBNF literals for its enum, with strings bare
  std::string json;                  // the rule for its value, where that cannot be a string
};

// The grammar that is being written, as a format sees it. A rule is known by its name.
class GrammarBuilder {
 public:
  virtual std::string rule(const std::string& body) = 0;
  // In the schema's order.
  virtual std::vector<ParameterRules> parameters(const Tool& tool) = 0;
  // Any text up to and with the first `end`, which is a line break and then a tag.
  virtual std::string text_through(std::string_view end) = 0;
  // libllama writes a bounded repetition out, so it counts towards the limit on a grammar's size.
  virtual void count_repeats(size_t repeats) = 0;

 protected:
  ~GrammarBuilder() = default;
};

// Returns the GBNF for one or more calls of these tools, each between the two markers.
using CallGrammar = std::string (*)(std::span<const Tool> tools, Token call, Token end_call, GrammarBuilder& grammar);

// What a reply may be, once its reasoning has ended: any of these.
struct Shapes {
  std::optional<std::string> json_schema;
  std::vector<Tool> calls;             // one or more calls of these tools
  CallGrammar call_grammar = nullptr;  // this and the markers are needed only with calls
  Token call_marker = 0;
  Token end_call_marker = 0;
};

struct Gbnf {
  std::string text;
  std::vector<std::string> unenforced;  // keywords of the schemas, such as "pattern"
};

Result<Gbnf> write_grammar(const Shapes& shapes);

}  // namespace hearth::chat
