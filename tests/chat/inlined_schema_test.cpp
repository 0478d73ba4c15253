#include "chat/schema/inlined_schema.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace hearth::chat {
namespace {

TEST(InlinedSchema, PutsReferencesAndOptionalValuesInTheirPlace) {
  const Json given = Json::parse(R"({"properties": {
      "unit": {"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}], "description": "Ours"},
      "tree": {"allOf": [{"$ref": "#/$defs/Tree"}]}, "size": {"anyOf": [{"type": "integer"}, {"const": "big"}]}},
    "$defs": {"Unit": {"enum": ["c"], "description": "Theirs"},
              "Tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/Tree"}}}}})");
  EXPECT_EQ(nlohmann::json(with_references_inlined(given)), nlohmann::json::parse(R"({"properties": {
      "unit": {"description": "Ours", "nullable": true, "enum": ["c"], "type": "string"},
      "tree": {"type": "object", "properties": {"left": {"type": "object", "properties": {}}}},
      "size": {"description": "One of: [{\"type\": \"integer\"}, {\"const\": \"big\"}]"}}})"));
  EXPECT_EQ(with_references_inlined(given, AlsoPrints::one_of)["properties"]["size"]["oneOf"],
            given["properties"]["size"]["anyOf"]);
}

TEST(InlinedSchema, LeavesWhatATemplatePrintsAlready) {
  const Json items = Json::parse(R"({"properties": {"anyOf": {"items": {"anyOf": [{"type": "null"}, true]}}}})");
  EXPECT_EQ(with_references_inlined(items), items);
  const Json one_of = Json::parse(R"({"properties": {"a": {"oneOf": [{"type": "null"}, {"enum": [1]}]}}})");
  EXPECT_EQ(with_references_inlined(one_of, AlsoPrints::one_of), one_of);
  EXPECT_EQ(with_references_inlined(Json()), Json());
}

TEST(InlinedSchema, ASchemaThatDoublesAtEachLevelStaysSmall) {
  Json given = {{"$ref", "#/$defs/0"}};
  for (int level = 0; level < 60; ++level) {
    const Json next = {{"$ref", fmt::format("#/$defs/{}", level + 1)}};
    given["$defs"][std::to_string(level)] = {{"type", "object"}, {"properties", {{"a", next}, {"b", next}}}};
  }
  EXPECT_LT(with_references_inlined(given).dump().size(), 200'000);
}

}  // namespace
}  // namespace hearth::chat
