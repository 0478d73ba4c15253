#include "chat/schema/keywords.h"

#include <nlohmann/json.hpp>

namespace hearth::chat {
namespace {

// Filling a cell of a TextRule's table is this much quicker than a step of making an automaton.
constexpr size_t kCellsPerStep = 4;
// So that one hard pattern leaves steps for the others.
constexpr size_t kMostStepsForOne = 1'000'000;

}  // namespace

const Json& keyword_of(const Json& schema, const char* keyword) {
  static const Json absent;
  return schema.is_object() && schema.contains(keyword) ? schema[keyword] : absent;
}

std::pair<uint32_t, uint32_t> ScalarRules::bounds(const Conjunction& parts, const char* least, const char* most) {
  std::pair<uint32_t, uint32_t> found = {0, kUnbounded};
  if (enforce_ == Enforce::types) return found;
  for (const Json* part : parts) {
    for (const char* keyword : {least, most}) {
      const Json& bound = keyword_of(*part, keyword);
      if (bound.is_number() && bound >= 0) {
        const auto count = static_cast<uint32_t>(std::min<double>(bound.get<double>(), kUnbounded));
        if (keyword == least) found.first = std::max(found.first, count);
        if (keyword == most) found.second = std::min(found.second, count);
      } else if (!bound.is_null()) {
        unenforced_.insert(keyword);
      }
    }
  }
  return found;
}

const std::optional<Automaton>& ScalarRules::matching(const std::vector<std::string_view>& patterns) {
  const auto [known, is_new] = automata_.try_emplace(patterns);
  if (is_new) {
    size_t steps = std::min(budget_.text_steps, kMostStepsForOne);
    budget_.text_steps -= steps;
    known->second = Automaton::matching(patterns, steps);
    budget_.text_steps += steps;
  }
  return known->second;
}

// Where the format and the pattern cannot both be met, the pattern is the more specific.
Automaton ScalarRules::automaton(const Conjunction& parts) {
  std::vector<std::string_view> patterns;
  std::vector<std::string_view> formats;
  for (const Json* part : parts) {
    const Json& pattern = keyword_of(*part, "pattern");
    const Json& format = keyword_of(*part, "format");
    if (pattern.is_string()) patterns.emplace_back(pattern.get_ref<const std::string&>());
    if (!format.is_string()) continue;
    const std::string_view known = format_pattern(format.get_ref<const std::string&>());
    if (!known.empty()) formats.push_back(known);
    // Zod names a format of its own, such as starts_with, beside the pattern that defines it.
    if (known.empty() && !pattern.is_string()) unenforced_.insert("format");
  }
  std::vector<std::string_view> both = patterns;
  both.insert(both.end(), formats.begin(), formats.end());
  for (const auto* tried : {&both, &patterns, &formats}) {
    if (tried->empty()) continue;
    const auto& made = matching(*tried);
    if (!made || std::ranges::none_of(made->states, &Automaton::State::accepts)) continue;
    if (tried != &both) unenforced_.insert(tried == &patterns ? "format" : "pattern");
    if (made->states.size() > budget_.text_steps) break;
    budget_.text_steps -= made->states.size();
    return *made;
  }
  if (!patterns.empty()) unenforced_.insert("pattern");
  if (!formats.empty()) unenforced_.insert("format");
  return Automaton::any_text();
}

std::shared_ptr<const TextRule> ScalarRules::text(const Conjunction& parts) {
  if (enforce_ == Enforce::types) return any_text_;
  Automaton made = automaton(parts);
  auto [least, most] = bounds(parts, "minLength", "maxLength");
  size_t size = made.states.size();
  for (const Automaton::State& state : made.states) size += state.edges.size();
  if (const size_t steps = size * least / kCellsPerStep; steps <= budget_.text_steps) {
    budget_.text_steps -= steps;
  } else {
    unenforced_.insert("minLength");
    least = 0;
  }
  return std::make_shared<const TextRule>(std::move(made), least, most);
}

NumberRange ScalarRules::range(const Conjunction& parts, bool whole) {
  NumberRange range;
  if (whole) range.multiple_of(1);
  if (enforce_ == Enforce::types) return range;
  for (const Json* part : parts) {
    const auto apply = [&](const char* keyword, const auto& narrow) {
      const Json& value = keyword_of(*part, keyword);
      if (!value.is_null() && !value.is_boolean() && !narrow(value)) unenforced_.insert(keyword);
    };
    // In draft 4, exclusiveMinimum is a flag on the minimum.
    const auto is_set = [&](const char* keyword) { return keyword_of(*part, keyword) == true; };
    apply("minimum", [&](const Json& bound) { return range.at_least(bound, is_set("exclusiveMinimum")); });
    apply("maximum", [&](const Json& bound) { return range.at_most(bound, is_set("exclusiveMaximum")); });
    apply("exclusiveMinimum", [&](const Json& bound) { return range.at_least(bound, true); });
    apply("exclusiveMaximum", [&](const Json& bound) { return range.at_most(bound, true); });
    apply("multipleOf", [&](const Json& factor) { return range.multiple_of(factor); });
  }
  return range;
}

}  // namespace hearth::chat
