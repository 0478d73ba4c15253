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

Hash hash_of(std::span<const SeenMessage> messages) {
  Hasher hasher;
  for (const SeenMessage& message : messages) hasher.add(static_cast<uint64_t>(message.role)).add(message.hash);
  return hasher.digest();
}

Hash hash_of(std::span<const Message> messages) {
  std::vector<SeenMessage> hashed(messages.size());
  std::ranges::transform(messages, hashed.begin(), [](const Message& at) { return SeenMessage::of(at, false); });
  return hash_of(hashed);
}

std::vector<SeenMessage> messages_of(const Record& input) {
  std::vector<SeenMessage> messages;
  for (ByteReader in(std::as_bytes(std::span(input.text))); !in.at_end();) {
    SeenMessage& message = messages.emplace_back(SeenMessage{static_cast<Role>(in.get<uint8_t>()), in.get<Hash>()});
    if (in.get<uint8_t>() != 0) message.text = in.get_list<std::string>();
  }
  return messages;
}

// Moves the hash of a history past an input and its reply.
Hash extend(const Hash& history, const Hash& input, const Hash& reply_meaning) {
  return Hasher().add(history).add(input).add(reply_meaning).digest();
}

// An input that got a reply like the one that the client returns. Its record's link is its hash.
struct PastInput {
  Hash history;
  std::shared_ptr<const Record> record;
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
    const auto is_reply = [](const Message& message) { return message.role == Role::assistant; };
    const size_t last =
        std::max<size_t>(sent_.rend() - std::find_if(sent_.rbegin(), sent_.rend(), is_reply), history_.first);
    newest_ = sent_.subspan(last);
    for (size_t begin = history_.first, end = begin; begin < last; begin = end + 1) {
      end = std::find_if(sent_.begin() + begin, sent_.end(), is_reply) - sent_.begin();
      pass(begin, end);
    }
    if (result_.conversation) copy_up_to(sent_.size());

    result_.last_input.history = versions_[0];
    for (const Message& message : newest_) {
      const bool with_text = message.role != Role::tool || mode_ == Stabilize::all;
      result_.last_input.messages.push_back(SeenMessage::of(message, with_text));
    }
    return std::move(result_);
  }

 private:
  // Deals with the input [begin, end), and moves past the reply at `end`.
  void pass(size_t begin, size_t end) {
    const std::span input = sent_.subspan(begin, end - begin);
    const Hash sent = hash_of(input);
    Hash shown = sent;
    const std::vector<PastInput> past = own_inputs(input, sent, end);
    const auto all_are = [&](const Hash& hash) {
      return std::ranges::all_of(
          past, [&](const PastInput& at) { return at.history == versions_[0] && at.record->link == hash; });
    };
    // The oldest is taken, which a retry of its request does not change.
    if (!all_are(sent) && all_are(past[0].record->link) && !foreign_preamble_ &&
        fits_.size() < kMostPreamblesCompared) {
      if (auto rewrite = decide(*past.back().record, input, sent)) {
        shown = past[0].record->link;
        put_back(std::move(*rewrite), begin, end);
      }
    }
    if (!all_are(shown)) result_.untraceable.insert(result_.sources.size() + end - copied_);

    const Hash& meaning = history_.replies[end].meaning;
    std::vector<Hash> next = {extend(versions_[0], shown, meaning)};
    const auto follow = [&](const Hash& version) {
      if (next.size() < kMostVersions && std::ranges::count(next, version) == 0) next.push_back(version);
    };
    for (const PastInput& at : past) follow(extend(at.history, at.record->link, meaning));
    for (const Hash& version : versions_) follow(extend(version, sent, meaning));
    versions_ = std::move(next);
  }

  // Nothing if the input is to be shown as it was sent.
  std::optional<Rewrite> decide(const Record& seen, std::span<const Message> input, const Hash& sent) {
    if (mode_ < Stabilize::agents || input.empty()) return std::nullopt;
    const Hash key = Hasher().add(seen.request->link).add(sent).digest();
    const Records verdicts = journal_.find(Record::Kind::verdict, key);
    const bool settled = !verdicts.empty();
    if (settled && verdicts[0]->link != kKept) return std::nullopt;

    auto rewrite = recognise_rewrite(messages_of(seen), input, newest_, mode_, settled);
    if (rewrite && (keep_ == Keep::none || (keep_ == Keep::settled && rewrite->done.optional))) rewrite.reset();
    if (!settled || !rewrite) {
      result_.verdicts.push_back({.kind = Record::Kind::verdict, .key = key, .link = rewrite ? kKept : Hash()});
    }
    return rewrite;
  }

  // The inputs for which this conversation may have got the reply at `reply`, newest first. Empty where they all are
  // just what would be shown.
  std::vector<PastInput> own_inputs(std::span<const Message> input, const Hash& sent, size_t reply) {
    const History::ReplyHashes& hashes = history_.replies[reply];
    const auto is_version_of_input = [&](const Record& record) {
      return record.link == sent || recognise_rewrite(messages_of(record), input, newest_, Stabilize::all, true);
    };
    std::vector<PastInput> inputs;
    for (const Hash& version : versions_) {
      for (const Hash& meaning : {hashes.meaning, Hash()}) {
        for (auto& record : journal_.peek_all(Record::Kind::input, input_key(version, meaning))) {
          if (!record->request || conversation_.caller.is_other_person(PastRequest::caller_of(*record))) continue;
          if (is_version_of_input(*record)) inputs.push_back({version, std::move(record)});
        }
      }
    }
    const auto is_plain = [&](const PastInput& at) { return at.history == versions_[0] && at.record->link == sent; };
    if (std::ranges::all_of(inputs, is_plain)) return {};

    const ReplyText text = ReplyText::of(sent_[reply]);
    const auto match = [&](const PastInput& at) {
      return PastRequest::decode(*at.record->request).match(sent_[reply], hashes, text);
    };
    const bool has_id = std::ranges::count(inputs, Match::call_id, match) > 0;
    std::erase_if(inputs, [&](const PastInput& at) {
      if (has_id) return match(at) != Match::call_id;
      return match(at) < Match::start || conversation_.caller.is_other_conversation(PastRequest::caller_of(*at.record));
    });
    // Of several, one under a preamble that this request's cannot be a version of is another person's.
    const auto is_foreign = [&](const PastInput& at) {
      return fit(PastRequest::decode(*at.record->request).preamble) == Fit::none;
    };
    foreign_preamble_ = std::ranges::all_of(inputs, is_foreign);
    if (!foreign_preamble_) std::erase_if(inputs, is_foreign);
    return inputs;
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
  std::span<const Message> newest_;
  std::unordered_map<Hash, Fit> fits_;
  std::vector<Hash> versions_ = {Hash()};  // hashes of the history so far; the first is as it is shown
  bool foreign_preamble_ = false;          // the last own_inputs() were all seen under one that cannot be kept
  size_t copied_ = 0;                      // the client's messages that the restored conversation has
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
          .link = hash_of(messages),
          .text = std::string(out.text())};
}

Restored restore_inputs(const Conversation& conversation, const History& history, Stabilize mode, Keep keep,
                        const std::function<Fit(const Hash&)>& fit_of, Journal& journal) {
  return Restorer(conversation, history, mode, keep, fit_of, journal).run();
}

}  // namespace hearth::chat
