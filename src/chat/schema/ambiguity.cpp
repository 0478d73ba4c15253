#include "chat/schema/ambiguity.h"

#include <algorithm>
#include <map>

namespace hearth::chat {
namespace {

using Container = Outline::Container;
// The schemas that one value is being read as, each as often as it is.
using Readings = std::vector<const Outline*>;

// A step is one comparison, and putting something in order takes about this many.
constexpr size_t kStepsPerEntry = 8;

// All the values of a schema, if it lists them itself or refers to one that does. Otherwise null.
const std::set<std::string>* values_of(const Outline& schema) {
  if (!schema.containers.empty() || schema.scalars > 0) return nullptr;
  if (schema.alternatives.empty()) return &schema.literals;
  return schema.alternatives.size() == 1 && schema.literals.empty() ? values_of(*schema.alternatives[0]) : nullptr;
}

// Any of a run of optional members may come next.
size_t most_keys_at_once(const Container& container) {
  size_t most = 1;
  size_t run = 0;
  for (const Outline::Member& member : container.members) {
    most = std::max(most, ++run);
    if (member.required || container.is_array) run = 0;
  }
  return most;
}

// Visits every set of readings that a value, or a value within it, can have.
class AmbiguitySearch {
 public:
  AmbiguitySearch(size_t most, size_t most_steps) : most_(most), most_steps_(most_steps) {}

  size_t steps() const { return steps_; }

  bool finds_too_many(const Outline& schema) {
    if (!add({&schema})) return true;
    while (!pending_.empty()) {
      const Readings& readings = *pending_.back();
      pending_.pop_back();
      if (!visit(readings)) return true;
    }
    return false;
  }

 private:
  struct Holder {
    const Container* container;
    size_t before;  // the members that come before the one in question
    const Outline* value;
  };

  // With its unions opened, so that two references to one schema are the same set. False when the steps run out.
  bool add(Readings open) {
    Readings readings;
    while (!open.empty()) {
      const Outline& schema = *open.back();
      open.pop_back();
      open.insert(open.end(), schema.alternatives.begin(), schema.alternatives.end());
      if (!schema.containers.empty() || !schema.literals.empty() || schema.scalars > 0) readings.push_back(&schema);
      steps_ += kStepsPerEntry + schema.alternatives.size();
      if (steps_ > most_steps_) return false;
    }
    std::ranges::sort(readings);
    if (const auto [at, is_new] = seen_.insert(std::move(readings)); is_new) pending_.push_back(&*at);
    return true;
  }

  bool visit(const Readings& readings) {
    std::vector<const Container*> containers[2];
    size_t count = 0;
    for (const Outline* schema : readings) {
      for (const Container& container : schema->containers) {
        containers[container.is_array ? 1 : 0].push_back(&container);
        count += most_keys_at_once(container);
      }
      count += schema->literals.size() + schema->scalars;
      if (count > most_) return false;
    }
    return look_inside(containers[0]) && look_inside(containers[1]);
  }

  bool look_inside(const std::vector<const Container*>& containers) {
    std::map<std::string_view, std::vector<Holder>> by_key;
    std::vector<Holder> of_any_key;
    for (const Container* container : containers) {
      if (container->others != nullptr) of_any_key.push_back({container, 0, container->others});
      for (size_t i = 0; i < container->members.size(); ++i) {
        by_key[container->members[i].key].push_back({container, i, container->members[i].value});
      }
      steps_ += container->members.size() * kStepsPerEntry;
    }
    if (!of_any_key.empty()) by_key.try_emplace("");
    for (auto& [key, holders] : by_key) {
      holders.insert(holders.end(), of_any_key.begin(), of_any_key.end());
      for (const Holder& one : holders) {
        Readings together;
        for (const Holder& other : holders) {
          if (&one == &other || (!rules_out(one, other) && !rules_out(other, one))) together.push_back(other.value);
          if (++steps_ > most_steps_) return false;
        }
        const bool all = together.size() == holders.size();
        if (!add(std::move(together))) return false;
        if (all) break;
      }
    }
    return true;
  }

  // Whether a member that `one` must have written by now is something that `other` cannot have.
  bool rules_out(const Holder& one, const Holder& other) {
    if (other.container->others != nullptr) return false;
    const auto begin = other.container->members.begin();
    for (size_t i = 0; i < one.before; ++i) {
      const Outline::Member& member = one.container->members[i];
      ++steps_;
      if (!member.required) continue;
      const auto same = std::ranges::find(begin, begin + other.before, member.key, &Outline::Member::key);
      steps_ += same - begin;
      if (same == begin + other.before) return true;
      const auto* own = values_of(*member.value);
      const auto* theirs = values_of(*same->value);
      if (own == nullptr || theirs == nullptr) continue;
      steps_ += own->size();
      if (std::ranges::none_of(*own, [&](const std::string& value) { return theirs->contains(value); })) return true;
    }
    return false;
  }

  const size_t most_;
  const size_t most_steps_;
  size_t steps_ = 0;
  std::set<Readings> seen_;
  std::vector<const Readings*> pending_;
};

}  // namespace

bool is_too_ambiguous(const Outline& schema, size_t most, size_t& steps_left) {
  AmbiguitySearch search(most, steps_left);
  const bool found = search.finds_too_many(schema);
  steps_left -= std::min(steps_left, search.steps());
  return found;
}

}  // namespace hearth::chat
