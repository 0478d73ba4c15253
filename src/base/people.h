// Whose a request is, and with whom its state may be shared. Plain values, for any thread.
#pragma once

#include <string>

#include "base/hash.h"

namespace hearth {

// Those who may start from each other's state. The default is everyone on a server that has no named people.
struct Group {
  static Group named(std::string_view name);
  // The one whose state is saved under this identity, whatever the model.
  static Group of(const Hash& identity);
  // Under which its state for a model is saved.
  Hash identity_for(const Hash& model) const { return tag == 0 ? model : Hash{model.high, tag}; }

  bool operator==(const Group&) const = default;

  uint64_t tag = 0;
};

struct Person {
  // Zero without a name.
  Hash id() const;
  static bool is_id(const Hash& hash);

  std::string name;  // empty for anyone who has no line in --api-keys
  Group group;
};

// For whom a snapshot was taken.
struct Owner {
  Hash conversation;  // zero for a raw prompt
  Hash person;
};

}  // namespace hearth
