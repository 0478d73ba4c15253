// Rewrites a tool's schema for a template that prints only types, enums, items and properties. Pydantic puts nested
// models behind `$ref` and optional values inside `anyOf`, and such a template would hide them. Safe from any thread.
#pragma once

#include "chat/json_text.h"

namespace hearth::chat {

// What a template prints besides.
enum class AlsoPrints {
  item_keywords,  // every keyword of an array's items, as Gemma 4's does
  one_of,         // the choices of a `oneOf`, as gpt-oss's does
};

// Puts what each `$ref` and `allOf` holds in its place, and turns a choice between one value and null into `nullable`.
// Other choices go into a `oneOf` or into the description. A schema that the template prints whole comes back as it is.
// It is for the prompt only: a schema that refers to itself, or that would grow very large, is cut short.
Json with_references_inlined(const Json& parameters, AlsoPrints prints = AlsoPrints::item_keywords);

// Adds a sentence of `lead` and the value to the schema's description.
void describe_in(Json& schema, std::string_view lead, const Json& value);

}  // namespace hearth::chat
