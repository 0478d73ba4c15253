#include "chat/calls/xml_reading.h"

#include <deque>
#include <nlohmann/json.hpp>
#include <queue>

#include "base/text.h"
#include "chat/calls/xml_tags.h"
#include "chat/exact_json.h"
#include "chat/schema/loose_json.h"

namespace hearth::chat {
namespace {

// What a reading has to explain. A tag on a line of its own is likelier to be markup with one fault beside it than to
// be text, and a tag within a line is likelier to be text.
constexpr size_t kSmallDoubt = 1;  // a tag within a line as text; an unknown key; words after a call
constexpr size_t kFault = 2;
constexpr size_t kStrayTag = 3;
// These two are less than two stray tags, so that the call is refused and its markup does not land in a value.
constexpr size_t kWordsBetweenValues = 4;
constexpr size_t kRepeatedKey = 5;
constexpr size_t kMissingParameter = 7;

// Bounds the search, which runs on the model's thread, to some tens of milliseconds.
constexpr size_t kMostPaths = 200'000;

size_t stray_cost(const XmlTag& tag) {
  if (tag.own_line) return tag.exact || tag.closing ? kStrayTag : kSmallDoubt;
  return tag.exact || tag.closing ? kSmallDoubt : 0;
}

// The cost of the tags that a value holds as text. Those that nest properly are free.
class QuotedTags {
 public:
  void add(const XmlTag& tag) {
    if (!tag.closing) {
      open_.push_back(&tag);
      unclosed_ += stray_cost(tag);
    } else if (!open_.empty() && open_.back()->kind == tag.kind) {
      settled_ += open_.back()->exact == tag.exact ? 0 : kSmallDoubt;
      unclosed_ -= stray_cost(*open_.back());
      open_.pop_back();
    } else {
      settled_ += stray_cost(tag);
    }
  }

  size_t cost() const { return settled_ + unclosed_; }
  // Where the text was cut off, the open tags may have been about to close.
  size_t cost_so_far() const { return settled_; }

 private:
  std::vector<const XmlTag*> open_;
  size_t settled_ = 0;
  size_t unclosed_ = 0;
};

// Finds the cheapest path through the text, best first.
class ReadingSearch {
 public:
  ReadingSearch(std::string_view text, bool complete, ToolParameters& tools)
      : text_(text), tags_(find_tags(text)), complete_(complete), tools_(tools) {}

  std::optional<XmlReading> run(const XmlStart& start) {
    const Place place = start.name.empty() ? Place::outside : start.keys.empty() ? Place::function : Place::value;
    Path first{.place = place, .offset = start.offset, .name = start.name, .bare = !text_.starts_with(kOpenCall)};
    for (const std::string& key : start.keys) first.keys = &keys_.emplace_back(Keys{key, first.keys});
    queue_.emplace(0, &paths_.emplace_back(first));

    std::optional<XmlReading> best;
    size_t best_cost = SIZE_MAX;
    while (!queue_.empty() && queue_.top().first <= best_cost) {
      if (paths_.size() > kMostPaths) return std::nullopt;
      const Path& path = *queue_.top().second;
      queue_.pop();
      if (path.place != Place::end) {
        if (!is_outdone(path)) extend(path);
        continue;
      }
      XmlReading reading = trace(path);
      if (path.unreadable || (best && best->steps != reading.steps)) return std::nullopt;
      if (!best || reading.repairs.counts < best->repairs.counts) best = std::move(reading);
      best_cost = path.cost;
    }
    return best;
  }

 private:
  using enum XmlTag::Kind;
  enum class Place { outside, wrapper, function, value, after_function, end };

  // Those of the call that is open, last first.
  struct Keys {
    std::string_view key;
    const Keys* earlier;
  };

  struct Path {
    Place place = Place::outside;
    size_t offset = 0;
    std::string_view name;
    const Keys* keys = nullptr;
    bool bare = false;        // the call has no wrapper
    bool has_json = false;    // its arguments came as JSON
    bool has_strays = false;  // it has markup that may belong to a parameter whose opening tag is lost
    bool unreadable = false;
    size_t cost = 0;
    const Path* before = nullptr;
    XmlStep step;
    std::optional<Repair> repair;
  };

  // One move from a path.
  struct Move {
    Place place;
    size_t offset;
    XmlStep step;
    std::optional<Repair> repair;
    size_t doubt = 0;
  };

  Path& add(const Path& from, const Move& move) {
    Path& path = paths_.emplace_back(from);
    path.place = move.place;
    path.offset = move.offset;
    path.cost += move.doubt + (move.repair ? kFault : 0);
    path.before = &from;
    path.step = move.step;
    path.repair = move.repair;
    queue_.emplace(path.cost, &path);
    return path;
  }

  static XmlReading trace(const Path& last) {
    XmlReading reading;
    for (const Path* path = &last; path != nullptr; path = path->before) {
      if (path->step.kind != XmlStep::Kind::none) reading.steps.push_back(path->step);
      if (path->repair) reading.repairs.add(*path->repair);
    }
    std::ranges::reverse(reading.steps);
    return reading;
  }

  // Whether a cheaper path has been in the same position.
  bool is_outdone(const Path& path) {
    std::string position = fmt::format("{} {} {} {}", static_cast<int>(path.place), path.offset, path.bare, path.name);
    for (const Keys* keys = path.keys; keys != nullptr; keys = keys->earlier) position.append(">").append(keys->key);
    return cheapest_.emplace(std::move(position), path.cost).first->second < path.cost;
  }

  static std::optional<Repair> spelling(const XmlTag& tag) {
    return tag.exact ? std::nullopt : std::optional(Repair::misspelt_tag);
  }

  static bool has_key(const Path& path, std::string_view key) {
    for (const Keys* keys = path.keys; keys != nullptr; keys = keys->earlier) {
      if (keys->key == key) return true;
    }
    return false;
  }

  std::string_view between(size_t begin, size_t end) const { return text_.substr(begin, end - begin); }

  void extend(const Path& path) {
    const std::span<const XmlTag> later(std::ranges::lower_bound(tags_, path.offset, {}, &XmlTag::begin), tags_.end());
    const std::string_view rest = trim_left(text_.substr(path.offset));
    const XmlTag* next = !later.empty() && text_.size() - rest.size() == later[0].begin ? later.data() : nullptr;
    if (path.place == Place::outside) return from_outside(path, later, next);
    if (path.place == Place::value) return from_value(path, later, next);
    if (!complete_ && (rest.empty() || (rest[0] == '<' && rest.find_first_of(">\n") == std::string_view::npos))) {
      add(path, {Place::end, text_.size()});
    } else if (path.place == Place::function) {
      from_function(path, later, next, rest);
    } else {
      path.place == Place::wrapper ? from_wrapper(path, next, rest) : from_after_function(path, next, rest);
    }
  }

  void from_outside(const Path& path, std::span<const XmlTag> later, const XmlTag* next) {
    if (next != nullptr && next->closing && next->kind != parameter) {
      add(path, {Place::outside, next->end, {}, Repair::extra_tag});
    }
    size_t doubt = 0;
    bool markup = false;
    const auto add_after_content = [&](size_t end, Move move) -> Path& {
      const std::string_view content = between(path.offset, end);
      if (!trim(content).empty()) move.step = {XmlStep::Kind::content, content};
      move.doubt = doubt + (trim(content).empty() ? 0 : kSmallDoubt);
      Path& added = add(path, move);
      added.unreadable = added.unreadable || markup;
      return added;
    };
    for (const XmlTag& tag : later) {
      if (tag.opens(call)) {
        add_after_content(tag.begin, {Place::wrapper, tag.end, {}, spelling(tag)}).bare = false;
      } else if (tag.opens(function) && (tag.begin == 0 || text_[tag.begin - 1] == '\n') &&
                 tools_.find(tag.name) != nullptr) {
        add_after_content(tag.begin, {Place::wrapper, tag.begin, {}, Repair::no_wrapper}).bare = true;
      }
      // A wrapper that opens the text has been taken for a call already.
      const bool is_markup = tag.exact && (tag.own_line || tag.begin == 0);
      doubt += is_markup ? kStrayTag : std::max(stray_cost(tag), kSmallDoubt);
      markup = markup || is_markup;
    }
    add_after_content(text_.size(), {Place::end, text_.size()});
  }

  void from_wrapper(const Path& path, const XmlTag* next, std::string_view rest) {
    if (next != nullptr && next->opens(call)) add(path, {Place::wrapper, next->end, {}, Repair::extra_tag});
    if (next != nullptr && next->opens(function) && !next->name.empty()) {
      Path& added = add(path, {Place::function, next->end, {XmlStep::Kind::call, next->name}, spelling(*next)});
      added.name = next->name;
      added.unreadable = added.unreadable || (!next->exact && tools_.find(next->name) == nullptr);
    }
    if (next != nullptr && next->opens(parameter)) {
      add(path, {Place::function, path.offset, {}, Repair::missing_tag}).unreadable = true;
    }
    if (const auto json = read_loose_json(rest); json && read_json_call(json->json)) {
      const size_t end = text_.size() - rest.size() + json->length;
      add(path,
          {Place::after_function, end, {XmlStep::Kind::json_call, rest.substr(0, json->length)}, Repair::json_call});
    }
  }

  void from_function(const Path& path, std::span<const XmlTag> later, const XmlTag* next, std::string_view rest) {
    const bool untouched = path.keys == nullptr && !path.has_json;
    if (const auto json = untouched && rest.starts_with('{') ? read_loose_json(rest) : std::nullopt) {
      const size_t end = text_.size() - rest.size() + json->length;
      add(path, {Place::function, end, {XmlStep::Kind::arguments, rest.substr(0, json->length)}, Repair::json_call})
          .has_json = true;
      return;
    }
    if (!later.empty() && later[0].opens(parameter) && !later[0].name.empty() && !path.has_json) {
      open_value(path, later[0], next == nullptr);
    }
    if (next != nullptr &&
        (next->closes(parameter) || (untouched && next->opens(function) && next->name == path.name))) {
      add(path, {Place::function, next->end, {}, Repair::extra_tag}).has_strays |= next->closing;
    }
    if (next == nullptr && !later.empty() && later[0].closes(parameter)) {
      add(path, {Place::function, later[0].end, {}, {}, kWordsBetweenValues}).unreadable = true;
    }
    const bool closed = next != nullptr && (next->closes(function) || (next->opens(function) && next->name.empty()));
    const Parameters* known = tools_.find(path.name);
    const auto is_missing = [&](const std::string& key) { return !has_key(path, key); };
    const size_t missing =
        known == nullptr || path.has_json || path.unreadable ? 0 : std::ranges::count_if(known->required, is_missing);
    Path& ended = add(path, {Place::after_function,
                             closed ? next->end : path.offset,
                             {XmlStep::Kind::end_call},
                             closed ? spelling(*next) : Repair::missing_tag,
                             missing * kMissingParameter});
    ended.unreadable = ended.unreadable || (missing > 0 && path.has_strays);
    ended.name = {};
    ended.keys = nullptr;
    ended.has_json = ended.has_strays = false;
  }

  void open_value(const Path& path, const XmlTag& tag, bool after_words) {
    const Parameters* known = tools_.find(path.name);
    const bool listed = known == nullptr || known->types.empty() || known->types.contains(tag.name);
    const bool repeated = has_key(path, tag.name);
    if (after_words && (!listed || repeated)) return;
    const size_t doubt = after_words ? kWordsBetweenValues : repeated ? kRepeatedKey : listed ? 0 : kSmallDoubt;
    // An XML file has tags such as <parameter name="x">.
    if (!tag.exact && !listed && between(tag.begin, tag.end).find_first_of(" \"") != std::string_view::npos) return;
    Path& added = add(path, {Place::value, tag.end, {XmlStep::Kind::key, tag.name}, spelling(tag), doubt});
    added.keys = &keys_.emplace_back(Keys{tag.name, path.keys});
    added.unreadable = added.unreadable || after_words || repeated || (!tag.exact && !listed);
  }

  // One line break at each end of a value belongs to the markup.
  std::string_view value_text(size_t begin, size_t end) const {
    std::string_view value = between(begin, end);
    const size_t last = value.find_last_not_of(" \t");
    if (last != std::string_view::npos && value[last] == '\n') value = value.substr(0, last);
    if (value.starts_with('\n')) value.remove_prefix(1);
    return value;
  }

  void from_value(const Path& path, std::span<const XmlTag> later, const XmlTag* next) {
    if (next != nullptr && next->opens(parameter) && next->name == path.keys->key) {
      add(path, {Place::value, next->end, {}, Repair::extra_tag});
    }
    QuotedTags quoted;
    const auto end_value = [&](size_t end, size_t offset, std::optional<Repair> repair) {
      const XmlStep step{XmlStep::Kind::value, value_text(path.offset, end)};
      // Of the two closing tags that such a value would need, the one that is there is taken for the call's own.
      const bool took_closer = repair == Repair::missing_tag && step.text.ends_with(kCloseParameter);
      add(path, {Place::function, offset, step, repair, quoted.cost() + (took_closer ? kFault : 0)}).has_strays |=
          quoted.cost() >= kStrayTag;
    };
    for (const XmlTag& tag : later) {
      if (tag.closes(parameter) || (tag.opens(parameter) && tag.name.empty())) {
        end_value(tag.begin, tag.end, spelling(tag));
      } else {
        end_value(tag.begin, tag.begin, Repair::missing_tag);
      }
      quoted.add(tag);
    }
    if (complete_) return end_value(text_.size(), text_.size(), Repair::missing_tag);
    const size_t end = std::max(path.offset, text_.size() - overlap(text_, kCloseParameter));
    add(path,
        {Place::end, text_.size(), {XmlStep::Kind::cut_value, value_text(path.offset, end)}, {}, quoted.cost_so_far()});
  }

  void from_after_function(const Path& path, const XmlTag* next, std::string_view rest) {
    if (next != nullptr && next->closes(function)) add(path, {Place::after_function, next->end, {}, Repair::extra_tag});
    if (next != nullptr && next->closes(call)) {
      add(path, {Place::outside, next->end, {}, spelling(*next)});
      return;
    }
    // It may be the closing tag, without its slash.
    if (next != nullptr && next->opens(call)) add(path, {Place::outside, next->end, {}, Repair::misspelt_tag});
    if (!path.bare && ((next != nullptr && next->opens(function)) || rest.starts_with('{'))) {
      add(path, {Place::wrapper, path.offset, {}, Repair::shared_wrapper});
    }
    add(path, {Place::outside, path.offset, {}, path.bare ? std::nullopt : std::optional(Repair::missing_tag)});
  }

  const std::string_view text_;
  const std::vector<XmlTag> tags_;
  const bool complete_;
  ToolParameters& tools_;
  std::deque<Path> paths_;
  std::deque<Keys> keys_;
  using Queued = std::pair<size_t, const Path*>;
  std::priority_queue<Queued, std::vector<Queued>, std::greater<>> queue_;
  std::map<std::string, size_t> cheapest_;
};

}  // namespace

const Parameters* ToolParameters::find(std::string_view name) {
  if (const auto known = known_.find(name); known != known_.end()) return &known->second;
  const auto tool = std::ranges::find(tools_, name, &Tool::name);
  return tool == tools_.end() ? nullptr : &(known_[tool->name] = parameters_of(tool->parameters));
}

std::optional<XmlReading> read_xml_calls(std::string_view text, const XmlStart& start, bool complete,
                                         ToolParameters& tools) {
  return ReadingSearch(text, complete, tools).run(start);
}

std::optional<ToolCall> read_json_call(std::string_view text) {
  const auto loose = read_loose_json(text);
  const Json call = loose ? parse_arguments(loose->json) : Json();
  if (!call.contains("name") || !call["name"].is_string()) return std::nullopt;
  Json arguments = call.value("arguments", call.value("parameters", call.size() == 1 ? Json::object() : Json()));
  if (arguments.is_string()) arguments = parse_arguments(arguments.get<std::string>());
  if (!arguments.is_object()) return std::nullopt;
  return ToolCall{call["name"], compact_json(arguments)};
}

}  // namespace hearth::chat
