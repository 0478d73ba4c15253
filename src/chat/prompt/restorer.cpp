#include "chat/prompt/restorer.h"

#include <fmt/format.h>

#include <algorithm>

namespace hearth::chat {
namespace {

// A comparison reads two whole system texts, and thousands of conversations may open with "hi" and get one reply.
constexpr size_t kMostPreamblesCompared = 64;
// The versions of one history that are followed at once: as it is shown, and as the model saw it before.
constexpr size_t kMostVersions = 8;
// The link of a verdict that keeps the input as it was seen. That of one that obeys the client is zero.
constexpr Hash kKept{1, 1};

// A reply that broke off may come back shorter, so its meaning is no part of the key.
Hash input_key(const Hash& history, const Hash& reply_meaning) {
  return Hasher().add(history).add(reply_meaning).digest();
}

// Moves the hash of a history past these messages.
Hash extend(Hash history, std::span<const SeenMessage> messages) {
  for (const SeenMessage& message : messages) {
    const Hash parts[] = {history, {0, static_cast<uint64_t>(message.role)}, message.hash};
    history = hash_bytes(std::as_bytes(std::span(parts)));
  }
  return history;
}

std::vector<SeenMessage> messages_of(const Record& input) {
  std::vector<SeenMessage> messages;
  for (ByteReader in(std::as_bytes(std::span(input.text))); !in.at_end();) {
    SeenMessage& message = messages.emplace_back(SeenMessage{static_cast<Role>(in.get<uint8_t>()), in.get<Hash>()});
    if (in.get<uint8_t>() != 0) message.text = in.get_list<std::string>();
  }
  return messages;
}

// A history, up to the client's message `end`.
struct Version {
  Hash hash;
  size_t end = 0;

  bool operator==(const Version&) const = default;
};

// An input that got a reply like the one that the client returns.
struct PastInput {
  Version before;
  std::shared_ptr<const Record> record;  // its link is the hash of the history with it
};

struct ReadInput {
  std::shared_ptr<const Record> record;
  std::vector<SeenMessage> seen;
};

class Restorer {
 public:
  Restorer(const Conversation& conversation, const History& history, Stabilize mode, Keep keep,
           const std::function<Fit(const Hash&)>& fit_of, Journal& journal)
      : conversation_(conversation),
        sent_(conversation.messages),
        history_(history),
        mode_(mode),
        keep_(keep),
        fit_of_(fit_of),
        journal_(journal) {}

  Restored run() {
    hashed_.reserve(sent_.size());
    for (size_t i = 0; i < sent_.size(); ++i) {
      const bool is_reply = sent_[i].role == Role::assistant;
      hashed_.push_back(is_reply ? SeenMessage{Role::assistant, history_.replies[i].meaning}
                                 : SeenMessage::of(sent_[i]));
      if (is_reply || i < history_.first) newest_ = sent_.subspan(i + 1);
    }
    for (size_t i = history_.first; i < sent_.size(); ++i) {
      if (sent_[i].role == Role::assistant) pass(i);
    }
    if (result_.conversation) copy_up_to(sent_.size());

    result_.last_input.history = traced_.hash;
    for (size_t i = traced_.end; i < sent_.size(); ++i) {
      const Message& message = sent_[i];
      SeenMessage& seen = result_.last_input.messages.emplace_back(hashed_[i]);
      const bool is_newest = i + newest_.size() >= sent_.size();
      const bool may_be_needed = message.role == Role::tool ? is_newest && mode_ == Stabilize::all
                                                            : is_newest || has_agent_block(message.content);
      if (may_be_needed && message.role != Role::assistant) seen.text = message.content;
    }
    return std::move(result_);
  }

 private:
  // The hash of a history that goes on as the client sent it.
  Hash as_sent(const Version& from, size_t end) const {
    return extend(from.hash, std::span(hashed_).subspan(from.end, end - from.end));
  }

  // Deals with the input before the reply at `reply`, and moves past both.
  void pass(size_t reply) {
    Hash shown = as_sent(versions_[0], reply);
    std::vector<PastInput> past = past_inputs(reply, shown);
    const bool is_known = !past.empty();
    const auto all_are = [&](const Hash& hash) {
      return std::ranges::all_of(past, [&](const PastInput& at) { return at.record->link == hash; });
    };
    const bool may_keep = !all_are(shown) && keep_own(past, reply);
    // The oldest is taken, which a retry of its request does not change.
    if (may_keep && !all_are(shown) && all_are(past.back().record->link) && decide(past.back(), reply, shown)) {
      shown = past.back().record->link;
    }
    if (!all_are(shown)) result_.untraceable.insert(result_.sources.size() + reply - copied_);

    std::vector<Version> next;
    const auto follow = [&](const Hash& history) {
      const Version version{extend(history, {&hashed_[reply], 1}), reply + 1};
      if (next.size() < kMostVersions && std::ranges::count(next, version) == 0) next.push_back(version);
    };
    follow(shown);
    for (const PastInput& at : past) follow(at.record->link);
    for (const Version& version : versions_) follow(as_sent(version, reply));
    versions_ = std::move(next);
    if (is_known) traced_ = versions_[0];
  }

  // The inputs, newest first, that got this reply and that the client's could be a rewrite of. `shown` is the hash of
  // the history with the client's.
  std::vector<PastInput> past_inputs(size_t reply, const Hash& shown) {
    std::vector<Version> starts = versions_;
    if (traced_ != versions_[0]) starts.push_back(traced_);
    std::vector<PastInput> inputs;
    for (const Version& start : starts) {
      const std::span input = sent_.subspan(start.end, reply - start.end);
      for (const Hash& meaning : {history_.replies[reply].meaning, Hash()}) {
        for (auto& [record, seen] : inputs_like(input, input_key(start.hash, meaning))) {
          if (!record->request || conversation_.caller.is_other_person(PastRequest::caller_of(*record))) continue;
          if (record->link == shown || recognise_rewrite(seen, input, newest_, Stabilize::all, true)) {
            inputs.push_back({start, record});
          }
        }
      }
    }
    return inputs;
  }

  // The inputs under a key that hold as many replies as `input` does, since no rewrite changes that number. While a
  // history's replies are unknown, each of them asks for the same key, so its records are read only once.
  std::span<const ReadInput> inputs_like(std::span<const Message> input, const Hash& key) {
    auto known = read_.find(key);
    if (known == read_.end()) {
      Records records = journal_.peek_all(Record::Kind::input, key);
      if (records.empty()) return {};
      known = read_.try_emplace(key).first;
      for (auto& record : records) {
        std::vector<SeenMessage> seen = messages_of(*record);
        const auto replies = std::ranges::count(seen, Role::assistant, &SeenMessage::role);
        known->second[replies].push_back({std::move(record), std::move(seen)});
      }
    }
    return known->second[std::ranges::count(input, Role::assistant, &Message::role)];
  }

  // Leaves the inputs that may be this conversation's own. Returns whether one could be shown again.
  bool keep_own(std::vector<PastInput>& inputs, size_t reply) {
    const ReplyText text = ReplyText::of(sent_[reply]);
    const auto request_of = [](const PastInput& at) { return PastRequest::decode(*at.record->request); };
    const auto match = [&](const PastInput& at) {
      return request_of(at).match(sent_[reply], history_.replies[reply], text);
    };
    const bool has_id = std::ranges::count(inputs, Match::call_id, match) > 0;
    std::erase_if(inputs, [&](const PastInput& at) {
      if (has_id) return match(at) != Match::call_id;
      return match(at) < Match::start || conversation_.caller.is_other_conversation(PastRequest::caller_of(*at.record));
    });
    // Under a preamble that cannot be kept, the prompt is computed afresh anyway, or is another person's.
    const auto is_foreign = [&](const PastInput& at) { return fit(request_of(at).preamble) == Fit::none; };
    if (std::ranges::all_of(inputs, is_foreign)) return false;
    std::erase_if(inputs, is_foreign);
    return fits_.size() < kMostPreamblesCompared;
  }

  // Puts the input back as it was seen, unless it is to be shown as it was sent, with the hash `sent`.
  bool decide(const PastInput& seen, size_t reply, const Hash& sent) {
    const size_t begin = seen.before.end;
    if (mode_ < Stabilize::agents || begin == reply || (seen.before != versions_[0] && seen.before != traced_))
      return false;
    const Hash key = Hasher().add(seen.record->request->link).add(sent).digest();
    const Records verdicts = journal_.find(Record::Kind::verdict, key);
    const bool settled = !verdicts.empty();
    if (settled && verdicts[0]->link != kKept) return false;

    auto rewrite =
        recognise_rewrite(messages_of(*seen.record), sent_.subspan(begin, reply - begin), newest_, mode_, settled);
    if (rewrite && (keep_ == Keep::none || (keep_ == Keep::settled && rewrite->done.optional))) rewrite.reset();
    if (!settled || !rewrite) {
      result_.verdicts.push_back({.kind = Record::Kind::verdict, .key = key, .link = rewrite ? kKept : Hash()});
    }
    if (!rewrite) return false;
    put_back(std::move(*rewrite), begin, reply);
    return true;
  }

  Fit fit(const Hash& preamble) {
    if (const auto known = fits_.find(preamble); known != fits_.end()) return known->second;
    return fits_.size() < kMostPreamblesCompared ? fits_[preamble] = fit_of_(preamble) : Fit::none;
  }

  void put_back(Rewrite rewrite, size_t begin, size_t end) {
    if (!result_.conversation) result_.conversation.emplace(conversation_).messages.clear();
    copy_up_to(begin);
    std::ranges::move(rewrite.messages, std::back_inserter(result_.conversation->messages));
    for (const size_t source : rewrite.sources) result_.sources.push_back(begin + source);
    copied_ = end;
    result_.done.add(rewrite.done);
    if (rewrite.news.empty()) return;
    const size_t replies = std::ranges::count(sent_.first(begin), Role::assistant, &Message::role);
    result_.notes.push_back(
        fmt::format("{}the context given before your reply number {}.{}", kNoteStart, replies + 1, rewrite.news));
  }

  void copy_up_to(size_t end) {
    for (; copied_ < end; ++copied_) {
      result_.conversation->messages.push_back(sent_[copied_]);
      result_.sources.push_back(copied_);
    }
  }

  const Conversation& conversation_;
  const std::span<const Message> sent_;
  const History& history_;
  const Stabilize mode_;
  const Keep keep_;
  const std::function<Fit(const Hash&)>& fit_of_;
  Journal& journal_;
  std::span<const Message> newest_ = sent_;  // after the last reply
  std::unordered_map<Hash, Fit> fits_;
  std::unordered_map<Hash, std::map<ptrdiff_t, std::vector<ReadInput>>> read_;  // by key, and then by their replies
  std::vector<SeenMessage> hashed_;     // the client's messages, without their text
  Version traced_{{}, history_.first};  // the history as it is shown, up to the last reply that the journal knows
  std::vector<Version> versions_ = {traced_};  // of the history so far; the first is as it is shown
  size_t copied_ = 0;                          // the client's messages that the restored conversation has
  Restored result_;
};

}  // namespace

Record Input::record(const PastRequest& answered) const {
  ByteWriter out;
  for (const SeenMessage& message : messages) {
    out.put(static_cast<uint8_t>(message.role)).put(message.hash).put(static_cast<uint8_t>(message.text.has_value()));
    if (message.text) out.put_list(*message.text);
  }
  return {.kind = Record::Kind::input,
          .key = input_key(history, answered.complete ? answered.reply_meaning : Hash()),
          .link = extend(history, messages),
          .text = std::string(out.text())};
}

Restored restore_inputs(const Conversation& conversation, const History& history, Stabilize mode, Keep keep,
                        const std::function<Fit(const Hash&)>& fit_of, Journal& journal) {
  return Restorer(conversation, history, mode, keep, fit_of, journal).run();
}

}  // namespace hearth::chat
