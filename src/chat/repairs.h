// What was wrong with a reply, and was put right. Plain values, for any thread.
#pragma once

#include <array>
#include <map>
#include <string_view>

namespace hearth::chat {

enum class Repair {
  missing_tag,
  misspelt_tag,
  extra_tag,
  no_wrapper,
  shared_wrapper,
  json_call,
  loose_json,
  call_in_reasoning,
  unclosed_reasoning,
  reasoning_loop,
};
inline constexpr std::array<std::string_view, 10> kRepairNames = {
    "missing_tag", "misspelt_tag", "extra_tag",         "no_wrapper",         "shared_wrapper",
    "json_call",   "loose_json",   "call_in_reasoning", "unclosed_reasoning", "reasoning_loop"};

struct Repairs {
  void add(Repair repair) { ++counts[kRepairNames[static_cast<size_t>(repair)]]; }
  void add(const Repairs& more) {
    for (const auto& [name, count] : more.counts) counts[name] += count;
  }

  std::map<std::string_view, size_t> counts;
};

}  // namespace hearth::chat
