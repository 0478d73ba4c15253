#include "chat/diff/rewrite.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/state.h"
#include "base/text.h"
#include "chat/diff/replies.h"
#include "chat/diff/text_change.h"

namespace hearth::chat {
namespace {

// A few words that a person has deleted may well be in the newest message by chance.
constexpr size_t kShortestMovedText = 32;
constexpr size_t kLongestPlaceholder = 200;
constexpr size_t kLongestTag = 64;
// Blocks that have lost lines are given whole up to this size, since a model tends to overlook "no longer apply".
constexpr size_t kLongestRestatedBlocks = kLongestNote / 2;
// Words in the names of the tags in which agents add text of their own. People use tags too, around files and keys.
constexpr std::string_view kAgentTagWords[] = {"reminder", "system", "environment"};

// A message without its agent's tagged blocks, and those blocks.
struct Tagged {
  explicit Tagged(std::string_view text) {
    for (size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at + 1)) {
      const std::string_view start = text.substr(at + 1, kLongestTag);
      const std::string name(start.substr(0, start.find_first_of("> \n/<")));
      const auto within = [&](std::string_view word) { return name.find(word) != std::string::npos; };
      if (std::ranges::none_of(kAgentTagWords, within)) continue;
      const size_t close = text.find("</" + name + '>', at);
      if (close == std::string_view::npos) break;
      const size_t end = close + name.size() + 3;
      outside += trim(text.substr(0, at));
      cuts.insert(outside.size());
      blocks.emplace_back(text.substr(at, end - at));
      tags.push_back('<' + name);
      text.remove_prefix(end);
      at = std::string_view::npos;
    }
    outside += trim(text);
  }

  // Whether both have the same text outside their blocks, apart from white space where either has a block.
  bool has_same_outside(const Tagged& other) const {
    std::string_view own = outside;
    std::string_view others = other.outside;
    while (true) {
      if (cuts.contains(outside.size() - own.size())) others = trim_left(others);
      if (other.cuts.contains(other.outside.size() - others.size())) own = trim_left(own);
      if (own.empty() || others.empty() || own[0] != others[0]) return own.empty() && others.empty();
      own.remove_prefix(1);
      others.remove_prefix(1);
    }
  }

  std::string outside;
  std::set<size_t> cuts;  // where in `outside` the blocks were
  std::vector<std::string> blocks;
  std::vector<std::string> tags;
};

size_t count_lines(std::string_view text) { return std::ranges::count(trim(text), '\n') + 1; }

// Whether a text is short enough to stand for `count` things that were taken out, and is no new image.
bool is_placeholder(std::string_view text, size_t count = 1) {
  return text.size() <= count * kLongestPlaceholder && image_references(text).empty();
}

class Recogniser {
 public:
  Recogniser(std::span<const Message> newest, Stabilize mode, bool settled)
      : newest_(newest), mode_(mode), settled_(settled) {}

  // Whether `was` is a message that the agent puts at the end of each request.
  bool has_moved(const std::string& was, Role role, bool was_last) {
    const bool recurs = was_last && (settled_ || (newest_.size() > 1 && newest_.back().role == role &&
                                                  is_next_edition(was, newest_.back().content)));
    if (const Tagged tagged(was); !recurs && (tagged.blocks.empty() || !tagged.outside.empty() || !may_stay(tagged))) {
      return false;
    }
    note("moved_message", count_lines(was), was.size(), recurs);
    return true;
  }

  // Whether `is` differs from `was` only in what the agent put there.
  bool has_lost_reminder(const std::string& was, const std::string& is) {
    const Tagged before(was);
    const Tagged after(is);
    if (before.blocks != after.blocks && before.has_same_outside(after)) {
      TextChange change;
      compare(fmt::to_string(fmt::join(before.blocks, "\n")), fmt::to_string(fmt::join(after.blocks, "\n")), change);
      if (!change.added.empty() && names_another_person(change)) return false;
      std::vector<std::string> fresh = after.blocks;
      std::erase_if(fresh, [&](const std::string& block) { return std::ranges::count(before.blocks, block) > 0; });
      if (fresh.empty() && !may_stay(before)) return false;
      if (!fresh.empty()) rewrite.news += news_of(fresh, change);
      const bool recurs = fresh.empty() && has_tag_in_newest(before);
      note("reminder", std::max<size_t>(change.lines(), 1), change.other_bytes(), recurs);
      return true;
    }
    const std::string_view removed = trim(removed_part(was, is));
    if (removed.size() < kShortestMovedText || !(settled_ || in_newest(removed))) return false;
    note("reminder", count_lines(removed), removed.size(), true);
    return true;
  }

  bool was_cleared(const std::string& was, const std::string& is) {
    const size_t bytes = was.size() + image_references(was).size() * kSegmentTokens;
    if (mode_ != Stabilize::all || !is_placeholder(is) || is.size() * 4 > bytes) return false;
    note("cleared_result", count_lines(was), bytes, false);
    return true;
  }

  // Whether `is` has a short note for some of the images of `was`, and is otherwise the same. An image that has gone
  // without a note may be one that a person has taken back.
  bool has_lost_images(std::string_view was, std::string_view is) {
    std::vector<std::string_view> lost = image_references(was);
    std::erase_if(lost, [&](std::string_view reference) { return is.find(reference) != std::string_view::npos; });
    if (mode_ != Stabilize::all || lost.empty()) return false;
    const std::string_view first = trim(was.substr(0, lost[0].data() - was.data()));
    is = trim(is);
    if (!is.starts_with(first)) return false;
    is.remove_prefix(first.size());
    // Each run of lost images has its notes, and then comes the text that followed it.
    for (size_t i = 0, run = 1; i < lost.size(); ++i, ++run) {
      const bool is_last = i + 1 == lost.size();
      const std::string_view text = trim({lost[i].end(), is_last ? was.end() : lost[i + 1].begin()});
      if (text.empty() && !is_last) continue;
      const size_t at = !is_last             ? is.find(text)
                        : is.ends_with(text) ? is.size() - text.size()
                                             : std::string_view::npos;
      if (at == std::string_view::npos || trim(is.substr(0, at)).empty()) return false;
      if (!is_placeholder(is.substr(0, at), std::exchange(run, 0))) return false;
      is.remove_prefix(at + text.size());
    }
    // An image takes no more tokens than this, and `bytes` stands for those.
    note("pruned_image", lost.size(), lost.size() * kSegmentTokens, false);
    return true;
  }

  Rewrite rewrite;

 private:
  bool has_tag_in_newest(const Tagged& tagged) const {
    return std::ranges::any_of(tagged.tags, [&](const std::string& tag) { return in_newest(tag); });
  }

  // Whether blocks that have left a message may stay in it. A model goes on obeying one that no newer block replaces,
  // whatever a note says.
  bool may_stay(const Tagged& tagged) const { return settled_ || mode_ == Stabilize::all || has_tag_in_newest(tagged); }

  static std::string news_of(const std::vector<std::string>& fresh_blocks, const TextChange& change) {
    const std::string whole =
        fmt::format("\nThis part of it is out of date, and now reads, in full:\n{}", fmt::join(fresh_blocks, "\n"));
    return change.removed.empty() || whole.size() > kLongestRestatedBlocks ? change.text() : whole;
  }

  bool in_newest(std::string_view text) const {
    return std::ranges::any_of(newest_, [&](const Message& message) {
      return message.role != Role::tool && message.content.find(text) != std::string::npos;
    });
  }

  // The same text but for ids, or several lines with the same first and last.
  static bool is_next_edition(std::string_view was, std::string_view is) {
    was = trim(was);
    is = trim(is);
    TextChange change;
    compare(was, is, change);
    if (change.other_bytes() == 0) return true;
    const std::string_view first = was.substr(0, was.find('\n') + 1);
    return first.size() >= kShortestMovedText && is.starts_with(first) && is.ends_with(was.substr(was.rfind('\n')));
  }

  void note(std::string_view kind, size_t lines, size_t bytes, bool recurs) {
    rewrite.done.add({{kind}, lines, bytes + 1, !recurs && !settled_ && mode_ == Stabilize::agents});
  }

  std::span<const Message> newest_;
  Stabilize mode_;
  bool settled_;
};

}  // namespace

bool has_agent_block(std::string_view text) { return !Tagged(text).blocks.empty(); }

SeenMessage SeenMessage::of(const Message& message) {
  if (message.role == Role::assistant) return {message.role, meaning_of(message)};
  return {message.role, Hasher().add(message.content).digest()};
}

bool SeenMessage::is(const Message& message) const { return role == message.role && hash == of(message).hash; }

std::optional<Rewrite> recognise_rewrite(std::span<const SeenMessage> seen, std::span<const Message> sent,
                                         std::span<const Message> newest, Stabilize mode, bool settled) {
  Recogniser recogniser(newest, mode, settled);
  Rewrite& rewrite = recogniser.rewrite;
  size_t next = 0;
  for (size_t i = 0; i < seen.size(); ++i) {
    const SeenMessage& was = seen[i];
    const bool paired = next < sent.size() && sent[next].role == was.role;
    const bool same = paired && was.is(sent[next]);
    if (!same && !was.text) return std::nullopt;
    const bool is_result = was.role == Role::tool;
    if (!same && !is_result && seen.size() - i > sent.size() - next &&
        recogniser.has_moved(*was.text, was.role, i + 1 == seen.size())) {
      rewrite.messages.push_back({.role = was.role, .content = *was.text});
      rewrite.sources.push_back(std::max<size_t>(next, 1) - 1);
      rewrite.ends_with_moved_message = i + 1 == seen.size();
      continue;
    }
    if (!paired) return std::nullopt;
    rewrite.messages.push_back(sent[next]);
    rewrite.sources.push_back(next);
    const std::string& is = sent[next++].content;
    if (same) continue;
    const bool known =
        recogniser.has_lost_images(*was.text, is) ||
        (is_result ? recogniser.was_cleared(*was.text, is) : recogniser.has_lost_reminder(*was.text, is));
    if (!known) return std::nullopt;
    rewrite.messages.back().content = *was.text;
  }
  if (next < sent.size() || rewrite.news.size() > kLongestNote) return std::nullopt;
  return std::move(rewrite);
}

}  // namespace hearth::chat
