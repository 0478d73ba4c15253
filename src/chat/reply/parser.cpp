#include "chat/reply/parser.h"

#include <utility>

#include "base/text.h"
#include "chat/calls/call_styles.h"
#include "chat/calls/xml_call_parser.h"

namespace hearth::chat {
namespace {

// A model that is stuck writing white space would otherwise make a reply's trail grow with the square of its length.
constexpr size_t kMostHeld = 256;
// Text that was held as a possible call is read again, so this bounds how often any of it is read.
constexpr size_t kMostUnmarkedTries = 16;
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
      fresh_(!raw_) {
  limits_.single = limits_.single || syntax.single;
}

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
  // What one of these gives up is read again as content, where another may take it.
  while (!stopped_by_ && (unmarked_ || !line_.empty() || !stray_.empty() || call_)) {
    if (unmarked_) {
      settle_unmarked(complete);
    } else if (!line_.empty()) {
      end_line();
    } else if (!stray_.empty()) {
      settle_stray_marker(false);
    } else {
      finish_call(complete);
    }
  }
  // Clients take empty arguments for a whole call that has none.
  if (!message_.calls.empty() && message_.calls.back().arguments.empty()) emit({Delta::Kind::arguments, "{"});
  if (!stopped_by_) release(without_trailing_space(held_.size()));
  return std::exchange(out_, {});
}

void ReplyParser::route(const Piece& piece) {
  if (stopped_by_ || failure_ || piece.text.empty()) return;
  if (call_) return read_call(piece);
  if (unmarked_) return read_unmarked(piece);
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
    read_draft(piece);
  } else {
    give_up_draft();
    write(piece.text);
  }
}

void ReplyParser::read_draft(const Piece& piece) {
  if (draft_.empty()) draft_probe_ = make_call_parser(*syntax_, tools_);
  if (piece.marker == Marker::call) draft_open_ = true;
  const auto probe_is = [&](CallParser::State state) { return draft_probe_->state() == state; };
  // Where no marker ends a call, it may end in the middle of a piece.
  const bool bytewise = draft_open_ && piece.marker == Marker::none && syntax_->style != CallStyle::xml;
  std::vector<Delta> unused;
  size_t length = 0;
  do {
    const std::string_view part = std::string_view(piece.text).substr(length, bytewise ? 1 : piece.text.size());
    draft_probe_->feed(part, unused);
    length += part.size();
  } while (length < piece.text.size() && !probe_is(CallParser::State::closed));
  draft_.push_back({piece.text.substr(0, length), piece.marker});
  // A call in XML that needs a repair is not known to be closed until the reply ends.
  if (syntax_->style == CallStyle::xml ? piece.marker == Marker::end_call : probe_is(CallParser::State::closed))
    draft_open_ = false;
  if (probe_is(CallParser::State::not_a_call)) give_up_draft();
  route({piece.text.substr(length)});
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
  const bool nothing_yet = nothing_written();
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
    const std::string_view part = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    if (call_ || begin_without_marker(part)) return route({std::string(text), Marker::none});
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

// `line` is the next content, up to the end of its line. Returns whether something else has to read it.
bool ReplyParser::begin_without_marker(std::string_view line) {
  const std::string_view words = trim_left(line);
  if (tools_.empty() || !syntax_->has_calls() || words.empty() || !line_.empty() || stopped_by_ || failure_)
    return false;
  const bool first = nothing_written();
  if (first && syntax_->bare && !std::exchange(tried_bare_, true)) {
    begin_call("");
    return true;
  }
  // After other words, only a closing marker tells a call from an example.
  const bool possible = first ? std::string_view("{[`<").find(words[0]) != std::string_view::npos
                              : !in_line_ && !fenced_ && line[0] == '{' && !syntax_->end_call.empty();
  if (!possible || limits_.json_answer || std::exchange(rereading_, false) || ++unmarked_tries_ > kMostUnmarkedTries)
    return false;
  unmarked_.emplace(*syntax_, tools_);
  return true;
}

void ReplyParser::read_unmarked(const Piece& piece) {
  unmarked_pieces_.push_back(piece);
  if (!unmarked_->feed(piece.text)) return settle_unmarked(false);
  if (piece.marker == Marker::end_call && unmarked_->closed()) settle_unmarked(true);
}

// `whole`: the text that is held has come to its end, so it is calls if it can be.
void ReplyParser::settle_unmarked(bool whole) {
  const UnmarkedCalls held = *std::exchange(unmarked_, std::nullopt);
  const std::vector<Piece> pieces = std::exchange(unmarked_pieces_, {});
  const std::vector<ToolCall> calls =
      whole && (nothing_written() || held.closed()) ? held.calls() : std::vector<ToolCall>();
  if (calls.empty()) {
    rereading_ = true;
    for (const Piece& piece : pieces) route(piece);
    return;
  }
  repairs_.add(held.closed() ? Repair::missing_tag : Repair::no_wrapper);
  for (const ToolCall& call : calls)
    give_out({{Delta::Kind::call, call.name}, {Delta::Kind::arguments, call.arguments}});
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
  call_begun_ = false;
  std::vector<Delta> deltas;
  call_->feed(opening, deltas);
  take_from_call(std::move(deltas));
}

void ReplyParser::read_call(const Piece& piece) {
  if (piece.marker == Marker::end_think && after_call()) return repairs_.add(Repair::extra_tag);
  const bool was_closed = after_call();
  std::vector<Delta> deltas;
  call_->feed(piece.text, deltas);
  // The marker that shows an earlier one to be a mention may begin a call itself.
  const bool reread = piece.marker == Marker::call && call_->state() == CallParser::State::not_a_call;
  if (!call_begun_ && !reread) after_opening_ += piece.text;
  take_from_call(std::move(deltas));
  if (reread) return route(piece);
  just_closed_ = after_call() && !was_closed && trim_right(piece.text).size() == piece.text.size();
}

void ReplyParser::finish_call(bool complete) {
  std::vector<Delta> deltas;
  call_->finish(complete, deltas);
  const CallParser::State state = call_->state();
  take_from_call(std::move(deltas));
  if (state == CallParser::State::not_a_call) return;
  if (state == CallParser::State::unreadable) failure_ = "the model wrote a tool call that cannot be read";
  repairs_.add(std::exchange(call_, nullptr)->repairs());
}

void ReplyParser::take_from_call(std::vector<Delta> deltas) {
  call_begun_ = call_begun_ || !deltas.empty();
  if (call_->state() != CallParser::State::not_a_call) return give_out(std::move(deltas));
  call_.reset();
  write(call_opening_);
  read_lines(std::exchange(after_opening_, {}));
}

void ReplyParser::give_out(std::vector<Delta> deltas) {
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

bool ReplyParser::answer_is_blank() const {
  const bool holds_words = call_ || unmarked_ || !draft_.empty() || !line_.empty();
  return !raw_ && nothing_written() && message_.calls.empty() && !holds_words;
}

std::optional<ReplyParser::Progress> ReplyParser::progress() const {
  const bool undecided = (call_ && !just_closed_) || unmarked_ || !draft_.empty() || !line_.empty() || !stray_.empty();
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
