#include "chat/journal/find_parent.h"

#include <ranges>

#include "base/text.h"

namespace hearth::chat {
namespace {

// How the request's messages stand to those that an exchange was asked with.
enum class Relation {
  edited,     // in any other way, or in one that is not known
  narrowed,   // its input has lost text, as when an app sends what it has retrieved only with the newest question
  rewritten,  // its input has changed as an agent changes one
  same,
};

struct Candidate {
  ExchangePtr exchange;
  Relation relation = Relation::edited;
  Match match = Match::none;
};
using Candidates = std::vector<Candidate>;

// Exchanges that all had one prompt, and between which the history therefore need not choose.
struct Twins {
  size_t position = 0;  // the number of the request's messages that stand for theirs
  Candidates members;   // the one to continue comes first
  bool same_reply = false;
};

bool is_narrowed(std::span<const SeenMessage> seen, std::span<const Message> sent) {
  return std::ranges::all_of(sent, [&](const Message& message) {
    return std::ranges::any_of(seen, [&](const SeenMessage& was) {
      return was.is(message) || (was.text && was.text->find(trim(message.content)) != std::string::npos);
    });
  });
}

class Search {
 public:
  Search(const Question& question, Journal& journal)
      : question_(question),
        messages_(question.conversation.messages),
        caller_(question.conversation.caller),
        history_(question.history),
        journal_(journal) {}

  Lineage run() {
    Lineage found{.input = history_.first};
    std::optional<Twins> twins = latest_ancestor(messages_.size());
    if (!twins) {
      found.conversation = conversation_of_a_root();
      return found;
    }
    prefer_own_conversation(*twins);
    const Exchange& parent = *twins->members[0].exchange;
    found.conversation = parent.conversation;
    found.siblings = children_of(*twins);
    // The messages of a parent whose reply was dropped are a part of this request's input.
    found.input =
        is_reply(twins->position)
            ? twins->position + 1
            : history_.after_replies(std::min(replies_before_input(parent), history_.replies_in(twins->position)));
    // Where the journal has lost a link, the search starts again before it.
    while (twins) {
      adopt(*twins, found);
      if (found.ancestors.empty()) break;
      const Exchange& oldest = *found.ancestors.back();
      const size_t before = std::min<size_t>(oldest.replies_before, history_.replies_in(twins->position));
      twins = oldest.parent != Hash() && before > 0 ? latest_ancestor(history_.after_replies(before)) : std::nullopt;
    }
    std::ranges::reverse(found.ancestors);
    return found;
  }

 private:
  // The last of the exchanges with fewer than `limit` messages that the request continues.
  std::optional<Twins> latest_ancestor(size_t limit) {
    std::optional<Twins> latest;
    for (size_t count = history_.replies_in(limit); !latest && count-- > 0;) latest = by_reply(count);
    for (size_t position = limit; !latest && position-- > history_.first;) latest = by_prompt(position);
    // Later exchanges of the conversation had replies that were dropped or edited, or that prove nothing by themselves.
    while (latest) {
      std::optional<Twins> next = by_parent(*latest, limit);
      if (!next) break;
      latest = std::move(next);
    }
    return latest;
  }

  // The exchange whose reply the history returns after `count` others, unless there is doubt.
  std::optional<Twins> by_reply(size_t count) {
    const History::Reply& hashes = history_.replies[count];
    const size_t position = hashes.message;
    ReturnedReply returned = reply_at(position);
    Candidates candidates;
    const auto consider = [&](const ExchangePtr& exchange, bool same_messages) {
      const Match match = caller_.is_other_person(exchange->caller) ? Match::none : returned.match(*exchange);
      if (match < (same_messages ? Match::possible : Match::start)) return;
      if (match != Match::call_id && caller_.is_other_conversation(exchange->caller)) return;
      const Relation relation = same_messages ? Relation::same : relation_to(*exchange, position, false);
      if (relation > Relation::edited || match == Match::call_id || returned.is_distinctive()) {
        candidates.push_back({exchange, relation, match});
      }
    };
    for (const ExchangePtr& exchange : journal_.exchanges(By::history, history_.keys[position]))
      consider(exchange, true);
    for (const Hash& meaning : {hashes.meaning, Hash()}) {
      for (const ExchangePtr& exchange : journal_.exchanges(By::reply, reply_key(count, meaning))) {
        if (exchange->history != history_.keys[position]) consider(exchange, false);
      }
    }
    candidates = best(std::move(candidates));
    if (candidates.empty() || candidates[0].match <= Match::possible) return std::nullopt;
    const bool is_rewritten = std::ranges::count(candidates, Relation::rewritten, &Candidate::relation) > 0;
    auto twins = twins_among(std::move(candidates), position);
    if (!twins && is_rewritten) in_doubt_.insert(position);
    // Without its reply, an ancestor is reached from the one before it, unless its input has to be put back.
    return twins && (twins->same_reply || is_rewritten) ? twins : std::nullopt;
  }

  // Exchanges that were rendered from the very text that the request begins with. Their prompts hold nothing foreign,
  // whoever sent them.
  std::optional<Twins> by_prompt(size_t position) {
    if (in_doubt_.contains(position)) return std::nullopt;
    Exchanges same = journal_.exchanges(By::history, history_.keys[position]);
    std::erase_if(same, [&](const ExchangePtr& exchange) {
      return !exchange->as_sent || exchange->reasoning != history_.reasoning[position] || !may_be_own(*exchange) ||
             fit(*exchange) != Fit::same;
    });
    if (same.empty()) return std::nullopt;
    Candidates candidates;
    for (const ExchangePtr& exchange : same) {
      candidates.push_back(
          {exchange, Relation::same, is_reply(position) ? reply_at(position).match(*exchange) : Match::none});
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::match);
    const auto has_reply = [](const Candidate& candidate) { return candidate.exchange->reply.has_value(); };
    const bool dropped = question_.restores_interrupted && !is_reply(position);
    if (dropped) std::ranges::stable_partition(candidates, has_reply);
    const auto& reply = candidates[0].exchange->reply;
    const bool restored = dropped && std::ranges::count_if(candidates, has_reply) == 1 && reply && reply->interrupted;
    return Twins{position, std::move(candidates), restored};
  }

  // The first of the parents' children that the request continues.
  std::optional<Twins> by_parent(const Twins& parents, size_t limit) {
    std::map<size_t, Candidates> by_position;
    for (const ExchangePtr& child : children_of(parents)) {
      const size_t count = child->replies_before;
      std::optional<size_t> position = position_of(*child);
      const bool is_same = position.has_value();
      if (!is_same && count < history_.replies.size()) position = history_.replies[count].message;
      if (!position || *position <= parents.position || *position >= limit || in_doubt_.contains(*position)) continue;
      const Match match = is_reply(*position) ? reply_at(*position).match(*child) : Match::none;
      if (!is_same && match < Match::start) continue;
      by_position[*position].push_back({child, is_same ? Relation::same : relation_to(*child, *position, true), match});
    }
    for (auto& [position, candidates] : by_position) {
      if (auto twins = twins_among(best(std::move(candidates)), position)) return twins;
    }
    return std::nullopt;
  }

  // Where the request has the very messages of an ancestor's child.
  std::optional<size_t> position_of(const Exchange& child) const {
    const size_t count = child.replies_before;
    if (count > history_.replies.size()) return std::nullopt;
    const size_t end = count < history_.replies.size() ? history_.replies[count].message : messages_.size();
    for (size_t position = history_.after_replies(count); position <= end; ++position) {
      if (history_.keys[position] == child.history) return position;
    }
    // The key differs where the stabiliser has put an earlier message back.
    const std::vector<SeenMessage>& input = child.input.messages;
    const size_t begin = history_.after_replies(replies_before_input(child));
    const bool same = !input.empty() && begin + input.size() <= end &&
                      std::ranges::equal(input, messages_.subspan(begin, input.size()), &SeenMessage::is);
    return same ? std::optional(begin + input.size()) : std::nullopt;
  }

  // Of the messages before the reply at `position`. Those before a `child`'s input are known to be its conversation's.
  Relation relation_to(const Exchange& exchange, size_t position, bool child) const {
    const size_t begin = history_.after_replies(replies_before_input(exchange));
    const std::vector<SeenMessage>& seen = exchange.input.messages;
    if (seen.empty() || (!child && exchange.input.sent_before != history_.keys[begin])) return Relation::edited;
    const std::span sent = messages_.subspan(begin, position - begin);
    const std::span newest = messages_.subspan(history_.after_replies(history_.replies.size()));
    if (const auto rewrite = recognise_rewrite(seen, sent, newest, Stabilize::all, true)) {
      return rewrite->done.kinds.empty() ? Relation::same : Relation::rewritten;
    }
    return !sent.empty() && is_narrowed(seen, sent) ? Relation::narrowed : Relation::edited;
  }

  // Those that nothing tells apart from the likeliest, with the best match first and then the newest.
  Candidates best(Candidates candidates) const {
    if (candidates.size() < 2) return candidates;
    const auto rank = [&](const Candidate& candidate) {
      // A clock that shows what another's showed earlier says nothing, so the same text ranks no higher than new ids.
      return std::tuple(candidate.match == Match::call_id, candidate.match != Match::none,
                        candidate.match != Match::edited, std::min(candidate.relation, Relation::rewritten),
                        std::min(fit(*candidate.exchange), Fit::ids_only), candidate.exchange->caller == caller_);
    };
    const auto highest = rank(*std::ranges::max_element(candidates, {}, rank));
    std::erase_if(candidates, [&](const Candidate& candidate) { return rank(candidate) < highest; });
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::match);
    return candidates;
  }

  // Nothing if the model saw different prompts in them.
  std::optional<Twins> twins_among(Candidates candidates, size_t position) const {
    const auto agree = [&](auto part) {
      return std::ranges::all_of(
          candidates, [&](const Candidate& other) { return part(*other.exchange) == part(*candidates[0].exchange); });
    };
    const auto prompt = [](const Exchange& exchange) { return exchange.prompt; };
    const auto reasoning = [](const Exchange& exchange) {
      return exchange.reply ? exchange.reply->turn.reasoning : Hash();
    };
    const auto meaning = [](const Exchange& exchange) { return exchange.reply ? exchange.reply->meaning : Hash(); };
    if (candidates.empty() || !agree(prompt)) return std::nullopt;
    // All that a returned reply is lent is its reasoning. A dropped one would be put back whole.
    const bool same_reply = agree(reasoning) && (is_reply(position) || agree(meaning));
    return Twins{position, std::move(candidates), same_reply};
  }

  // Two chats may have opened alike and got one reply. The request goes to the one that has had it before, or else to
  // one that has not yet gone on in another way.
  void prefer_own_conversation(Twins& twins) const {
    if (twins.members.size() < 2 || !is_reply(twins.position)) return;
    const Match match = twins.members[0].match;
    std::unordered_map<Hash, int> claims;
    for (const Candidate& member : twins.members) {
      for (const ExchangePtr& child : journal_.exchanges(By::parent, member.exchange->id)) {
        int& claim = claims.try_emplace(member.exchange->conversation, -1).first->second;
        if (position_of(*child) == messages_.size()) claim = 1;
      }
    }
    const auto claim_of = [&](const Candidate& at) {
      return std::pair(at.match == match, claims[at.exchange->conversation]);
    };
    std::iter_swap(twins.members.begin(), std::ranges::max_element(twins.members, {}, claim_of));
  }

  // The conversation that a request without a parent belongs to all the same, or zero.
  Hash conversation_of_a_root() const {
    // The same opening words begin another chat, unless the first attempt came to nothing.
    const auto first_question = std::ranges::find(messages_, Role::user, &Message::role) - messages_.begin();
    const bool is_opening = history_.replies_in(first_question) == history_.replies.size();
    for (const ExchangePtr& earlier : journal_.exchanges(By::history, history_.keys.back())) {
      const bool is_retried = !earlier->reply || earlier->reply->interrupted;
      if (is_opening && (!is_retried || !journal_.exchanges(By::parent, earlier->id).empty())) continue;
      if (may_be_own(*earlier) && fit(*earlier) >= Fit::ids_only) return earlier->conversation;
    }
    if (history_.replies.empty()) return {};
    // An app that drops its oldest messages has the last reply at another place.
    ReturnedReply returned = reply_at(history_.replies.back().message);
    Hash only;
    for (const ExchangePtr& exchange : journal_.exchanges(By::reply_meaning, history_.replies.back().meaning)) {
      if (!may_be_own(*exchange) ||
          returned.match(*exchange) < (returned.is_distinctive() ? Match::whole : Match::call_id))
        continue;
      if (only != Hash() && only != exchange->conversation) return {};
      only = exchange->conversation;
    }
    return only;
  }

  // Adds the first of the twins and those before it, newest first.
  void adopt(const Twins& twins, Lineage& found) const {
    bool has_reply = twins.same_reply;
    for (ExchangePtr& exchange : journal_.ancestry(twins.members[0].exchange->id)) {
      if (!found.has_reply.try_emplace(exchange->id, has_reply).second) break;
      has_reply = exchange->has_parents_reply;
      found.ancestors.push_back(std::move(exchange));
    }
  }

  Exchanges children_of(const Twins& parents) const {
    Exchanges children;
    for (const Candidate& parent : parents.members) {
      std::ranges::copy_if(journal_.exchanges(By::parent, parent.exchange->id), std::back_inserter(children),
                           [&](const ExchangePtr& child) { return !caller_.is_other_person(child->caller); });
    }
    return children;
  }

  bool may_be_own(const Exchange& exchange) const {
    return !caller_.is_other_person(exchange.caller) && !caller_.is_other_conversation(exchange.caller);
  }

  bool is_reply(size_t position) const {
    return position < messages_.size() && messages_[position].role == Role::assistant;
  }

  ReturnedReply reply_at(size_t position) const {
    return {messages_[position], history_.reply_at(position), question_.vocabulary};
  }

  // A preamble that is not compared may fit, and so can cause doubt.
  Fit fit(const Exchange& exchange) const {
    return question_.fit_of(exchange.briefing.preamble).value_or(Fit::ids_only);
  }

  const Question& question_;
  const std::span<const Message> messages_;
  const Caller& caller_;
  const History& history_;
  Journal& journal_;
  // The replies that may have been sampled for other messages than those now before them. An exchange with those very
  // messages may then be a stranger's.
  std::unordered_set<size_t> in_doubt_;
};

}  // namespace

bool Lineage::owns(const Exchange* exchange, bool written) const {
  const auto found = exchange != nullptr ? has_reply.find(exchange->id) : has_reply.end();
  return found != has_reply.end() && (found->second || !written);
}

Lineage find_parent(const Question& question, Journal& journal) { return Search(question, journal).run(); }

}  // namespace hearth::chat
