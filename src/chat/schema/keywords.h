// Reads the keywords of several schemas that all apply to one value. Safe from any thread.
#pragma once

#include <map>

#include "chat/schema/schema.h"

namespace hearth::chat {

using Conjunction = std::vector<const Json*>;

// The value of a keyword, or null.
const Json& keyword_of(const Json& schema, const char* keyword);

// Makes the rules for strings and numbers, and notes the keywords that they leave out. For one thread.
class ScalarRules {
 public:
  ScalarRules(Enforce enforce, SchemaBudget& budget, std::set<std::string>& unenforced)
      : enforce_(enforce), budget_(budget), unenforced_(unenforced) {}

  std::shared_ptr<const TextRule> text(const Conjunction& parts);
  NumberRange range(const Conjunction& parts, bool whole);
  // The tightest bounds of a pair of keywords such as minItems and maxItems.
  std::pair<uint32_t, uint32_t> bounds(const Conjunction& parts, const char* least, const char* most);

 private:
  Automaton automaton(const Conjunction& parts);
  const std::optional<Automaton>& matching(const std::vector<std::string_view>& patterns);

  const Enforce enforce_;
  SchemaBudget& budget_;
  std::set<std::string>& unenforced_;
  std::map<std::vector<std::string_view>, std::optional<Automaton>> automata_;
  const std::shared_ptr<const TextRule> any_text_ = std::make_shared<const TextRule>();
};

}  // namespace hearth::chat
