#include "chat/calls/tool_rules.h"

#include <fmt/ranges.h>

#include "base/log.h"

namespace hearth::chat {

Result<std::shared_ptr<const Schema>> enforce_schema(std::string_view text, bool strict, SchemaBudget& budget) {
  auto schema = compile_schema(text, Enforce::all, budget);
  if (!schema) return fail("the schema cannot be enforced: {}", schema.error().message);
  const std::set<std::string>& unenforced = (*schema)->unenforced;
  if (unenforced.empty()) return schema;
  if (strict) {
    return fail("its {} cannot be enforced; take that out of the schema, or set strict to false",
                fmt::join(unenforced, " and "));
  }
  log::warn("schema keywords that are not enforced: {}", fmt::join(unenforced, ", "));
  return schema;
}

Result<std::shared_ptr<ToolRules>> ToolRules::make(std::span<const Tool> tools, bool required) {
  auto rules = std::make_shared<ToolRules>();
  for (const Tool& tool : tools) {
    // Of two tools with one name, the parser goes by the first too.
    const auto [entry, is_new] = rules->tools_.try_emplace(tool.name, Entry{.binding = required || tool.strict});
    if (!is_new || tool.parameters.empty()) continue;
    if (!entry->second.binding) {
      entry->second.parameters = tool.parameters;
      continue;
    }
    auto schema = enforce_schema(tool.parameters, tool.strict, rules->budget_);
    if (!schema) return fail("{}: {}", tool.name, schema.error().message);
    entry->second.schema = std::move(*schema);
  }
  return rules;
}

std::vector<std::string_view> ToolRules::names() const {
  std::vector<std::string_view> names;
  names.reserve(tools_.size());
  for (const auto& [name, entry] : tools_) names.emplace_back(name);
  return names;
}

bool ToolRules::has_name_starting(std::string_view start) const {
  const auto next = tools_.lower_bound(start);
  return next != tools_.end() && next->first.starts_with(start);
}

ToolRules::Arguments ToolRules::arguments(std::string_view name) {
  Entry& entry = tools_.find(name)->second;
  // A value that is out of range is left for the client to refuse, which tells the model why.
  if (!entry.parameters.empty()) {
    entry.schema = compile_schema(std::exchange(entry.parameters, {}), Enforce::types, budget_).value_or(nullptr);
  }
  if (entry.schema && entry.objects.empty()) {
    std::ranges::copy_if(*entry.schema->root, std::back_inserter(entry.objects),
                         [](const Shape* shape) { return shape->kind == Shape::Kind::object; });
  }
  static const auto any_object = [] {
    SchemaBudget budget;
    return compile_schema(R"({"type": "object"})", Enforce::types, budget).value();
  }();
  return {entry.objects.empty() ? *any_object->root : entry.objects, entry.binding};
}

}  // namespace hearth::chat
