#include "chat/calls/tagged_arguments.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "chat/calls/text_fit.h"

namespace hearth::chat {

TaggedArguments::State TaggedArguments::read(std::string& text, bool ended, std::string& json, Repairs& repairs) {
  std::optional<State> state;
  while (!state) state = value_ ? read_value(text, ended, json, repairs) : read_key(text, ended, json);
  return *state;
}

std::optional<TaggedArguments::State> TaggedArguments::read_key(std::string& text, bool ended, std::string& json) {
  const State waiting = ended ? State::broken : State::open;
  const TextFit opener = fit_text(text, syntax_.before_key);
  if (!opener.whole()) {
    const Likeness end =
        std::max(fit_text(text, syntax_.after_arguments).likeness, fit_text(text, syntax_.end_call).likeness);
    if (end == Likeness::none) return opener.open() ? waiting : State::broken;
    if (end == Likeness::start && !ended) return State::open;
    json += keys_.empty() ? "{}" : "}";
    return State::done;
  }
  const size_t key_end = text.find(syntax_.before_value[0], opener.length);
  if (key_end == std::string::npos) return waiting;
  const std::string_view rest = std::string_view(text).substr(key_end);
  const bool marks_types = !syntax_.before_json_value.empty();
  const TextFit as_text = fit_text(rest, syntax_.before_value);
  const TextFit as_json = marks_types ? fit_text(rest, syntax_.before_json_value) : TextFit{};
  if (!as_text.whole() && !as_json.whole()) return as_text.open() || as_json.open() ? waiting : State::broken;

  const std::string key(trim(std::string_view(text).substr(opener.length, key_end - opener.length)));
  if (key.empty() || !keys_.insert(key).second) return State::broken;
  Types types = parameters_ != nullptr && parameters_->types.contains(key) ? parameters_->types.at(key) : Types{};
  if (marks_types) types.bits = as_text.whole() ? Types::string : types.bits & ~unsigned{Types::string};
  json += fmt::format("{}\"{}\":{}", keys_.size() == 1 ? '{' : ',', escape_json(key), types.only_text() ? "\"" : "");
  text.erase(0, key_end + std::max(as_text.length, as_json.length));
  value_ = Value{types};
  return std::nullopt;
}

std::optional<size_t> TaggedArguments::find_closer(std::string_view text, bool ended) {
  const std::string_view closer = trim(syntax_.after_value);
  for (size_t& at = value_->scanned; (at = std::min(text.find('<', at), text.size())) < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with(syntax_.before_key)) {
      ++value_->quoted;
    } else if (rest.starts_with(closer)) {
      const std::string_view after = rest.substr(closer.size());
      const Likeness next =
          std::max(fit_text(after, syntax_.before_key).likeness, fit_text(after, syntax_.after_arguments).likeness);
      if (next == Likeness::start && !ended) break;
      if (next != Likeness::none && value_->quoted == 0) return at;
      if (next != Likeness::none) value_->first_end = std::min(value_->first_end, at);
      if (value_->quoted > 0) --value_->quoted;
    } else if (!ended && (closer.starts_with(rest) || syntax_.before_key.starts_with(rest))) {
      break;
    }
  }
  return std::nullopt;
}

// Whether the value opens a parameter that the call lacks. Then its own closing tag was probably left out.
bool TaggedArguments::swallows_parameter(std::string_view value) const {
  return parameters_ != nullptr && std::ranges::any_of(parameters_->types, [&](const auto& one) {
           const std::string opening = fmt::format("{}{}{}", syntax_.before_key, one.first, syntax_.before_value[0]);
           return !keys_.contains(one.first) && value.find(opening) != std::string_view::npos;
         });
}

std::optional<TaggedArguments::State> TaggedArguments::read_value(std::string& text, bool ended, std::string& json,
                                                                  Repairs& repairs) {
  std::optional<size_t> end = find_closer(text, ended);
  if (!end && ended) {
    end = value_->first_end;
    if (*end == std::string::npos || swallows_parameter(std::string_view(text).substr(0, *end))) return State::broken;
  }
  const std::string_view value =
      std::string_view(text).substr(0, end.value_or(std::min(value_->scanned, value_->first_end)));
  if (value_->types.only_text()) {
    json += escape_json(value.substr(value_->sent)) + (end ? "\"" : "");
    value_->sent = value.size();
  } else if (end) {
    const TypedValue typed = typed_value(value, value_->types);
    if (typed.loose) repairs.add(Repair::loose_json);
    json += typed.json;
  }
  if (!end) return State::open;
  text.erase(0, *end + trim(syntax_.after_value).size());
  value_.reset();
  return std::nullopt;
}

}  // namespace hearth::chat
