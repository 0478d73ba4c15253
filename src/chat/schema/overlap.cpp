#include "chat/schema/overlap.h"

#include <map>

namespace hearth::chat {
namespace {

// An enum's strings are a tree, and anything with a range or a way back is no enum.
bool list_texts(const Automaton& automaton, std::vector<std::u32string>& out) {
  std::vector<std::u32string> texts(automaton.states.size());
  for (size_t at = 0; at < texts.size(); ++at) {
    for (const Automaton::Edge& edge : automaton.states[at].edges) {
      if (edge.on.first != edge.on.last || edge.to <= at || !texts[edge.to].empty() || texts[at].size() > 256)
        return false;
      texts[edge.to] = texts[at] + edge.on.first;
    }
    if (automaton.states[at].accepts) out.push_back(U'"' + texts[at]);
  }
  return true;
}

// Which choice has claimed each constant, and each kind of value as a whole.
class Claims {
 public:
  // False if another choice may have such a value too.
  bool add(const Shape& shape, size_t choice) {
    std::vector<std::u32string> constants;
    if (shape.kind == Shape::Kind::string && !list_texts(shape.text->automaton(), constants)) constants.clear();
    if (shape.kind != Shape::Kind::word) return add(shape.kind, constants, choice);
    return std::ranges::all_of(shape.words, [&](const std::string& word) {
      return add(word[0] > '9' ? Shape::Kind::word : Shape::Kind::number, {characters_of(word)}, choice);
    });
  }

 private:
  bool add(Shape::Kind kind, const std::vector<std::u32string>& constants, size_t choice) {
    std::set<size_t>& users = users_[kind];
    users.insert(choice);
    if (constants.empty()) whole_.insert(kind);
    if (whole_.contains(kind)) return users.size() == 1;
    return std::ranges::all_of(constants,
                               [&](const auto& one) { return owners_.emplace(one, choice).first->second == choice; });
  }

  std::map<Shape::Kind, std::set<size_t>> users_;
  std::set<Shape::Kind> whole_;
  std::map<std::u32string, size_t> owners_;
};

using Objects = std::vector<std::pair<const Shape*, size_t>>;

bool are_told_apart_by(const Objects& objects, const std::u32string& key) {
  Claims claims;
  return std::ranges::all_of(objects, [&](const auto& object) {
    const auto member = std::ranges::find(object.first->members, key, &Shape::Member::key);
    return member != object.first->members.end() && member->required &&
           std::ranges::all_of(*member->value, [&](const Shape* shape) { return claims.add(*shape, object.second); });
  });
}

}  // namespace

bool may_overlap(const std::vector<Union>& choices) {
  Claims claims;
  Objects objects;
  for (size_t choice = 0; choice < choices.size(); ++choice) {
    for (const Shape* shape : choices[choice]) {
      if (shape->kind == Shape::Kind::object) {
        objects.emplace_back(shape, choice);
      } else if (!claims.add(*shape, choice)) {
        return true;
      }
    }
  }
  if (objects.empty() || objects.front().second == objects.back().second) return false;
  return std::ranges::none_of(objects[0].first->members,
                              [&](const Shape::Member& member) { return are_told_apart_by(objects, member.key); });
}

}  // namespace hearth::chat
