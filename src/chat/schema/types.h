// What a tool's JSON schema says about its parameters, which the model writes as bare text. Safe from any thread.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "chat/json_text.h"

namespace hearth::chat {

// A set of JSON types. Empty means that the schema does not say.
struct Types {
  enum Bit : unsigned { string = 1, integer = 2, number = 4, boolean = 8, null = 16, array = 32, object = 64 };
  unsigned bits = 0;

  bool only_text() const { return bits == string; }
};

// What a local "$ref" points to in `root`, or null.
const Json* resolve_ref(const Json& root, const Json& ref);

// The bit of a type's name, or zero.
unsigned type_named(const Json& name);
unsigned types_admitting(const Json& value);
Types types_of(const Json& schema, const Json& root);

struct Parameters {
  std::map<std::string, Types, std::less<>> types;  // of each that the schema lists
  std::vector<std::string> required;
};

Parameters parameters_of(std::string_view schema_text);

struct TypedValue {
  std::string json;
  bool loose = false;  // the text was only nearly JSON
};

// The JSON for a parameter's text. Text that fits none of the types stays a string.
TypedValue typed_value(std::string_view text, Types types);

}  // namespace hearth::chat
