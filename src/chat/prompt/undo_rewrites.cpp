#include "chat/prompt/undo_rewrites.h"

#include <fmt/format.h>

#include <algorithm>

namespace hearth::chat {
namespace {

// An agent's last message that has not changed is not shown again while the model has it within this many tokens.
constexpr int64_t kRecentTokens = 1024;
constexpr int64_t kUsualTokenBytes = 4;

class Undoing {
 public:
  Undoing(const Question& question, const ImageTokens& images, Stabilize mode, Keep keep, Journal& journal)
      : question_(question),
        sent_(question.conversation.messages),
        history_(question.history),
        newest_(sent_.subspan(history_.after_replies(history_.replies.size()))),
        images_(images),
        mode_(mode),
        keep_(keep),
        journal_(journal) {
    hashed_.reserve(sent_.size());
    for (auto reply = history_.replies.begin(); const Message& message : sent_) {
      const bool is_reply = message.role == Role::assistant;
      hashed_.push_back(is_reply ? SeenMessage{Role::assistant, reply++->meaning} : SeenMessage::of(message));
    }
  }

  Undone run(const Lineage& lineage) {
    const size_t answered = history_.replies_in(lineage.input);
    const auto& ancestors = lineage.ancestors;
    for (size_t i = 0; i < ancestors.size() && mode_ >= Stabilize::agents; ++i) {
      const Exchange& ancestor = *ancestors[i];
      // The input of an exchange whose reply was dropped is also the start of its child's.
      const bool dropped = i + 1 < ancestors.size() && ancestors[i + 1]->replies_before == ancestor.replies_before;
      if (!dropped && ancestor.replies_before < answered) consider(ancestor);
    }
    const size_t shown = sent_.size() - (repeats_recent_message(lineage) ? 1 : 0);
    if (result_.conversation) copy_up_to(shown);

    Input& input = result_.input = {history_.keys[lineage.input]};
    for (size_t i = lineage.input; i < shown; ++i) {
      const Message& message = sent_[i];
      SeenMessage& seen = input.messages.emplace_back(hashed_[i]);
      const bool is_newest = i + newest_.size() >= sent_.size();
      const bool may_be_needed = message.role == Role::tool ? is_newest && mode_ == Stabilize::all
                                                            : is_newest || has_agent_block(message.content);
      if (may_be_needed && message.role != Role::assistant) seen.text = message.content;
    }
    input.chain = extend_chain(chain_after(answered), input.messages);
    return std::move(result_);
  }

 private:
  // Puts an ancestor's input back as it was seen, if the client has rewritten it and that is to be hidden.
  void consider(const Exchange& ancestor) {
    const Input& seen = ancestor.input;
    const size_t first_reply = replies_before_input(ancestor);
    const History::Reply& reply = history_.replies[ancestor.replies_before];
    const size_t begin = history_.after_replies(first_reply);
    if (seen.messages.empty() || begin < copied_ || begin == reply.message) return;
    const Hash chain = chain_before(ancestor.replies_before);
    if (chain == seen.chain) return;
    const Hash key = extend_key(ancestor.id, chain);
    const std::optional<bool> verdict = journal_.use_verdict(key);
    // After a change that is obeyed, all is computed again anyway.
    if (verdict == false || extend_chain(chain_after(first_reply), seen.messages) != seen.chain) return;

    const std::span sent = sent_.subspan(begin, reply.message - begin);
    if (!verdict && !recognise_rewrite(seen.messages, sent, newest_, Stabilize::all, true)) {
      return result_.verdicts.push_back({key, false});
    }
    // Under a preamble that cannot be kept, the prompt is computed afresh too, or is another person's.
    if (ReturnedReply(sent_[reply.message], reply, question_.vocabulary).match(ancestor) < Match::start ||
        question_.fit_of(ancestor.briefing.preamble).value_or(Fit::none) == Fit::none) {
      return;
    }
    auto rewrite = recognise_rewrite(seen.messages, sent, newest_, mode_, verdict.has_value());
    if (rewrite && (keep_ == Keep::none || (keep_ == Keep::settled && rewrite->done.optional))) rewrite.reset();
    if (rewrite && lacks_an_image(*rewrite, sent)) rewrite.reset();
    if (!verdict || !rewrite) result_.verdicts.push_back({key, rewrite.has_value()});
    if (!rewrite) return;
    chains_.resize(ancestor.replies_before + 1);
    chains_.back() = seen.chain;
    if (rewrite->ends_with_moved_message) last_moved_ = &ancestor;
    put_back(std::move(*rewrite), begin, reply.message);
  }

  // Whether the request's last message is one that was just put back, not far from the end.
  bool repeats_recent_message(const Lineage& lineage) const {
    if (last_moved_ == nullptr || !last_moved_->reply || last_moved_->about.tokens == 0 || newest_.size() < 2 ||
        !last_moved_->input.messages.back().is(newest_.back())) {
      return false;
    }
    auto distance = static_cast<int64_t>(lineage.ancestors.back()->about.tokens - last_moved_->about.tokens +
                                         last_moved_->reply->sampled().size());
    for (const Message& message : newest_.first(newest_.size() - 1)) {
      if (!image_references(message.content).empty()) return false;
      distance += std::ssize(message.content) / kUsualTokenBytes;
    }
    return distance <= kRecentTokens;
  }

  // The model would see the text of its reference.
  bool lacks_an_image(const Rewrite& rewrite, std::span<const Message> sent) const {
    const auto is_lost = [&](std::string_view reference) {
      const auto has_it = [&](const Message& one) { return one.content.find(reference) != std::string::npos; };
      return !images_.contains(reference) && std::ranges::none_of(sent, has_it);
    };
    return std::ranges::any_of(rewrite.messages, [&](const Message& message) {
      return std::ranges::any_of(image_references(message.content), is_lost);
    });
  }

  // These two give extend_chain() of the messages as they will be shown: up to the reply that follows `count` others,
  // and up to the end of `count` replies.
  Hash chain_before(size_t count) {
    for (size_t next = chains_.size(); next <= count; ++next) {
      const size_t begin = next == 0 ? history_.first : history_.replies[next - 1].message;
      const std::span messages = std::span(hashed_).subspan(begin, history_.replies[next].message - begin);
      chains_.push_back(extend_chain(next == 0 ? Hash() : chains_.back(), messages));
    }
    return chains_[count];
  }
  Hash chain_after(size_t count) {
    return count == 0 ? Hash()
                      : extend_chain(chain_before(count - 1), {&hashed_[history_.replies[count - 1].message], 1});
  }

  void put_back(Rewrite rewrite, size_t begin, size_t end) {
    if (!result_.conversation) result_.conversation.emplace(question_.conversation).messages.clear();
    copy_up_to(begin);
    std::ranges::move(rewrite.messages, std::back_inserter(result_.conversation->messages));
    for (const size_t source : rewrite.sources) result_.sources.push_back(begin + source);
    copied_ = end;
    result_.done.add(rewrite.done);
    if (rewrite.news.empty()) return;
    result_.notes.push_back(fmt::format("{}the context given before your reply number {}.{}", kNoteStart,
                                        history_.replies_in(begin) + 1, rewrite.news));
  }

  void copy_up_to(size_t end) {
    for (; copied_ < end; ++copied_) {
      result_.conversation->messages.push_back(sent_[copied_]);
      result_.sources.push_back(copied_);
    }
  }

  const Question& question_;
  const std::span<const Message> sent_;
  const History& history_;
  const std::span<const Message> newest_;  // after the last reply
  const ImageTokens& images_;
  const Stabilize mode_;
  const Keep keep_;
  Journal& journal_;
  std::vector<SeenMessage> hashed_;       // the client's messages, without their text
  std::vector<Hash> chains_;              // what chain_before() has worked out
  size_t copied_ = 0;                     // the client's messages that the result's conversation has
  const Exchange* last_moved_ = nullptr;  // the latest whose last message was put back
  Undone result_;
};

}  // namespace

Undone undo_rewrites(const Question& question, const Lineage& lineage, const ImageTokens& images, Stabilize mode,
                     Keep keep, Journal& journal) {
  return Undoing(question, images, mode, keep, journal).run(lineage);
}

}  // namespace hearth::chat
