// libllama follows every reading of a reply at once. Alternatives that start alike are all alive until one differs, so
// where they nest, their numbers multiply with each bracket that the model opens. Safe from any thread.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace hearth::chat {

// What matters of one schema for that.
struct Outline {
  struct Member {
    std::string key;  // an item's is its index
    const Outline* value = nullptr;
    bool required = false;
  };

  struct Container {
    bool is_array = false;
    std::vector<Member> members;      // in the order written
    const Outline* others = nullptr;  // of every member, where none is listed
  };

  // It is any of these.
  std::vector<const Outline*> alternatives;
  std::vector<Container> containers;
  std::set<std::string> literals;
  size_t scalars = 0;  // other kinds of value, a free one included
};

// Whether some value of the schema could have more than `most` readings at once, or the steps ran out before
// that was clear. No schema may be among its own alternatives.
bool is_too_ambiguous(const Outline& schema, size_t most, size_t& steps_left);

}  // namespace hearth::chat
