#include "chat/schema/members.h"

namespace hearth::chat {
namespace {

bool takes_any_key(const Shape& object) { return object.others != nullptr && !object.others->empty(); }

}  // namespace

WrittenKeys WrittenKeys::with(std::u32string key) const {
  auto keys = std::make_shared<Keys>(*keys_);
  keys->insert(std::move(key));
  WrittenKeys more = *this;
  more.keys_ = std::move(keys);
  return more;
}

bool WrittenKeys::may_add(const Shape& object, std::u32string_view key) const {
  return !has(key) && !object.member(key).empty();
}

bool WrittenKeys::may_continue(const Shape& object, std::u32string_view start, CharRange next) const {
  if (takes_any_key(object)) return true;
  auto member = std::ranges::lower_bound(object.members, std::u32string(start) + next.first, {}, &Shape::Member::key);
  for (; member != object.members.end() && member->key.starts_with(start); ++member) {
    if (member->key[start.size()] > next.last) break;
    if (is_open(*member)) return true;
  }
  return false;
}

bool WrittenKeys::may_add_any(const Shape& object) const {
  return takes_any_key(object) || std::ranges::any_of(object.members, [this](const auto& one) { return is_open(one); });
}

bool WrittenKeys::has_required(const Shape& object) const {
  return std::ranges::all_of(object.members, [this](const auto& one) { return !one.required || has(one.key); });
}

}  // namespace hearth::chat
