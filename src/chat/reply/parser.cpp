#include "chat/reply/parser.h"

#include <utility>

#include "base/text.h"

namespace hearth::chat {
namespace {

// A model that is stuck writing white space would otherwise make a reply's trail grow with the square of its length.
constexpr size_t kMostHeld = 256;

}  // namespace

ReplyParser::ReplyParser(const ReplySyntax& syntax, Opening opening, std::span<const Tool> tools,
                         std::vector<std::string> stop)
    : syntax_(&syntax),
      tools_(tools),
      stop_(std::move(stop)),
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
  return take();
}

std::vector<Delta> ReplyParser::finish(bool complete) {
  if (complete && !tentative_.empty() && !tentative_open_) {
    reasoning_ = false;
    drop_held(held_.size());
    for (const Piece& piece : std::exchange(tentative_, {})) route(piece);
  }
  give_up_tentative();
  if (call_ && complete) end_call();
  if (!stopped_by_) release(without_trailing_space(held_.size()));
  return take();
}

std::vector<Delta> ReplyParser::take() {
  for (const Delta& delta : out_) apply(delta, message_);
  return std::exchange(out_, {});
}

void ReplyParser::route(const Piece& piece) {
  if (stopped_by_) return;
  if (call_) return read_call(piece);
  reasoning_ ? read_reasoning(piece) : read_content(piece);
}

void ReplyParser::read_reasoning(const Piece& piece) {
  if (piece.marker == Marker::end_think) {
    give_up_tentative();
    reasoning_ = false;
    drop_held(held_.size());
    fresh_ = true;
  } else if (piece.marker == Marker::call || tentative_open_ || (!tentative_.empty() && trim(piece.text).empty())) {
    if (piece.marker == Marker::call || piece.marker == Marker::end_call)
      tentative_open_ = piece.marker == Marker::call;
    tentative_.push_back(piece);
  } else {
    give_up_tentative();
    write(piece.text);
  }
}

void ReplyParser::give_up_tentative() {
  for (const Piece& piece : std::exchange(tentative_, {})) write(piece.text);
  tentative_open_ = false;
}

void ReplyParser::read_content(const Piece& piece) {
  const bool nothing_yet = fresh_ && blank_ == held_.size() && message_.content.empty() && message_.calls.empty();
  if (piece.marker == Marker::call) {
    release(without_trailing_space(held_.size()));
    call_ = syntax_->make_call_parser(tools_);
    call_marker_ = piece.text;
  } else if (piece.marker == Marker::think && nothing_yet && !message_.reasoning) {
    reasoning_ = true;
    drop_held(held_.size());
  } else {
    write(piece.text);
  }
}

void ReplyParser::read_call(const Piece& piece) {
  const bool done = call_->state() == CallParser::State::done;
  if ((piece.marker == Marker::end_call && call_->may_close()) || (piece.marker == Marker::call && done)) {
    const bool was_call = call_->state() != CallParser::State::header;
    end_call();
    if (!was_call || piece.marker == Marker::call) route(piece);
    return;
  }
  call_->feed(piece.text, out_);
  const bool text_follows =
      call_->state() == CallParser::State::done && !trim(done ? piece.text : call_->unread()).empty();
  if (call_->state() == CallParser::State::not_a_call || text_follows) end_call();
}

void ReplyParser::end_call() {
  call_->close(out_);
  const bool was_call = call_->state() == CallParser::State::done;
  const std::string rest = was_call ? call_->unread() : call_marker_ + call_->unread();
  call_.reset();
  if (was_call) {
    drop_held(held_.size());
    // Text after a call is set off from text before it.
    fresh_ = message_.content.empty();
  }
  if (!was_call || !trim(rest).empty()) write(rest);
}

void ReplyParser::write(std::string_view text) {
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
  out_.push_back({reasoning_ ? Delta::Kind::reasoning : Delta::Kind::content, held_.substr(0, length)});
  drop_held(length);
  fresh_ = false;
}

std::optional<ReplyParser::Progress> ReplyParser::progress() const {
  if (call_ || !tentative_.empty() || !bytes_.empty() || stopped_by_ || held_.size() > kMostHeld) return std::nullopt;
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
