// A JSON schema with its references and intersections worked out. Immutable.
#pragma once

#include <deque>
#include <set>

#include "base/result.h"
#include "chat/schema/number_range.h"
#include "chat/schema/text_rule.h"

namespace hearth::chat {

struct Shape;

// The shapes that a value may have. Empty where there can be no value.
using Union = std::vector<const Shape*>;

struct Shape {
  enum class Kind { word, number, string, array, object };

  struct Member {
    std::u32string key;
    const Union* value = nullptr;
    bool required = false;
  };

  // What the item at this index, or the member of this name, may be.
  const Union& item(size_t index) const;
  const Union& member(std::u32string_view key) const;

  Kind kind = Kind::word;
  std::vector<std::string> words;  // in order: true, false, null and the numbers of an enum
  NumberRange range;
  std::shared_ptr<const TextRule> text;
  std::vector<const Union*> first_items;
  size_t least_items = 0;
  size_t most_items = SIZE_MAX;
  std::vector<Member> members;    // in the order of their keys
  const Union* others = nullptr;  // the items after the first, or the members that are not listed
};

struct Schema {
  const Union* root = nullptr;
  std::set<std::string> unenforced;  // keywords that a value of these shapes may still break
  std::deque<Shape> shapes;
  std::deque<Union> unions;
};

// Bounds the time and the memory that the schemas of one request take together.
struct SchemaBudget {
  // References let a small schema stand for a huge one, so all that is visited or made is counted, in bytes.
  size_t work = size_t{16} << 20;
  // Past these, a pattern or a least length goes unenforced.
  size_t text_steps = 2'000'000;
};

enum class Enforce {
  types,  // and keys and enums; not lengths, patterns, formats or ranges
  all,
};

// Fails for a schema that is malformed, too large, or matched by no value.
Result<std::shared_ptr<const Schema>> compile_schema(std::string_view text, Enforce enforce, SchemaBudget& budget);

}  // namespace hearth::chat
