#include "chat/reply/parser.h"

#include <utility>

#include "base/text.h"
#include "chat/calls/call_styles.h"
#include "chat/calls/xml_call_parser.h"

namespace hearth::chat {
namespace {

// A model that is stuck writing white space would otherwise make a reply's trail grow with the square of its length.
constexpr size_t kMostHeld = 256;
constexpr std::string_view kFence = "```";

}  // namespace

ReplyParser::ReplyParser(const ReplySyntax& syntax, Opening opening, std::span<const Tool> tools,
                         std::vector<std::string> stop, CallLimits limits)
    : syntax_(&syntax),
      tools_(tools),
      stop_(std::move(stop)),
      limits_(limits),
      raw_(opening == Opening::raw),
      reasoning_(opening == Opening::reasoning),
      fresh_(!raw_) {}

std::vector<Delta> ReplyParser::feed(std::string_view bytes, Marker marker) {
  if (raw_ || (tools_.empty() && (marker == Marker::call || marker == Marker::end_call))) marker = Marker::none;
  if (marker == Marker::none) {
    bytes_ += bytes;
    route({take_utf8(bytes_), marker});
  } else {
    bytes_.clear();
    route({std::string(bytes), marker});
  }
  return std::exchange(out_, {});
}

std::vector<Delta> ReplyParser::finish(bool complete) {
  if (complete && !draft_.empty()) {
    repairs_.add(Repair::call_in_reasoning);
    reasoning_ = false;
    drop_held(held_.size());
    for (const Piece& piece : std::exchange(draft_, {})) route(piece);
  }
  give_up_draft();
  end_line();
  settle_stray_marker(false);
  while (call_ && !stopped_by_) {
    std::vector<Delta> deltas;
    call_->finish(complete, deltas);
    take_from_call(std::move(deltas));
    if (!call_) {
      end_line();
      continue;
    }
    if (call_->state() == CallParser::State::unreadable) failure_ = "the model wrote a tool call that cannot be read";
    repairs_.add(std::exchange(call_, nullptr)->repairs());
  }
  if (!stopped_by_) release(without_trailing_space(held_.size()));
  return std::exchange(out_, {});
}

void ReplyParser::route(const Piece& piece) {
  if (stopped_by_ || failure_ || piece.text.empty()) return;
  if (call_) return read_call(piece);
  reasoning_ ? read_reasoning(piece) : read_content(piece);
}

void ReplyParser::read_reasoning(const Piece& piece) {
  if (piece.marker == Marker::end_think) {
    if (draft_open_) give_up_draft();
    reasoning_ = in_line_ = false;
    if (!draft_.empty()) return;
    drop_held(held_.size());
    fresh_ = true;
  } else if (piece.marker == Marker::call || draft_open_ || (!draft_.empty() && trim(piece.text).empty())) {
    if (draft_.empty()) draft_probe_ = make_call_parser(*syntax_, tools_);
    if (piece.marker == Marker::call || piece.marker == Marker::end_call) draft_open_ = piece.marker == Marker::call;
    draft_.push_back(piece);
    std::vector<Delta> unused;
    draft_probe_->feed(piece.text, unused);
    if (draft_probe_->state() == CallParser::State::not_a_call) give_up_draft();
  } else {
    give_up_draft();
    write(piece.text);
  }
}

void ReplyParser::give_up_draft() {
  if (draft_.empty()) return;
  const bool closed = !std::exchange(reasoning_, true);
  for (const Piece& piece : std::exchange(draft_, {})) write(piece.text);
  draft_open_ = false;
  if (!closed) return;
  read_reasoning({"", Marker::end_think});
  read_lines(std::exchange(after_draft_, {}));
}

void ReplyParser::read_content(const Piece& piece) {
  if (raw_) return write(piece.text);
  const bool blank = trim(piece.text).empty();
  if (blank && (!draft_.empty() || !stray_.empty())) {
    (draft_.empty() ? stray_ : after_draft_) += piece.text;
    return;
  }
  if (!draft_.empty() && piece.marker == Marker::end_think) return repairs_.add(Repair::extra_tag);
  give_up_draft();
  if (!stray_.empty()) {
    const size_t space = piece.text.size() - trim_left(piece.text).size();
    stray_ += piece.text.substr(0, space);
    settle_stray_marker(piece.marker == Marker::none);
    return route({piece.text.substr(space), piece.marker});
  }
  if (piece.marker == Marker::none) return read_lines(piece.text);

  write(std::exchange(line_, {}));
  const bool nothing_yet = fresh_ && blank_ == held_.size() && message_.content.empty();
  if (piece.marker == Marker::call) {
    begin_call(piece.text);
  } else if (piece.marker == Marker::think && nothing_yet && !message_.reasoning) {
    reasoning_ = true;
    drop_held(held_.size());
  } else if (piece.marker == Marker::end_think && !fenced_ && (nothing_yet || !held_.ends_with(' '))) {
    stray_ = piece.text;
  } else {
    write(piece.text);
  }
}

// It is a slip at either end of the answer, and on a line of its own.
void ReplyParser::settle_stray_marker(bool text_follows) {
  if (stray_.empty()) return;
  const std::string stray = std::exchange(stray_, {});
  const std::string_view space = std::string_view(stray).substr(syntax_->end_think.size());
  const bool first = fresh_ && blank_ == held_.size();
  if (text_follows && !first && (in_line_ || !space.starts_with('\n'))) return read_lines(stray);
  repairs_.add(Repair::extra_tag);
  if (!first) read_lines(space);
}

void ReplyParser::read_lines(std::string_view text) {
  while (!text.empty()) {
    if (call_) return route({std::string(text), Marker::none});
    const std::string_view part = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(part.size());
    for (size_t i = 0; i < part.size() && line_head_.size() < kFence.size(); ++i) {
      if (part[i] != ' ') line_head_ += part[i];
    }
    const bool may_call = syntax_->style == CallStyle::xml && !tools_.empty() && !fenced_;
    if (!line_.empty() || (may_call && !in_line_ && part.starts_with('<'))) {
      line_ += part;
    } else {
      write(part);
    }
    if (part.ends_with('\n') && std::exchange(line_head_, {}) == kFence) fenced_ = !fenced_;
    if (part.ends_with('\n') || line_.size() > kMostHeld) end_line();
  }
}

void ReplyParser::end_line() {
  const std::string line = std::exchange(line_, {});
  if (line.empty()) return;
  if (line.size() > kMostHeld || !XmlCallParser::begins_call(trim_right(line), tools_)) return write(line);
  begin_call(line);
}

void ReplyParser::begin_call(const std::string& opening) {
  if (stopped_by_) return;
  call_ = make_call_parser(*syntax_, tools_);
  call_opening_ = opening;
  after_opening_.clear();
  std::vector<Delta> deltas;
  call_->feed(opening, deltas);
  take_from_call(std::move(deltas));
}

void ReplyParser::read_call(const Piece& piece) {
  if (piece.marker == Marker::end_think && after_call()) return repairs_.add(Repair::extra_tag);
  if (message_.calls.empty()) after_opening_ += piece.text;
  std::vector<Delta> deltas;
  call_->feed(piece.text, deltas);
  take_from_call(std::move(deltas));
  just_closed_ = piece.marker == Marker::end_call && after_call();
}

void ReplyParser::take_from_call(std::vector<Delta> deltas) {
  if (call_->state() == CallParser::State::not_a_call) {
    call_.reset();
    write(call_opening_);
    return read_lines(std::exchange(after_opening_, {}));
  }
  for (Delta& delta : deltas) {
    if (stopped_by_ || failure_) return;
    if (delta.kind == Delta::Kind::content) {
      write(delta.text);
      continue;
    }
    if (delta.kind == Delta::Kind::call) {
      if (limits_.listed && std::ranges::count(tools_, delta.text, &Tool::name) == 0) {
        failure_ = fmt::format("the model called {:.100}, which this request does not allow", delta.text);
        return;
      }
      surplus_call_ = limits_.single && !message_.calls.empty();
      release(without_trailing_space(held_.size()));
      drop_held(held_.size());
      // Text after a call is set off from text before it.
      fresh_ = message_.content.empty();
    }
    if (!surplus_call_) emit(std::move(delta));
  }
}

void ReplyParser::write(std::string_view text) {
  if (stopped_by_ || text.empty()) return;
  in_line_ = !text.ends_with('\n');
  if (fresh_ && held_.empty()) text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  const size_t searched = held_.size();
  if (blank_ == searched) blank_ += text.size() - trim_left(text).size();
  held_ += text;
  size_t safe = held_.size();
  if (!reasoning_) {
    // The stop string that ends first wins, as it would if the text came a byte at a time.
    size_t stop_end = std::string::npos;
    for (const std::string& stop : stop_) {
      const size_t at = held_.find(stop, searched - std::min(searched, stop.size()));
      if (at != std::string::npos && at + stop.size() < stop_end) {
        stopped_by_ = stop;
        stop_end = at + stop.size();
      }
      safe = std::min(safe, held_.size() - overlap(held_, stop));
    }
    if (stopped_by_) safe = stop_end - stopped_by_->size();
  }
  release(without_trailing_space(safe));
}

size_t ReplyParser::without_trailing_space(size_t length) const {
  if (raw_) return length;
  const std::string_view words = trim_right(std::string_view(held_).substr(0, length).substr(std::min(blank_, length)));
  return words.empty() ? 0 : blank_ + words.size();
}

void ReplyParser::drop_held(size_t length) {
  held_.erase(0, length);
  blank_ = held_.size() - trim_left(held_).size();
}

void ReplyParser::release(size_t length) {
  if (length == 0) return;
  emit({reasoning_ ? Delta::Kind::reasoning : Delta::Kind::content, held_.substr(0, length)});
  drop_held(length);
  fresh_ = false;
}

void ReplyParser::emit(Delta delta) {
  apply(delta, message_);
  out_.push_back(std::move(delta));
}

std::optional<ReplyParser::Progress> ReplyParser::progress() const {
  const bool undecided = (call_ && !just_closed_) || !draft_.empty() || !line_.empty() || !stray_.empty();
  if (undecided || !bytes_.empty() || stopped_by_ || held_.size() > kMostHeld) return std::nullopt;
  Progress progress{Stage::content, message_.reasoning ? message_.reasoning->size() : 0, message_.content.size(),
                    message_.calls.size(), held_};
  if (reasoning_) {
    progress.stage = Stage::reasoning;
  } else if (held_.ends_with('\n') || (message_.content.empty() && message_.calls.empty())) {
    progress.stage = Stage::after_break;
  } else if (!message_.calls.empty()) {
    progress.stage = Stage::after_call;
  }
  return progress;
}

}  // namespace hearth::chat
