// Which members an object may still get. Plain values, for any thread.
#pragma once

#include "chat/schema/schema.h"

namespace hearth::chat {

// The keys that an object has so far.
class WrittenKeys {
 public:
  WrittenKeys with(std::u32string key) const;

  bool may_add(const Shape& object, std::u32string_view key) const;
  // Whether a key that may be added begins with `start` and then a character of `next`.
  bool may_continue(const Shape& object, std::u32string_view start, CharRange next) const;
  bool may_add_any(const Shape& object) const;
  bool has_required(const Shape& object) const;

 private:
  bool has(std::u32string_view key) const { return keys_->contains(key); }
  bool is_open(const Shape::Member& member) const { return !member.value->empty() && !has(member.key); }

  using Keys = std::set<std::u32string, std::less<>>;
  // Shared, since a matcher is copied for each token.
  std::shared_ptr<const Keys> keys_ = std::make_shared<const Keys>();
};

}  // namespace hearth::chat
