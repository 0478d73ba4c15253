#include "chat/calls/table_call_parser.h"

#include <cctype>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/calls/call_styles.h"
#include "chat/calls/text_fit.h"
#include "chat/schema/loose_json.h"

namespace hearth::chat {
namespace {

bool is_name_byte(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  return std::isalnum(value) != 0 || value >= 0x80 || std::string_view("_-./").find(byte) != std::string_view::npos;
}

}  // namespace

void TableCallParser::feed(std::string_view text, std::vector<Delta>& out) {
  if (place_ == Place::broken) return;
  text_ += text;
  read(out);
}

void TableCallParser::finish(bool complete, std::vector<Delta>& out) {
  ended_ = complete;
  if (!complete && place_ == Place::head && !marked_ && !opened_) place_ = Place::outside;
  if (complete) read(out);
  if (state_ == State::not_a_call) return;
  if (place_ == Place::outside) {
    content_ += text_;
    if (!any_call_) state_ = State::not_a_call;
  } else if (complete) {
    state_ = State::unreadable;
  }
  if (any_call_) give_content(out);
}

void TableCallParser::read(std::vector<Delta>& out) {
  for (bool more = true; more && state_ != State::not_a_call;) {
    switch (place_) {
      case Place::outside:
        more = read_outside();
        break;
      case Place::head:
        more = read_head(out);
        break;
      case Place::object:
      case Place::arguments:
        more = read_bracketed(out);
        break;
      case Place::tags:
        more = read_tags(out);
        break;
      case Place::members:
        more = read_members();
        break;
      case Place::tail:
        more = read_tail();
        break;
      case Place::between:
        more = read_between();
        break;
      case Place::broken:
        more = false;
        break;
    }
  }
  if (state_ == State::not_a_call) return;
  const bool closed = place_ == Place::outside && any_call_ && text_.empty() && trim_left(content_).empty();
  state_ = closed ? State::closed : State::open;
}

bool TableCallParser::go(Place place, size_t consumed) {
  place_ = place;
  text_.erase(0, consumed);
  return true;
}

bool TableCallParser::read_outside() {
  const auto add_content = [&](size_t length) {
    content_.append(text_, 0, length);
    text_.erase(0, length);
  };
  add_content(text_.size() - trim_left(text_).size());
  if (text_.empty()) return false;
  if (trim_left(content_).empty() && !text_.starts_with(syntax_.call)) {
    if (!syntax_.end_call.empty() && text_.starts_with(syntax_.end_call)) {
      if (!syntax_.bare) repairs_.add(Repair::extra_tag);
      return go(Place::outside, syntax_.end_call.size());
    }
    if (syntax_.end_call.starts_with(text_) || syntax_.call.starts_with(text_)) return false;
    // A small model leaves out the opening marker of a second call.
    if (syntax_.bare || (is_object() && syntax_.open.empty())) {
      marked_ = false;
      return go(Place::head);
    }
  }
  const size_t marker = text_.find(syntax_.call);
  add_content(std::min(marker, text_.size() - overlap(text_, syntax_.call)));
  marked_ = marker != std::string::npos;
  return marked_ && go(Place::head);
}

bool TableCallParser::starts_a_name(std::string_view start) const {
  return std::ranges::any_of(tools_, [&](const Tool& tool) { return tool.name.starts_with(start); });
}

size_t TableCallParser::name_length(std::string_view text) const {
  size_t length = 0;
  while (length < text.size() && (is_name_byte(text[length]) || starts_a_name(text.substr(0, length + 1)))) ++length;
  return length;
}

Likeness TableCallParser::arguments_begin(std::string_view text) const {
  if (syntax_.style == CallStyle::tags)
    return std::max(fit_text(text, syntax_.before_key).likeness, fit_text(text, syntax_.after_arguments).likeness);
  return fit_text(text, syntax_.style == CallStyle::python ? "(" : "{").likeness;
}

// The head is short, and is read again from its start until it is whole.
bool TableCallParser::read_head(std::vector<Delta>& out) {
  std::string_view rest = text_;
  std::string lead = std::string(opened_ ? "" : syntax_.open).append(trim_left(syntax_.before_name));
  if (!opened_ && lead.starts_with(syntax_.call)) lead.erase(0, syntax_.call.size());
  if (!opened_ && marked_) rest.remove_prefix(syntax_.call.size());
  if (const TextFit closer = fit_text(rest, syntax_.end_call); syntax_.bare && marked_ && !opened_) {
    if (closer.open() && !ended_) return false;
    rest.remove_prefix(closer.length);
  }

  const TextFit before = fit_text(rest, lead);
  if (before.open() && !ended_) return false;
  if (!before.whole()) return read_other_head(rest, lead, opened_);
  const std::string_view named = trim_left(rest.substr(before.length));
  const std::string_view name = named.substr(0, name_length(named));
  const bool known = std::ranges::count(tools_, name, &Tool::name) > 0;
  const bool any_name = marked_ || opened_;
  if (name.size() == named.size() && !ended_ && (any_name || starts_a_name(name))) return false;

  const TextFit after =
      name.empty() || !(any_name || known) ? TextFit{} : fit_text(named.substr(name.size()), syntax_.after_name);
  const std::string_view arguments = trim_left(named.substr(name.size() + after.length));
  const Likeness begun = after.whole() ? arguments_begin(arguments) : after.likeness;
  if (begun == Likeness::start && !ended_) return false;
  if (begun != Likeness::whole) {
    const bool follows_marker = !trim(lead).empty() || (known && rest.starts_with(name));
    return read_other_head(rest, lead, opened_ || (marked_ && follows_marker) || syntax_.style == CallStyle::channels);
  }

  if (!any_name && !syntax_.bare) repairs_.add(Repair::missing_tag);
  begin_call(std::string(name), out);
  if (syntax_.style == CallStyle::tags) {
    tags_.emplace(syntax_, parameters_.find(name));
    return go(Place::tags, text_.size() - arguments.size());
  }
  translator_.emplace(notation_of(syntax_.style));
  return go(Place::arguments, text_.size() - arguments.size());
}

// For a head that is not as the syntax has it. `rest` follows the marker, and should have begun with `lead`.
bool TableCallParser::read_other_head(std::string_view rest, std::string_view lead, bool is_call) {
  if (const TextFit brace = fit_text(rest, lead.substr(0, lead.find('{') + 1));
      is_object() && (marked_ || opened_) && brace.whole()) {
    translator_.emplace(Notation::json);
    return go(Place::object, text_.size() - rest.size() + brace.length - 1);
  }
  if (is_call) return go(Place::broken);
  if (!any_call_) state_ = State::not_a_call;
  const size_t length = marked_ ? syntax_.call.size() : 1;
  content_.append(text_, 0, length);
  return go(Place::outside, length);
}

void TableCallParser::begin_call(std::string name, std::vector<Delta>& out) {
  give_content(out);
  out.push_back({Delta::Kind::call, std::move(name)});
  any_call_ = true;
  opened_ = !syntax_.close.empty();
}

void TableCallParser::give_content(std::vector<Delta>& out) {
  if (!trim(content_).empty()) out.push_back({Delta::Kind::content, content_});
  content_.clear();
}

bool TableCallParser::read_bracketed(std::vector<Delta>& out) {
  const size_t sent = json_.size();
  size_t length = 0;
  bool fits = true;
  bool whole = false;
  while (length < text_.size() && fits && !whole) {
    fits = translator_->take(text_[length++], json_);
    whole = translator_->depth() == 0;
  }
  // The byte that does not fit may be a part of a character.
  while (!fits && json_.size() > sent && (json_.back() & 0x80) != 0) json_.pop_back();
  written_.append(text_, 0, length);
  text_.erase(0, length);
  if (place_ == Place::arguments && json_.size() > sent) out.push_back({Delta::Kind::arguments, json_.substr(sent)});
  if (!fits) return go(Place::broken);
  if (!whole) return false;

  const std::string json = std::exchange(json_, {});
  if (std::exchange(written_, {}) != json && notation_of(syntax_.style) == Notation::json)
    repairs_.add(Repair::loose_json);
  if (place_ == Place::arguments)
    return go(!parse_json(json).is_object() ? Place::broken : is_object() ? Place::members : Place::tail);
  auto call = read_json_call(json);
  if (!call) return go(Place::broken);
  begin_call(std::move(call->name), out);
  out.push_back({Delta::Kind::arguments, std::move(call->arguments)});
  return go(Place::tail);
}

bool TableCallParser::read_tags(std::vector<Delta>& out) {
  std::string json;
  const TaggedArguments::State state = tags_->read(text_, ended_, json, repairs_);
  if (!json.empty()) out.push_back({Delta::Kind::arguments, std::move(json)});
  return state != TaggedArguments::State::open &&
         go(state == TaggedArguments::State::done ? Place::tail : Place::broken);
}

bool TableCallParser::read_members() {
  const std::string_view rest = trim_left(text_);
  const size_t space = text_.size() - rest.size();
  if (rest.starts_with('}')) return go(Place::tail, space + 1);
  if (rest.starts_with(',')) {
    constexpr std::string_view kEarlierMember = R"({"":0)";
    const auto object = read_loose_json(std::string(kEarlierMember).append(rest));
    return object && go(Place::tail, space + object->length - kEarlierMember.size());
  }
  if (rest.empty() && !ended_) return false;
  repairs_.add(Repair::missing_tag);
  return go(Place::tail);
}

bool TableCallParser::read_tail() {
  const Place next = opened_ ? Place::between : Place::outside;
  const TextFit tail = fit_text(text_, syntax_.after_arguments.substr(syntax_.after_arguments.rfind('}') + 1));
  if (tail.whole()) return go(next, tail.length);
  if (const TextFit brace = fit_text(text_, "}"); brace.whole()) {
    repairs_.add(Repair::extra_tag);
    return go(Place::tail, brace.length);
  }
  // The closing text may be left out before a marker, or at the end of the reply.
  const Likeness marker =
      std::max(fit_text(text_, syntax_.call).likeness,
               syntax_.end_call.empty() ? Likeness::none : fit_text(text_, syntax_.end_call).likeness);
  if (marker == Likeness::none && !tail.open()) return go(Place::broken);
  if (marker != Likeness::whole && !ended_) return false;
  repairs_.add(Repair::missing_tag);
  return go(next, marker == Likeness::whole ? 0 : text_.size());
}

bool TableCallParser::read_between() {
  const TextFit close = fit_text(text_, syntax_.close);
  const TextFit marker = syntax_.end_call.empty() ? TextFit{} : fit_text(text_, syntax_.end_call);
  if (!close.whole() && !marker.whole()) {
    if (!close.open() && !marker.open()) {
      const size_t separator = fit_text(text_, syntax_.separator).length;
      return go(separator > 0 ? Place::between : Place::head, separator);
    }
    if (!ended_) return false;
  }
  if (!close.whole()) repairs_.add(Repair::missing_tag);
  opened_ = false;
  return go(Place::outside, close.whole() ? close.length : marker.whole() ? marker.length : text_.size());
}

}  // namespace hearth::chat
