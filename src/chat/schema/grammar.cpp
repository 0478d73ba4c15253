#include "chat/schema/grammar.h"

#include <fmt/ranges.h>

#include <list>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>
#include <utility>

#include "chat/schema/ambiguity.h"
#include "chat/schema/types.h"
#include "io/json.h"

namespace hearth::chat {
namespace {

// libllama expands a bounded repetition, and refuses a large one.
constexpr int64_t kMostRepeats = 1000;
// Bounds that would expand the grammar beyond this many rules go unenforced.
constexpr int64_t kMostRepeatsInAll = 100'000;
constexpr size_t kMostRules = 20'000;
constexpr size_t kMostReadings = 4096;
// A value that may be anything has a reading for each way in which it can begin.
constexpr size_t kReadingsOfAny = 12;
// Of one object. They are searched one by one.
constexpr size_t kMostMembers = 1024;
// References let a small schema stand for a huge one, so all that is visited, copied or written is counted, in bytes.
constexpr size_t kMostWork = size_t{16} << 20;
constexpr size_t kWorkPerValue = 64;
// Enough for a union of some hundred objects with ten properties each.
constexpr size_t kMostAmbiguitySteps = 20'000'000;

// White space and digits are bounded, so that a model cannot stall in them.
constexpr std::string_view kJsonRules = R"gbnf(
ws ::= | " " | "\n" [ \t]{0,20}
char ::= [ !#-\[\]-\uD7FF\uE000-\U0010FFFF] | "\\" (["\\/bfnrt] | "u" ([0-9a-cA-CefEF] [0-9a-fA-F] | [dD] [0-7]) [0-9a-fA-F]{2})
string ::= "\"" char* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,17})
number ::= integer ("." [0-9]{1,17})? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
array ::= "[" ws (value ("," ws value)* ws)? "]"
object ::= "{" ws (string ":" ws value ("," ws string ":" ws value)* ws)? "}"
value ::= object | array | string | number | boolean | null
)gbnf";

constexpr const char* kUnenforced[] = {"pattern",
                                       "format",
                                       "minimum",
                                       "maximum",
                                       "exclusiveMinimum",
                                       "exclusiveMaximum",
                                       "multipleOf",
                                       "uniqueItems",
                                       "patternProperties",
                                       "not",
                                       "if"};

// The value of a keyword, or null.
const Json& at(const Json& schema, const char* keyword) {
  static const Json absent;
  return schema.is_object() && schema.contains(keyword) ? schema[keyword] : absent;
}

using Names = std::set<std::string_view>;

Names required_in(const Json& schema) {
  Names names;
  for (const Json& name : at(schema, "required")) {
    if (name.is_string()) names.insert(name.get_ref<const std::string&>());
  }
  return names;
}

bool is_only_described(const Json& schema) {
  size_t described = 0;
  for (const char* keyword : {"title", "description", "default"}) described += schema.count(keyword);
  return schema.size() == described + 1;
}

size_t weight_of(const Json& value) {
  size_t weight = kWorkPerValue + (value.is_string() ? value.get_ref<const std::string&>().size() : 0);
  for (auto item = value.begin(); value.is_structured() && item != value.end(); ++item) {
    weight += weight_of(*item) + (value.is_object() ? item.key().size() : 0);
  }
  return weight;
}

class Writer final : public GrammarBuilder {
 public:
  Result<Gbnf> write(const Shapes& shapes) {
    std::vector<std::string> choices;
    if (shapes.json_schema) choices.push_back(whole_value(adopt(*shapes.json_schema)));
    if (!shapes.calls.empty()) {
      // Tools of one name would all be followed at once. The reply's parser goes by the first, too.
      Names named;
      std::vector<Tool> tools;
      for (const Tool& tool : shapes.calls) {
        if (named.insert(tool.name).second) tools.push_back(tool);
      }
      choices.push_back(shapes.call_grammar(tools, shapes.call_marker, shapes.end_call_marker, *this));
    }
    if (problem_) return fail("{}", *problem_);
    return Gbnf{fmt::format("root ::= \"\\n\"{{0,2}} {}{}{}", gbnf_any_of(choices), kJsonRules, rules_),
                {unenforced_.begin(), unenforced_.end()}};
  }

 private:
  const Json& adopt(const std::string& schema) {
    if (io::json_exceeds(schema, SIZE_MAX, kMostMembers)) refuse_members();
    return *(root_ = &kept_.emplace_back(spend(schema.size()) ? parse_json(schema) : Json()));
  }

  // False once the schema has been refused, for whatever reason.
  bool spend(size_t work) {
    work_ += work;
    if (work_ > kMostWork) refuse("it is too large once its references and unions are written out");
    return !problem_;
  }

  std::string constant(std::string_view text) {
    return spend(text.size() + kWorkPerValue) ? gbnf_literal(text) : "null";
  }

  const Json* resolve(const Json& ref) {
    return !ref.is_null() && spend(4 * weight_of(ref)) ? resolve_ref(*root_, ref) : nullptr;
  }

  std::string rule(const std::string& body) override { return define(new_name(), body); }

  std::string define(std::string name, const std::string& body) {
    rules_ += fmt::format("{} ::= {}\n", name, body);
    return name;
  }

  std::string new_name() {
    if (++count_ > kMostRules) refuse("it is too large");
    return fmt::format("r{}", count_);
  }

  std::string refuse(std::string problem) {
    if (!problem_) problem_ = std::move(problem);
    return "null";
  }

  std::string refuse_members() { return refuse(fmt::format("an object in it has over {} members", kMostMembers)); }

  // For a schema that is within no other value.
  std::string whole_value(const Json& schema) {
    std::string name = value(schema);
    if (spend(weight_of(schema)) && is_too_ambiguous(outlines_[name], kMostReadings, steps_left_)) {
      refuse(
          fmt::format("over {} of its alternatives can apply at once; begin each object of a union with a "
                      "required property that tells it from the others",
                      kMostReadings));
    }
    return name;
  }

  // The name of the rule for a schema, which is also that of its outline.
  std::string value(const Json& schema) {
    if (problem_ || !schema.is_object()) return "value";
    const auto [known, is_new] = names_.emplace(&schema, "");
    if (!is_new) return known->second;
    const std::string name = known->second = new_name();
    if (++depth_ > kMaxJsonDepth) refuse("its references nest too deep");
    check_unions(schema, 0);
    for (const char* keyword : kUnenforced) {
      if (schema.contains(keyword)) unenforced_.insert(keyword);
    }
    const bool nullable = at(schema, "nullable") == true;
    Outline& outline = outlines_[name];
    if (nullable) outline.literals.insert("null");
    define(name, problem_ ? "null" : body(schema, outline) + (nullable ? " | null" : ""));
    --depth_;
    return name;
  }

  void check_unions(const Json& schema, size_t depth) {
    if (depth > kMaxJsonDepth) refuse("it refers to itself alone");
    if (!spend(kWorkPerValue + schema.size())) return;
    if (const Json* target = resolve(at(schema, "$ref"))) return check_unions(*target, depth + 1);
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& branch : at(schema, keyword)) check_unions(branch, depth + 1);
    }
  }

  std::string alternative(const Json& schema, Outline& outline) {
    std::string name = value(schema);
    outline.alternatives.push_back(&outlines_[name]);
    return name;
  }

  std::string body(const Json& schema, Outline& outline) {
    std::vector<std::string> choices;
    if (schema.contains("$ref")) {
      const Json* target = resolve(schema["$ref"]);
      return target != nullptr ? alternative(*target, outline)
                               : refuse(fmt::format("$ref {:.80} leads nowhere", schema["$ref"].dump()));
    }
    if (schema.contains("const")) return constant(*outline.literals.insert(schema["const"].dump()).first);
    for (const Json& option : at(schema, "enum")) {
      const auto [text, is_new] = outline.literals.insert(option.dump());
      if (is_new || choices.empty()) choices.push_back(constant(*text));
    }
    if (schema.contains("allOf") && choices.empty()) {
      // Pydantic wraps a reference in one to describe it. A copy would never find its way back into a recursion.
      const Json& parts = schema["allOf"];
      const bool wraps = parts.is_array() && parts.size() == 1 && is_only_described(schema);
      return alternative(wraps ? parts[0] : merged(schema, "allOf", parts), outline);
    }
    for (const char* keyword : {"anyOf", "oneOf"}) {
      if (schema.contains("enum")) break;
      for (const Json& branch : at(schema, keyword)) {
        const bool has_more = !problem_ && (schema.contains("type") || schema.contains("properties"));
        choices.push_back(alternative(has_more ? merged(schema, keyword, Json::array({branch})) : branch, outline));
      }
    }
    if (!choices.empty()) return gbnf_any_of(choices);
    for (const Json& type : at(schema, "type")) choices.push_back(typed(schema, type, outline));
    if (!choices.empty()) return gbnf_any_of(choices);
    if (schema.contains("properties")) return object(schema, outline);
    if (schema.contains("items")) return array(schema, outline);
    outline.scalars += kReadingsOfAny;
    return "value";
  }

  // The schema without `keyword`, with the keywords and the properties of the parts added.
  const Json& merged(const Json& schema, const char* keyword, const Json& parts) {
    Json& sum = kept_.emplace_back(Json::object());
    for (const auto& [key, item] : schema.items()) {
      if (key != keyword && key != "$defs" && key != "definitions" && spend(weight_of(item) + sum.size()))
        sum[key] = item;
    }
    for (const Json& listed : parts) {
      const Json* part = &listed;
      for (size_t hops = 0; part != nullptr && part->contains("$ref") && hops < kMaxJsonDepth; ++hops) {
        part = resolve((*part)["$ref"]);
      }
      if (part == nullptr) refuse("a $ref leads nowhere");
      if (part == nullptr || !part->is_object() || !spend(weight_of(*part))) continue;
      for (const auto& [key, item] : part->items()) {
        if (key == "properties" && sum[key].is_object() && item.is_object()) {
          sum[key].update(item);
        } else if (key == "required" && sum[key].is_array() && item.is_array()) {
          sum[key].insert(sum[key].end(), item.begin(), item.end());
        } else {
          sum[key] = item;
        }
      }
      if (std::max(sum.size(), at(sum, "properties").size()) > kMostMembers) refuse_members();
    }
    return sum;
  }

  std::string typed(const Json& schema, const Json& type, Outline& outline) {
    if (!spend(kWorkPerValue + schema.size())) return "null";
    if (type == "object") return object(schema, outline);
    if (type == "array") return array(schema, outline);
    ++outline.scalars;
    if (type == "string") return fmt::format(R"("\"" char{} "\"")", repeats(schema, "minLength", "maxLength", 0));
    if (type == "integer" || type == "number" || type == "boolean" || type == "null") return type.get<std::string>();
    return refuse(fmt::format("{:.80} is not a type", type.dump()));
  }

  std::optional<int64_t> bound(const Json& schema, const char* keyword) {
    const Json& limit = at(schema, keyword);
    if (limit.is_number_unsigned() &&
        std::cmp_less_equal(limit.get<uint64_t>(), std::min(kMostRepeats, repeats_left_))) {
      return limit.get<int64_t>();
    }
    if (!limit.is_null()) unenforced_.insert(keyword);
    return std::nullopt;
  }

  // Such as "{1,4}", for what follows the first `written` items.
  std::string repeats(const Json& schema, const char* least_keyword, const char* most_keyword, int64_t written) {
    const int64_t least = std::max<int64_t>(bound(schema, least_keyword).value_or(0) - written, 0);
    const auto most = bound(schema, most_keyword);
    if (most && *most - written < least) refuse(fmt::format("{} is too small", most_keyword));
    repeats_left_ = std::max<int64_t>(repeats_left_ - most.value_or(least), 1);
    return most ? fmt::format("{{{},{}}}", least, *most - written) : fmt::format("{{{},}}", least);
  }

  std::string array(const Json& schema, Outline& outline) {
    Outline::Container& container = outline.containers.emplace_back(Outline::Container{.is_array = true});
    const Json& tuple = at(schema, at(schema, "items").is_array() ? "items" : "prefixItems");
    if (!tuple.empty()) {
      std::vector<std::string> items;
      for (const Json& item : tuple) {
        if (!spend(kWorkPerValue)) break;
        items.push_back(value(item));
        container.members.push_back({std::to_string(items.size()), &outlines_[items.back()]});
      }
      return fmt::format(R"("[" ws {} ws "]")", fmt::join(items, R"( "," ws )"));
    }
    if (bound(schema, "maxItems") == 0) return R"("[]")";
    const std::string item = value(at(schema, "items"));
    container.others = &outlines_[item];
    const char* optional = bound(schema, "minItems") > 0 ? "" : "?";
    return fmt::format(R"("[" ws ({0} ("," ws {0}){1} ws){2} "]")", item, repeats(schema, "minItems", "maxItems", 1),
                       optional);
  }

  // Properties come in the schema's order. Others are written only where it lists none.
  std::string object(const Json& schema, Outline& outline) {
    Outline::Container& container = outline.containers.emplace_back();
    const Json& properties = at(schema, "properties");
    std::vector<std::pair<std::string, const Json*>> members;
    if (properties.is_object()) {
      for (auto member = properties.begin(); member != properties.end(); ++member)
        members.emplace_back(member.key(), &*member);
    }
    const Json& others = at(schema, "additionalProperties");
    const Names required_names = required_in(schema);
    for (const Json& name : at(schema, "required")) {
      if (members.size() > kMostMembers || !spend(kWorkPerValue)) return refuse_members();
      if (name.is_string() && std::ranges::count(members | std::views::keys, name.get_ref<const std::string&>()) == 0) {
        members.emplace_back(name, &others);
      }
    }
    if (members.empty()) {
      if (others == false) return R"("{}")";
      const std::string other = value(others);
      container.others = &outlines_[other];
      return fmt::format(R"("{{" ws ({0} ("," ws {0})* ws)? "}}")", rule(R"(string ":" ws )" + other));
    }
    // From the last member back: what may follow once something has been written, and while nothing has.
    std::string after = R"("")";
    std::string first = after;
    for (auto member = members.rbegin(); member != members.rend(); ++member) {
      const std::string name = value(*member->second);
      const std::string pair = fmt::format("{} ws {}", constant(Json(member->first).dump() + ':'), name);
      const bool required = required_names.contains(member->first);
      container.members.push_back({member->first, &outlines_[name], required});
      first = rule(required ? fmt::format("{} {}", pair, after) : fmt::format("{} {} | {}", pair, after, first));
      after = rule(fmt::format(R"(("," ws {}){} {})", pair, required ? "" : "?", after));
    }
    std::ranges::reverse(container.members);
    return fmt::format(R"("{{" ws {} ws "}}")", first);
  }

  std::vector<ParameterRules> parameters(const Tool& tool) override {
    const Json& schema = adopt(tool.parameters);
    const Names required_names = required_in(schema);
    std::vector<ParameterRules> all;
    if (const Json& properties = at(schema, "properties"); properties.is_object()) {
      for (const auto& [name, property] : properties.items()) {
        describe_value(property, all.emplace_back(ParameterRules{name, required_names.contains(name)}));
      }
    }
    return all;
  }

  void describe_value(const Json& schema, ParameterRules& parameter) {
    check_unions(schema, 0);
    if (problem_) return;
    parameter.types = types_of(schema, *root_);
    const Json* target = resolve(at(schema, "$ref"));
    const Json& options = at(target != nullptr ? *target : schema, "enum");
    if (options.size() > kMostReadings) {
      refuse(fmt::format("an enum in it has over {} values", kMostReadings));
      return;
    }
    for (const Json& option : options)
      parameter.options.push_back(constant(option.is_string() ? option.get<std::string>() : option.dump()));
    const bool may_be_text = parameter.types.bits == 0 || (parameter.types.bits & Types::string) != 0;
    if (parameter.options.empty() && !may_be_text) parameter.json = whole_value(schema);
  }

  // The rule NAME-N has seen N characters of the end.
  std::string text_through(std::string_view end) override {
    const auto [known, is_new] = text_rules_.emplace(end, fmt::format("text{}", text_rules_.size()));
    const std::string& name = known->second;
    if (!is_new) return name;
    define(name, fmt::format(R"([^\n] {0} | "\n" {0}-1)", name));
    for (size_t seen = 1; seen < end.size(); ++seen) {
      const std::string next = seen + 1 < end.size() ? fmt::format("{}-{}", name, seen + 1) : "";
      define(fmt::format("{}-{}", name, seen),
             fmt::format(R"([^\n{1}] {0} | "\n" {0}-1 | "{1}" {2})", name, end[seen], next));
    }
    return name;
  }

  void count_repeats(size_t repeats) override { spend(repeats * kWorkPerValue); }

  std::map<std::string, std::string> text_rules_;  // by the text that ends each
  std::list<Json> kept_;
  const Json* root_ = nullptr;
  std::map<const Json*, std::string> names_;
  std::map<std::string, Outline> outlines_ = {{"value", {.scalars = kReadingsOfAny}}};  // by the names of their rules
  size_t work_ = 0;
  size_t steps_left_ = kMostAmbiguitySteps;
  int64_t repeats_left_ = kMostRepeatsInAll;
  std::string rules_;
  size_t count_ = 0;
  size_t depth_ = 0;
  std::set<std::string> unenforced_;
  std::optional<std::string> problem_;
};

}  // namespace

std::string gbnf_literal(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    const bool plain = static_cast<unsigned char>(c) >= 0x20 && c != '"' && c != '\\';
    out += plain ? std::string(1, c) : fmt::format("\\x{:02X}", static_cast<int>(c));
  }
  return out + '"';
}

std::string gbnf_any_of(const std::vector<std::string>& choices) {
  return fmt::format("({})", fmt::join(choices, " | "));
}

Result<Gbnf> write_grammar(const Shapes& shapes) { return Writer().write(shapes); }

}  // namespace hearth::chat
