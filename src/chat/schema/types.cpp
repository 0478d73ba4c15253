#include "chat/schema/types.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "chat/schema/loose_json.h"

namespace hearth::chat {
namespace {

constexpr std::array<std::string_view, 7> kTypeNames = {"string", "integer", "number", "boolean",
                                                        "null",   "array",   "object"};

// Calls `visit` on the schema and on each one that it refers to or is composed of, once.
template <class Visit>
void for_each_branch(const Json& schema, const Json& root, Visit visit) {
  std::set<const Json*> seen;
  std::vector<const Json*> pending = {&schema};
  while (!pending.empty()) {
    const Json* at = pending.back();
    pending.pop_back();
    if (at == nullptr || !at->is_object() || !seen.insert(at).second) continue;
    visit(*at);
    if (at->contains("$ref")) pending.push_back(resolve_ref(root, (*at)["$ref"]));
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      if (!at->contains(key)) continue;
      for (const Json& branch : (*at)[key]) pending.push_back(&branch);
    }
  }
}

}  // namespace

unsigned type_named(const Json& name) {
  if (!name.is_string()) return 0;
  const auto found = std::ranges::find(kTypeNames, name.get_ref<const std::string&>());
  return found == kTypeNames.end() ? 0 : 1U << (found - kTypeNames.begin());
}

unsigned types_admitting(const Json& value) {
  if (value.is_number()) {
    const bool whole = !value.is_number_float() || std::trunc(value.get<double>()) == value.get<double>();
    return Types::number | (whole ? Types::integer : 0U);
  }
  return value.is_discarded() ? 0 : type_named(value.type_name());
}

const Json* resolve_ref(const Json& root, const Json& ref) {
  if (!ref.is_string() || !ref.get_ref<const std::string&>().starts_with('#')) return nullptr;
  try {
    return &root.at(Json::json_pointer(ref.get<std::string>().substr(1)));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

Types types_of(const Json& schema, const Json& root) {
  Types types;
  for_each_branch(schema, root, [&](const Json& branch) {
    // Iterating over a lone value gives that value.
    if (branch.contains("type")) {
      for (const Json& name : branch["type"]) types.bits |= type_named(name);
    } else if (branch.contains("enum")) {
      for (const Json& value : branch["enum"]) types.bits |= types_admitting(value);
    } else if (branch.contains("const")) {
      types.bits |= types_admitting(branch["const"]);
    }
    if (branch.contains("nullable") && branch["nullable"] == true) types.bits |= Types::null;
  });
  return types;
}

Parameters parameters_of(std::string_view schema_text) {
  const Json schema = parse_json(schema_text);
  Parameters parameters;
  for_each_branch(schema, schema, [&](const Json& branch) {
    if (!branch.contains("properties") || !branch["properties"].is_object()) return;
    for (const auto& [name, property] : branch["properties"].items()) {
      parameters.types[name].bits |= types_of(property, schema).bits;
    }
  });
  if (!schema.contains("required")) return parameters;
  for (const Json& name : schema["required"]) {
    if (name.is_string()) parameters.required.push_back(name);
  }
  return parameters;
}

TypedValue typed_value(std::string_view text, Types types) {
  // Qwen3.5 was trained on Python's spelling of these.
  std::string_view literal = trim(text);
  if (literal == "True") literal = "true";
  if (literal == "False") literal = "false";
  if (literal == "None") literal = "null";
  const unsigned allowed = (types.bits == 0 ? ~0U : types.bits) & ~unsigned{Types::string};
  // The JSON parser would stop at a NUL, and skip a byte-order mark.
  const bool plain = literal.find('\0') == std::string_view::npos && !literal.starts_with("\uFEFF");
  if (plain && (types_admitting(parse_json(literal)) & allowed) != 0) return {std::string(literal)};
  if (types.bits != 0 && (types.bits & Types::string) == 0) {
    auto loose = read_loose_json(literal);
    const unsigned type = literal.starts_with('[') ? Types::array : Types::object;
    if (loose && loose->length == literal.size() && (type & allowed) != 0) return {std::move(loose->json), true};
  }
  return {'"' + escape_json(text) + '"'};
}

}  // namespace hearth::chat
