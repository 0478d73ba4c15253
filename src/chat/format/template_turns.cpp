#include "chat/format/template_turns.h"

#include "base/text.h"
#include "chat/format/reply_families.h"
#include "chat/format/template_probe.h"

namespace hearth::chat {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// What follows the last `word` in the text, up to the first of the probes' words after it.
std::optional<std::string> text_after(std::string_view text, std::string_view word) {
  const size_t at = text.rfind(word);
  if (at == kNowhere) return std::nullopt;
  text.remove_prefix(at + word.size());
  return std::string(text.substr(0, std::min(text.find("PROBE_"), text.find("probe"))));
}

size_t shared_start(std::string_view a, std::string_view b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

size_t index_of(Role role) { return static_cast<size_t>(role); }

}  // namespace

TurnCutter::TurnCutter(const ChatTemplate& chat) : chat_(chat) {
  using probe::said;
  learn_closer(Role::user, {});
  learn_closer(Role::system, {said(Role::user), said(Role::assistant)});
  learn_closer(Role::tool, {said(Role::user), probe::call()});
  replies_ = {learn_seam(said(Role::assistant)), learn_seam(probe::call())};
  const std::string turns =
      probe::printed(chat, {said(Role::user), said(Role::assistant), said(Role::user, probe::kFollowUp)});
  user_opener_ = text_after(turns, probe::kAnswer).value_or("").erase(0, replies_[0].ending.size());
  for (const bool thinking : {true, false}) {
    const std::string asked = probe::printed(chat, {said(Role::user)}, true, thinking);
    generation_prompts_.push_back(
        text_after(asked, probe::kQuestion).value_or("").erase(0, closers_[index_of(Role::user)].size()));
  }
  std::ranges::sort(generation_prompts_, std::greater(), &std::string::size);
}

// The closer is what follows the text whether a reply, the generation prompt or nothing comes next.
void TurnCutter::learn_closer(Role role, std::vector<Message> before) {
  before.push_back(probe::said(role, probe::kFollowUp));
  const auto after = [&](bool generation_prompt) {
    const std::string text = probe::printed(chat_, before, generation_prompt);
    // Mistral puts the call's id after its result.
    const size_t id = text.rfind(probe::kId);
    return text_after(text, id != kNowhere && id > text.rfind(probe::kFollowUp) ? probe::kId : probe::kFollowUp)
        .value_or("");
  };
  const std::string alone = after(false);
  size_t length = shared_start(alone, after(true));
  before.push_back(probe::said(Role::assistant));
  length = std::min(length, shared_start(alone, after(false)));
  closers_[index_of(role)] = whole_markers(alone, length);
}

TurnCutter::ReplySeam TurnCutter::learn_seam(const Message& reply) const {
  // The model writes a call to its end itself.
  Markup written;
  write_calls(chat_.syntax, reply.calls, false, written);
  const bool ends_with_id = written.text().find(probe::kId, written.text().find(probe::kValue)) != kNowhere;
  const std::string_view last_word = reply.calls.empty() ? probe::kAnswer : ends_with_id ? probe::kId : probe::kValue;
  const std::string own = text_after(written.text(), last_word).value_or("");
  const auto after = [&](std::vector<Message> next, bool generation_prompt) {
    next.insert(next.begin(), {probe::said(Role::user), reply});
    const std::string printed = probe::printed(chat_, next, generation_prompt);
    auto text = text_after(std::string_view(printed).substr(0, printed.find(probe::kFollowUp)), last_word);
    return text ? after_own_text(*text, own) : std::nullopt;
  };

  ReplySeam seam;
  const Role usual = reply.calls.empty() ? Role::user : Role::tool;
  for (const Role next : {Role::system, Role::user, Role::tool}) {
    const std::string sequel = after({probe::said(next, probe::kFollowUp)}, true).value_or("");
    seam.sequels[index_of(next)] = sequel.substr(0, end_of_first_marker(sequel));
  }
  const std::string sequel = after({probe::said(usual, probe::kFollowUp)}, true).value_or("");
  seam.ending = whole_markers(sequel, shared_start(sequel, after({}, false).value_or("")));
  if (end_of_first_marker(seam.ending) != kNowhere) return seam;
  // Some templates end the very last reply in another way, as for training.
  const size_t marker = end_of_first_marker(sequel);
  if (marker != kNowhere && shared_start(sequel, after({}, true).value_or("")) >= marker) {
    seam.ending = sequel.substr(0, sequel.find_first_not_of('\n', marker));
  }
  return seam;
}

// A template may spell the end of a call a little differently from the model, and then shares only a marker with it.
std::optional<std::string> TurnCutter::after_own_text(std::string_view text, std::string_view own) const {
  if (text.starts_with(own)) return std::string(text.substr(own.size()));
  for (size_t at = own.size(); at-- > 0;) {
    const std::string_view marker = own.substr(at, chat_.vocabulary->marker_at(own.substr(at)));
    if (const size_t found = text.find(marker); !marker.empty() && found != kNowhere)
      return std::string(text.substr(found + marker.size()));
  }
  return std::nullopt;
}

// The first `length` bytes, or fewer where those would end inside a marker or a character.
std::string_view TurnCutter::whole_markers(std::string_view text, size_t length) const {
  for (size_t at = 0; at < length; ++at) {
    if (at + chat_.vocabulary->marker_at(text.substr(at)) > length) length = at;
  }
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  return text.substr(0, length);
}

size_t TurnCutter::end_of_first_marker(std::string_view text) const {
  for (size_t at = 0; at < text.size(); ++at) {
    if (const size_t length = chat_.vocabulary->marker_at(text.substr(at))) return at + length;
  }
  return kNowhere;
}

// Goes from one anchored text to the next.
class TurnCutter::Pass {
 public:
  Pass(const TurnCutter& seams, const Printed& printed, std::span<const Message> messages, size_t first_replayable)
      : seams_(seams),
        text_(printed.text),
        texts_(printed.texts),
        messages_(messages),
        first_replayable_(first_replayable) {
    // The assembler opens the prompt with this token.
    const engine::Vocabulary& vocabulary = *seams.chat_.vocabulary;
    if (vocabulary.bos() && text_.starts_with(vocabulary.bos_text())) cut_ = vocabulary.bos_text().size();
    start_ = cut_;
  }

  Rendering run() {
    size_t next = find_text(0);
    add_turn(Role::system, 0, next < texts_.size() ? start_of_first_turn(*texts_[next]) : end_of_history());
    while (next < texts_.size()) {
      const size_t first = next;
      size_t last = first;
      // A run of results is one turn.
      while ((next = find_text(last + 1)) < texts_.size() && only_results(first, next + 1)) last = next;
      add_turns(first, last, next);
    }
    rendering_.generation_prompt = take(text_.size());
    return std::move(rendering_);
  }

 private:
  size_t find_text(size_t from) const {
    while (from < texts_.size() && !texts_[from]) ++from;
    return from;
  }

  bool only_results(size_t begin, size_t end) const {
    // Back to front, so that a long run is not read again for each of its results.
    for (size_t i = end - 1; i > begin && (i == end - 1 || !texts_[i]); --i) {
      if (messages_[i].role != Role::tool) return false;
    }
    return messages_[begin].role == Role::tool;
  }

  // Some templates put the system text or the tools into the first user's turn, where they still count as the preamble.
  size_t start_of_first_turn(const Printed::Text& first) const {
    const std::string_view before = trim_right(text_.substr(0, first.words.begin));
    const std::string_view opener = trim_right(seams_.user_opener_);
    return before.ends_with(opener) ? before.size() - opener.size() : first.words.begin;
  }

  // For a conversation that does not end with an anchored text.
  size_t end_of_history() const {
    for (const std::string& prompt : seams_.generation_prompts_) {
      if (text_.ends_with(prompt)) return text_.size() - prompt.size();
    }
    return text_.size();
  }

  // The turn of the messages from `first` to `last`, and whatever comes between that and the message `next`.
  void add_turns(size_t first, size_t last, size_t next) {
    const bool at_end = next == texts_.size();
    const size_t between = next - last - 1;
    const size_t limit = !at_end ? texts_[next]->words.begin : between > 0 ? end_of_history() : text_.size();
    const auto end = end_of_text(last, limit);
    add_turn(messages_[first].role, first, end.value_or(limit));
    if (between == 0 || !end) return;

    const Message& closing = messages_[next - 1];
    const auto reply_end = closing.role != Role::assistant
                               ? std::nullopt
                               : end_of_reply(closing, limit, at_end ? nullptr : &*texts_[next]);
    const bool is_one_reply = between == 1 && reply_end;
    add_turn(messages_[last + 1].role, last + 1, reply_end.value_or(limit),
             is_one_reply && last + 1 >= first_replayable_);
  }

  std::optional<size_t> end_of_text(size_t message, size_t limit) const {
    const auto& [words, role] = *texts_[message];
    const std::string& closer = seams_.closers_[index_of(role)];
    const std::string_view gap = text_.substr(words.end, limit - std::min(limit, words.end));
    if (closer.empty()) {
      const std::string_view content = messages_[message].content;
      const std::string_view space = content.substr(trim_right(content).size());
      return words.end + (gap.starts_with(space) ? space.size() : 0);
    }
    const size_t at = gap.find(closer);
    return at == kNowhere ? std::nullopt : std::optional(words.end + at + closer.size());
  }

  // Only the template's own text lies between a reply and the next anchor, so the search is from there backwards.
  std::optional<size_t> end_of_reply(const Message& reply, size_t limit, const Printed::Text* next) const {
    const ReplySeam& seam = seams_.replies_[reply.calls.empty() ? 0 : 1];
    const std::string_view gap = text_.substr(cut_, limit - std::min(limit, cut_));
    if (next == nullptr) return gap.ends_with(seam.ending) ? std::optional(limit) : std::nullopt;
    const std::string& sequel = seam.sequels[index_of(next->role)];
    const size_t at = sequel.empty() ? kNowhere : gap.rfind(sequel);
    if (at == kNowhere || !gap.substr(at).starts_with(seam.ending)) return std::nullopt;
    return cut_ + at + seam.ending.size();
  }

  void add_turn(Role role, size_t message, size_t end, bool replayable = false) {
    if (end > cut_ || replayable) rendering_.turns.push_back({role, message, take(end), 0, replayable});
  }

  Markup take(size_t end) {
    const size_t begin = std::exchange(cut_, std::max(cut_, end));
    Markup markup = unescaped(text_.substr(begin, cut_ - begin));
    if (begin > start_ && !seams_.chat_.vocabulary->ends_with_marker(text_.substr(0, begin))) markup.continue_text();
    return markup;
  }

  const TurnCutter& seams_;
  const std::string_view text_;
  const std::span<const std::optional<Printed::Text>> texts_;
  const std::span<const Message> messages_;
  const size_t first_replayable_;
  size_t start_ = 0;
  size_t cut_ = 0;  // the text before it is in turns
  Rendering rendering_;
};

Rendering TurnCutter::cut(const Printed& printed, std::span<const Message> messages, size_t first_replayable) const {
  return Pass(*this, printed, messages, first_replayable).run();
}

}  // namespace hearth::chat
