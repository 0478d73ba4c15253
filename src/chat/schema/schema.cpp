// A value must match a conjunction of schemas: the one in its place, and all that it refers to or lists under allOf.
// Each choice among the unions in those gives one conjunction without unions, from which its shapes are made.
#include "chat/schema/schema.h"

#include <list>
#include <nlohmann/json.hpp>

#include "chat/schema/keywords.h"
#include "chat/schema/overlap.h"
#include "chat/schema/types.h"

namespace hearth::chat {
namespace {

// Of one object. They are searched one by one.
constexpr size_t kMostMembers = 1024;
constexpr size_t kWorkPerValue = 64;
constexpr unsigned kAllTypes = ~0U;

constexpr const char* kNeverEnforced[] = {"not",
                                          "if",
                                          "uniqueItems",
                                          "contains",
                                          "patternProperties",
                                          "minProperties",
                                          "maxProperties",
                                          "dependentRequired",
                                          "dependentSchemas",
                                          "dependencies",
                                          "$dynamicRef",
                                          "unevaluatedItems",
                                          "unevaluatedProperties"};
// A schema with no other keyword says nothing by itself.
constexpr std::string_view kPassedOver[] = {"$ref",  "allOf",       "anyOf",   "oneOf",   "$defs",   "definitions",
                                            "title", "description", "default", "$schema", "nullable"};

const Union kNoValue;

// The schema that only this array or object matches.
Json schema_of_constant(const Json& value) {
  Json schema = {{"type", value.type_name()}, {"additionalProperties", false}, {"items", false}};
  for (const auto& [key, item] : value.items()) {
    (value.is_array() ? schema["prefixItems"].emplace_back() : schema["properties"][key]) = {{"const", item}};
    if (value.is_object()) schema["required"].push_back(key);
  }
  return schema;
}

class SchemaCompiler {
 public:
  SchemaCompiler(Schema& schema, Enforce enforce, SchemaBudget& budget)
      : schema_(schema), budget_(budget), scalars_(enforce, budget, schema.unenforced) {}

  Result<> compile(std::string_view text) {
    if (io::json_exceeds(text, SIZE_MAX, kMostMembers)) refuse_members();
    root_ = spend(text.size()) ? parse_json(text) : Json();
    schema_.root = union_for({&root_});
    for (size_t i = 0; i < pending_.size() && !problem_; ++i) {
      auto [parts, made] = std::move(pending_[i]);
      add_shapes({}, parts, 0, *made);
    }
    drop_impossible();
    if (schema_.root->empty()) refuse("no value matches it");
    if (problem_) return fail("{}", *problem_);
    if (std::ranges::any_of(exclusive_, may_overlap)) schema_.unenforced.insert("oneOf");
    return {};
  }

 private:
  // A conjunction on its way to having no unions.
  struct Branch {
    Conjunction parts;
    std::vector<std::pair<const Json*, bool>> unions;  // each list of choices, and whether only one may match
  };

  // False once the schema has been refused, for whatever reason.
  bool spend(size_t work) {
    if (work > budget_.work) refuse("it is too large once its references and unions are written out");
    budget_.work -= std::min(work, budget_.work);
    return !problem_;
  }

  void refuse(std::string problem) {
    if (!problem_) problem_ = std::move(problem);
  }

  void refuse_members() { refuse(fmt::format("an object in it has over {} members", kMostMembers)); }

  // It is filled later, so a schema may hold itself.
  const Union* union_for(Conjunction parts) {
    spend(kWorkPerValue + parts.size());
    const auto [known, is_new] = unions_.try_emplace(std::move(parts));
    if (is_new) pending_.emplace_back(known->first, known->second = &schema_.unions.emplace_back());
    return known->second;
  }

  // False if no value can match.
  bool gather(const Json& schema, size_t depth, Branch& branch, Union& out) {
    if (depth > kMaxJsonDepth) refuse("it refers to itself alone");
    if (!schema.is_object() || !spend(kWorkPerValue + schema.size())) return schema != false && !problem_;
    const auto is_present = [&](std::string_view keyword) { return schema.contains(keyword); };
    if (std::cmp_less(std::ranges::count_if(kPassedOver, is_present), schema.size())) branch.parts.push_back(&schema);
    if (keyword_of(schema, "nullable") == true) out.push_back(add({.words = {"null"}}));
    for (const char* keyword : {"anyOf", "oneOf"}) {
      const Json& choices = keyword_of(schema, keyword);
      if (choices.is_array() && !choices.empty()) branch.unions.emplace_back(&choices, keyword[0] == 'o');
    }
    if (schema.contains("$ref")) {
      const Json* target = resolve(schema);
      if (target == nullptr || !gather(*target, depth + 1, branch, out)) return false;
    }
    return std::ranges::all_of(keyword_of(schema, "allOf"),
                               [&](const Json& part) { return gather(part, depth + 1, branch, out); });
  }

  const Json* resolve(const Json& schema) {
    const std::string ref = schema["$ref"].dump();
    const Json* target = spend(ref.size()) ? resolve_ref(root_, schema["$ref"]) : nullptr;
    if (target == nullptr) refuse(fmt::format("$ref {:.80} leads nowhere", ref));
    return target;
  }

  void add_shapes(Branch branch, const Conjunction& more, size_t depth, Union& out) {
    spend(branch.parts.size() + branch.unions.size());
    if (!std::ranges::all_of(more, [&](const Json* part) { return gather(*part, depth, branch, out); })) return;
    if (branch.unions.empty()) {
      const Union& shapes = shapes_of(std::move(branch.parts));
      if (spend(shapes.size() * sizeof(void*))) out.insert(out.end(), shapes.begin(), shapes.end());
      return;
    }
    const auto [choices, exclusive] = branch.unions.back();
    branch.unions.pop_back();
    std::vector<Union> each;
    for (const Json& choice : *choices) {
      add_shapes(branch, {&choice}, depth + 1, each.emplace_back());
      out.insert(out.end(), each.back().begin(), each.back().end());
    }
    if (exclusive) exclusive_.push_back(std::move(each));
  }

  const Shape* add(Shape shape) {
    spend(sizeof(Shape));
    return &schema_.shapes.emplace_back(std::move(shape));
  }

  const Union& shapes_of(Conjunction given) {
    std::ranges::sort(given);
    given.erase(std::ranges::unique(given).begin(), given.end());
    const auto [known, is_new] = shapes_.try_emplace(std::move(given));
    const Conjunction& parts = known->first;
    Union& out = known->second;
    if (!is_new) return out;
    for (const Json* part : parts) {
      for (const char* keyword : kNeverEnforced) {
        const Json& value = keyword_of(*part, keyword);
        if (!value.is_null() && value != false) schema_.unenforced.insert(keyword);
      }
    }
    const unsigned types = types_in(parts);
    if (const auto constants = constants_in(parts)) {
      add_constants(*constants, parts, types, out);
      return out;
    }
    if ((types & Types::null) != 0) out.push_back(add({.words = {"null"}}));
    if ((types & Types::boolean) != 0) out.push_back(add({.words = {"false", "true"}}));
    if ((types & Types::integer) != 0) {
      out.push_back(add({.kind = Shape::Kind::number, .range = scalars_.range(parts, (types & Types::number) == 0)}));
    }
    if ((types & Types::string) != 0) out.push_back(add({.kind = Shape::Kind::string, .text = scalars_.text(parts)}));
    if ((types & Types::array) != 0) out.push_back(add(array(parts)));
    if ((types & Types::object) != 0) out.push_back(add(object(parts)));
    return out;
  }

  // A number may be an integer. Without a type, `properties` or `items` says what was meant.
  unsigned types_in(const Conjunction& parts) {
    unsigned types = kAllTypes;
    unsigned meant = 0;
    for (const Json* part : parts) {
      unsigned named = 0;
      for (const Json& name : keyword_of(*part, "type")) {
        if (type_named(name) == 0) refuse(fmt::format("{:.80} is not a type", name.dump()));
        named |= type_named(name) | (name == "number" ? Types::integer : 0U);
      }
      if (named != 0) types &= named;
      meant |= part->contains("properties") ? Types::object : part->contains("items") ? Types::array : 0U;
    }
    return types == kAllTypes && meant != 0 ? meant : types;
  }

  // By their JSON text.
  using Constants = std::map<std::string, const Json*>;

  std::optional<Constants> constants_in(const Conjunction& parts) {
    std::optional<Constants> common;
    for (const Json* part : parts) {
      if (!part->contains("const") && keyword_of(*part, "enum").empty()) continue;
      Constants listed;
      const auto add_one = [&](const Json& value) {
        std::string text = problem_ ? "" : value.dump();
        if (spend(kWorkPerValue + text.size()) && (!common || common->contains(text))) listed[std::move(text)] = &value;
      };
      part->contains("const") ? add_one((*part)["const"]) : void(std::ranges::for_each((*part)["enum"], add_one));
      common = std::move(listed);
    }
    return common;
  }

  void add_constants(const Constants& constants, const Conjunction& parts, unsigned types, Union& out) {
    const auto text = scalars_.text(parts);
    const NumberRange range = scalars_.range(parts, false);
    std::vector<std::u32string> strings;
    Shape words;
    for (const auto& [spelled, value] : constants) {
      if ((types_admitting(*value) & types) == 0) continue;
      if (value->is_structured()) {
        add_shapes({}, {&kept_.emplace_back(schema_of_constant(*value))}, 0, out);
      } else if (value->is_string()) {
        std::u32string characters = characters_of(value->get_ref<const std::string&>());
        if (spend(characters.size() * 8) && text->accepts(characters)) strings.push_back(std::move(characters));
      } else if (!value->is_number() || range.holds(*value)) {
        words.words.push_back(spelled);
      }
    }
    if (!words.words.empty()) out.push_back(add(std::move(words)));
    if (strings.empty()) return;
    out.push_back(add({.kind = Shape::Kind::string,
                       .text = std::make_shared<const TextRule>(Automaton::one_of(std::move(strings)))}));
  }

  // A tuple is written whole, and has more items only where the schema says what they are.
  Shape array(const Conjunction& parts) {
    const auto [least, most] = scalars_.bounds(parts, "minItems", "maxItems");
    Shape shape{.kind = Shape::Kind::array, .most_items = most};
    const auto tuple_of = [](const Json& part) -> const Json& {
      return keyword_of(part, keyword_of(part, "items").is_array() ? "items" : "prefixItems");
    };
    size_t length = 0;
    for (const Json* part : parts) length = std::max(length, tuple_of(*part).is_array() ? tuple_of(*part).size() : 0);
    for (size_t index = 0; index <= length && !problem_; ++index) {
      Conjunction item;
      for (const Json* part : parts) {
        const Json& tuple = tuple_of(*part);
        const Json& rest = keyword_of(*part, keyword_of(*part, "items").is_array() ? "additionalItems" : "items");
        const Json& own = tuple.is_array() && index < tuple.size() ? tuple[index] : rest;
        if (!own.is_null()) item.push_back(&own);
      }
      if (index < length) {
        shape.first_items.push_back(union_for(item));
      } else if (length == 0 || !item.empty() || least > length) {
        shape.others = union_for(item);
      }
    }
    shape.least_items = std::max<size_t>(least, std::min<size_t>(length, most));
    return shape;
  }

  // Members that are not listed are written only where the schema lists none, or says what they are.
  Shape object(const Conjunction& parts) {
    std::map<std::string, bool> required;
    Conjunction others;
    bool open = true;
    for (const Json* part : parts) {
      if (const Json& listed = keyword_of(*part, "properties"); listed.is_object()) {
        for (auto member = listed.begin(); member != listed.end(); ++member) required.try_emplace(member.key());
      }
      for (const Json& name : keyword_of(*part, "required")) {
        if (name.is_string() && spend(kWorkPerValue)) required[name] = true;
      }
      if (part->contains("additionalProperties")) others.push_back(&(*part)["additionalProperties"]);
      if (part->contains("propertyNames")) open = !add_names((*part)["propertyNames"], required) && open;
    }
    if (required.size() > kMostMembers) refuse_members();
    Shape shape{.kind = Shape::Kind::object};
    for (const auto& [name, is_required] : required) {
      if (!spend(name.size() + parts.size() * required.size() / 8)) break;
      Conjunction value;
      for (const Json* part : parts) {
        const Json& listed = keyword_of(*part, "properties");
        const Json& own = listed.contains(name) ? listed[name] : keyword_of(*part, "additionalProperties");
        if (!own.is_null()) value.push_back(&own);
      }
      shape.members.push_back({characters_of(name), union_for(value), is_required});
    }
    if (open && (required.empty() || !others.empty())) shape.others = union_for(others);
    return shape;
  }

  // Whether propertyNames lists the names, as it does for a map whose keys are an enum.
  bool add_names(const Json& given, std::map<std::string, bool>& required) {
    const Json* names = given.contains("$ref") ? resolve(given) : &given;
    if (names == nullptr || *names == Json{{"type", "string"}}) return false;
    const Json& listed = keyword_of(*names, "enum");
    for (const Json& name : listed) {
      if (name.is_string() && spend(kWorkPerValue)) required.try_emplace(name);
    }
    if (listed.empty()) schema_.unenforced.insert("propertyNames");
    return !listed.empty();
  }

  // So that a model is never led into a value that it cannot finish.
  void drop_impossible() {
    std::set<const Shape*> possible;
    const auto can_be = [&](const Union& value) {
      spend(value.size());
      return std::ranges::any_of(value, [&](const Shape* shape) { return possible.contains(shape); });
    };
    const auto is_possible = [&](const Shape& shape) {
      if (shape.kind == Shape::Kind::string) return shape.text->possible();
      for (size_t i = 0; i < std::min(shape.least_items, shape.first_items.size() + 1); ++i) {
        if (!can_be(shape.item(i))) return false;
      }
      return shape.range.possible() && shape.least_items <= shape.most_items &&
             std::ranges::all_of(shape.members, [&](const auto& one) { return !one.required || can_be(*one.value); });
    };
    for (size_t before = SIZE_MAX; before != possible.size() && spend(schema_.shapes.size());) {
      before = possible.size();
      for (auto shape = schema_.shapes.rbegin(); shape != schema_.shapes.rend(); ++shape) {
        if (!possible.contains(&*shape) && is_possible(*shape)) possible.insert(&*shape);
      }
    }
    for (Union& value : schema_.unions) {
      std::erase_if(value, [&](const Shape* shape) { return !possible.contains(shape); });
      std::ranges::sort(value);
      value.erase(std::ranges::unique(value).begin(), value.end());
    }
  }

  Schema& schema_;
  SchemaBudget& budget_;
  ScalarRules scalars_;
  Json root_;
  std::list<Json> kept_;
  std::map<Conjunction, Union*> unions_;
  std::vector<std::pair<Conjunction, Union*>> pending_;
  std::map<Conjunction, Union> shapes_;
  std::vector<std::vector<Union>> exclusive_;  // the choices of each oneOf
  std::optional<std::string> problem_;
};

}  // namespace

const Union& Shape::item(size_t index) const {
  const Union* found = index < first_items.size() ? first_items[index] : others;
  return index < most_items && found != nullptr ? *found : kNoValue;
}

const Union& Shape::member(std::u32string_view key) const {
  const auto listed = std::ranges::lower_bound(members, key, std::less<>(), &Member::key);
  const Union* found = listed != members.end() && listed->key == key ? listed->value : others;
  return found != nullptr ? *found : kNoValue;
}

Result<std::shared_ptr<const Schema>> compile_schema(std::string_view text, Enforce enforce, SchemaBudget& budget) {
  auto schema = std::make_shared<Schema>();
  HEARTH_TRY(SchemaCompiler(*schema, enforce, budget).compile(text));
  return schema;
}

}  // namespace hearth::chat
