#include "chat/schema/inlined_schema.h"

#include <nlohmann/json.hpp>

#include "chat/schema/keywords.h"
#include "chat/schema/types.h"

namespace hearth::chat {
namespace {

// References let a small schema stand for a huge one. Past these bounds, one stands only for its type.
constexpr size_t kMostInlinedBytes = size_t{64} << 10;
constexpr size_t kMostInlinedDepth = 24;

// Adds the keywords of `more` that the schema lacks, and its properties and required keys.
void merge_schema(Json& schema, const Json& more) {
  if (!more.is_object()) return;
  for (const auto& [key, value] : more.items()) {
    if (!schema.contains(key)) {
      schema[key] = value;
    } else if (key == "properties" && value.is_object() && schema[key].is_object()) {
      schema[key].update(value, true);
    } else if (key == "required" && value.is_array() && schema[key].is_array()) {
      schema[key].insert(schema[key].end(), value.begin(), value.end());
    }
  }
}

// The templates print the values of an `enum` only for the type "string".
void show_constants(Json& schema) {
  if (schema.contains("const") && !schema.contains("enum")) schema["enum"] = Json::array({schema["const"]});
  if (!keyword_of(schema, "enum").is_array()) return;
  const Json values = schema["enum"];
  if (std::ranges::all_of(values, [](const Json& value) { return value.is_string(); })) {
    schema["type"] = "string";
  } else {
    describe_in(schema, "One of", values);
  }
}

class SchemaInliner {
 public:
  SchemaInliner(const Json& root, AlsoPrints prints) : root_(root), prints_(prints) {}

  // What the template does with the keywords of a schema.
  enum class Printed { some, all_but_properties, all };

  Json rewrite(const Json& given, Printed printed) {
    if (!given.is_object()) return given;
    path_.push_back(&given);
    Json schema = Json::object();
    for (const auto& [key, value] : given.items()) {
      if (key != "$defs" && key != "definitions") schema[key] = rewrite_keyword(key, value, printed);
    }
    const bool had_constants = schema.contains("enum");
    bool merged = follow_reference(schema, printed);
    if (printed == Printed::some) {
      merged = merge_all_of(schema) || merged;
      merged = merge_choices(schema, "anyOf") || merged;
      // Pydantic writes a `oneOf` of references for a tagged union. Any other is left as the template would have it.
      const bool of_references = keyword_of(schema, "oneOf") != keyword_of(given, "oneOf");
      if (prints_ != AlsoPrints::one_of && of_references) merged = merge_choices(schema, "oneOf") || merged;
      if (merged && !had_constants) show_constants(schema);
    }
    path_.pop_back();
    return schema;
  }

 private:
  Json rewrite_keyword(const std::string& key, const Json& value, Printed printed) {
    const Printed within = printed == Printed::some ? Printed::some : Printed::all;
    if (key == "items" || key == "additionalProperties") {
      const bool whole = printed == Printed::some && prints_ == AlsoPrints::item_keywords;
      return rewrite(value, whole ? Printed::all_but_properties : within);
    }
    const bool is_list = key == "anyOf" || key == "oneOf" || key == "allOf" || key == "prefixItems";
    Json copy = value;
    if (is_list ? !value.is_array() : key != "properties" || !value.is_object()) return copy;
    for (Json& part : copy) part = rewrite(part, is_list || printed == Printed::all ? within : Printed::some);
    return copy;
  }

  bool follow_reference(Json& schema, Printed printed) {
    const Json* target = resolve_ref(root_, keyword_of(schema, "$ref"));
    if (target == nullptr || !target->is_object()) return false;
    schema.erase("$ref");
    if (std::ranges::count(path_, target) == 0 && path_.size() < kMostInlinedDepth && bytes_ < kMostInlinedBytes) {
      bytes_ += python_json(*target).size();
      merge_schema(schema, rewrite(*target, printed));
    } else if (const Json& type = keyword_of(*target, "type"); type_named(type) != 0) {
      merge_schema(schema, {{"type", type}, {"properties", Json::object()}});
    }
    return true;
  }

  static bool merge_all_of(Json& schema) {
    if (!keyword_of(schema, "allOf").is_array()) return false;
    const Json parts = std::move(schema["allOf"]);
    schema.erase("allOf");
    for (const Json& part : parts) merge_schema(schema, part);
    return true;
  }

  bool merge_choices(Json& schema, const char* keyword) const {
    if (!keyword_of(schema, keyword).is_array()) return false;
    Json choices = Json::array();
    for (const Json& choice : schema[keyword]) {
      if (keyword_of(choice, "type") != "null") choices.push_back(choice);
    }
    if (choices.size() < schema[keyword].size()) schema["nullable"] = true;
    schema.erase(keyword);
    if (choices.size() == 1) {
      merge_schema(schema, choices[0]);
    } else if (prints_ == AlsoPrints::one_of && !schema.contains("type")) {
      schema["oneOf"] = std::move(choices);
    } else if (!choices.empty()) {
      describe_in(schema, "One of", choices);
    }
    return true;
  }

  const Json& root_;
  const AlsoPrints prints_;
  std::vector<const Json*> path_;  // the schemas that are being rewritten
  size_t bytes_ = 0;
};

}  // namespace

Json with_references_inlined(const Json& parameters, AlsoPrints prints) {
  return SchemaInliner(parameters, prints).rewrite(parameters, SchemaInliner::Printed::some);
}

void describe_in(Json& schema, std::string_view lead, const Json& value) {
  const Json& given = keyword_of(schema, "description");
  const std::string before = given.is_string() ? given.get<std::string>() : "";
  const std::string sentence = fmt::format("{}: {}", lead, python_json(value));
  if (before.find(sentence) == std::string::npos)
    schema["description"] = before + (before.empty() ? "" : " ") + sentence;
}

}  // namespace hearth::chat
