// The tools that a reply may call, and what their arguments must be. For one thread at a time.
#pragma once

#include <map>

#include "chat/conversation.h"
#include "chat/schema/schema.h"

namespace hearth::chat {

class ToolRules {
 public:
  struct Arguments {
    const Union& objects;  // never empty
    bool binding = false;  // the client relies on the schema; otherwise it only guides the model
  };

  // With `required`, every tool is binding; otherwise the strict ones are. Only those are compiled now. A failure's
  // message begins with the tool's name.
  static Result<std::shared_ptr<ToolRules>> make(std::span<const Tool> tools, bool required);

  std::vector<std::string_view> names() const;
  bool has(std::string_view name) const { return tools_.contains(name); }
  bool has_name_starting(std::string_view start) const;
  // The name must be one of them. The result lasts as long as this does.
  Arguments arguments(std::string_view name);

 private:
  struct Entry {
    std::string parameters;  // until it has been compiled
    std::shared_ptr<const Schema> schema;
    bool binding = false;
    Union objects;
  };

  std::map<std::string, Entry, std::less<>> tools_;
  SchemaBudget budget_;
};

// The schema, or why it cannot be enforced. Under `strict`, that is so if any of its keywords cannot; otherwise those
// are logged.
Result<std::shared_ptr<const Schema>> enforce_schema(std::string_view text, bool strict, SchemaBudget& budget);

}  // namespace hearth::chat
