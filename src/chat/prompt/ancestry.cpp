#include "chat/prompt/ancestry.h"

#include <algorithm>
#include <optional>

namespace hearth::chat {
namespace {

struct Candidate {
  PastRequest request;
  Match match = Match::none;
};
using Candidates = std::vector<Candidate>;

// Past requests that all had one prompt, and between which the history therefore need not choose.
struct Twins {
  size_t position = 0;  // their number of messages
  Candidates members;   // the one to continue comes first
  bool same_reply = false;

  bool has(const Hash& id) const {
    return std::ranges::any_of(members, [&](const Candidate& member) { return member.request.id == id; });
  }
};

class Search {
 public:
  Search(const Conversation& conversation, const History& history, const std::set<size_t>& untraceable, bool restore,
         const std::function<Fit(const Hash&)>& fit_of, Journal& journal)
      : messages_(conversation.messages),
        caller_(conversation.caller),
        history_(history),
        untraceable_(untraceable),
        restore_(restore),
        fit_of_(fit_of),
        journal_(journal) {}

  Ancestry run() {
    const auto parent = latest_ancestor(messages_.size());
    if (!parent) return std::move(found_);
    const PastRequest& request = parent->members[0].request;
    found_.parent = request.id;
    found_.conversation = request.conversation;
    found_.has_parents_reply = parent->same_reply;
    found_.as_sent = request.as_sent && !parent->same_reply;
    found_.uses_unowned = request.uses_unowned;
    found_.preambles.push_back(request.preamble);
    // If the system text changed too much before an earlier attempt at this request, the model has seen that one's.
    for (const Candidate& attempt : children(*parent, messages_.size())) {
      found_.preambles.push_back(attempt.request.preamble);
    }
    // Where the journal has lost a link, the search starts again before it.
    for (auto twins = parent; twins;) {
      const auto gap = adopt(*twins);
      twins = gap ? latest_ancestor(*gap - 1) : std::nullopt;
    }
    return std::move(found_);
  }

 private:
  // The last of the past requests with at most `limit` messages that this one continues.
  std::optional<Twins> latest_ancestor(size_t limit) {
    std::optional<Twins> latest;
    for (size_t position = limit + 1; !latest && position-- > history_.first;) latest = by_reply(position);
    for (size_t position = limit + 1; !latest && position-- > history_.first;) latest = by_prompt(position);
    if (!latest) return latest;
    // Later requests of the conversation had replies that were dropped or edited, or that prove nothing by themselves.
    for (size_t position = latest->position + 1; position <= limit && position < messages_.size(); ++position) {
      if (auto next = twins_among(best(children(*latest, position)), position)) latest = std::move(next);
    }
    return latest;
  }

  // The request whose reply the history returns at `position`, unless there is doubt.
  std::optional<Twins> by_reply(size_t position) {
    if (!is_reply(position)) return std::nullopt;
    Candidates candidates = candidates_at(position);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      return candidate.match == Match::none ||
             (candidate.match != Match::call_id && caller_.is_other_conversation(candidate.request.caller));
    });
    candidates = best(std::move(candidates));
    if (candidates.empty() || candidates[0].match <= Match::possible) return std::nullopt;
    found_.recognised = std::max(found_.recognised, position + 1);
    auto twins = twins_among(std::move(candidates), position);
    // Without its reply, an ancestor is reached from the one before it or not at all.
    return twins && twins->same_reply ? twins : std::nullopt;
  }

  // Requests that were rendered from the very text that this one begins with. Their prompts hold nothing foreign,
  // whoever sent them.
  std::optional<Twins> by_prompt(size_t position) {
    Candidates candidates = candidates_at(position);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const PastRequest& request = candidate.request;
      return !request.as_sent || request.reasoning != history_.reasoning[position] ||
             caller_.is_other_conversation(request.caller) || fit(request.preamble) != Fit::same;
    });
    if (candidates.empty()) return std::nullopt;
    // The oldest, so that repeats of one request do not form a chain.
    std::ranges::reverse(candidates);
    const bool dropped = restore_ && position < messages_.size() && !is_reply(position);
    const bool only_reply = std::ranges::count(candidates, true, answered) == 1;
    if (dropped) std::ranges::stable_partition(candidates, answered);
    const bool restored = dropped && only_reply && candidates[0].request.interrupted;
    return Twins{position, std::move(candidates), restored};
  }

  static bool answered(const Candidate& candidate) { return candidate.request.answered; }

  Candidates children(const Twins& parents, size_t position) const {
    Candidates candidates = candidates_at(position);
    std::erase_if(candidates, [&](const Candidate& candidate) { return !parents.has(candidate.request.parent); });
    return candidates;
  }

  // Those that nothing tells apart from the likeliest, with the best match first and then the newest.
  Candidates best(Candidates candidates) {
    if (candidates.size() < 2) return candidates;
    const auto rank = [&](const Candidate& candidate) {
      // A clock that shows what another's showed earlier says nothing, so the same text ranks no higher than new ids.
      return std::tuple(candidate.match == Match::call_id, candidate.match != Match::none,
                        candidate.match != Match::edited, std::min(fit(candidate.request.preamble), Fit::ids_only),
                        candidate.request.caller == caller_);
    };
    const auto highest = rank(*std::ranges::max_element(candidates, {}, rank));
    std::erase_if(candidates, [&](const Candidate& candidate) { return rank(candidate) < highest; });
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::match);
    return candidates;
  }

  // Nothing if the model saw different prompts in them.
  std::optional<Twins> twins_among(Candidates candidates, size_t position) const {
    const auto agree = [&](auto field) {
      return std::ranges::all_of(
          candidates, [&](const Candidate& other) { return other.request.*field == candidates[0].request.*field; });
    };
    if (candidates.empty() || !agree(&PastRequest::prompt)) return std::nullopt;
    // All that a returned reply is lent is its reasoning. A dropped one would be put back whole.
    const bool same_reply =
        agree(&PastRequest::reply_reasoning) && (is_reply(position) || agree(&PastRequest::reply_meaning));
    return Twins{position, std::move(candidates), same_reply};
  }

  // The past requests with the first `position` messages of this one, newest first, but for those of other people.
  Candidates candidates_at(size_t position) const {
    Candidates candidates;
    if (untraceable_.contains(position)) return candidates;
    std::unordered_set<Hash> seen;
    std::optional<ReplyText> sent;
    for (const auto& record : journal_.peek_all(Record::Kind::request, history_.keys[position])) {
      // A long reply is recorded more than once as it grows.
      if (!seen.insert(record->link).second) continue;
      PastRequest request = PastRequest::decode(*record);
      if (caller_.is_other_person(request.caller)) continue;
      if (!sent && is_reply(position)) sent = ReplyText::of(messages_[position]);
      const Match match = sent ? request.match(messages_[position], history_.replies[position], *sent) : Match::none;
      candidates.push_back({std::move(request), match});
    }
    return candidates;
  }

  // Adds the first of the twins and those before it. Returns the position of one whose parent is gone, if any.
  std::optional<size_t> adopt(const Twins& twins) {
    Hash wanted = twins.members[0].request.id;
    bool with_reply = twins.same_reply;
    size_t last = twins.position;
    for (size_t position = last; wanted != Hash();) {
      const Records records = journal_.find(Record::Kind::request, history_.keys[position],
                                            [&](const Record& record) { return record.link == wanted; });
      if (records.empty()) {
        if (position-- == history_.first) break;
        continue;
      }
      PastRequest request = PastRequest::decode(*records[0]);
      if (!found_.owners.insert(request.id).second) break;
      if (with_reply) found_.owners.insert(request.reply_id());
      wanted = request.parent;
      with_reply = request.has_parents_reply;
      found_.requests.try_emplace(last = position, std::move(request));
    }
    return wanted == Hash() || last == history_.first ? std::nullopt : std::optional(last);
  }

  bool is_reply(size_t position) const {
    return position < messages_.size() && messages_[position].role == Role::assistant;
  }

  Fit fit(const Hash& preamble) {
    const auto known = fits_.find(preamble);
    if (known != fits_.end()) return known->second;
    // One that is not compared may fit, and so can cause doubt.
    return fits_[preamble] = fits_.size() < kPreamblesCompared ? fit_of_(preamble) : Fit::ids_only;
  }

  // A comparison reads two whole system texts, and thousands of conversations may open with "hi".
  static constexpr size_t kPreamblesCompared = 64;

  const std::vector<Message>& messages_;
  const Caller& caller_;
  const History& history_;
  const std::set<size_t>& untraceable_;
  const bool restore_;
  const std::function<Fit(const Hash&)>& fit_of_;
  Journal& journal_;
  std::unordered_map<Hash, Fit> fits_;
  Ancestry found_;
};

}  // namespace

Ancestry find_ancestry(const Conversation& conversation, const History& history, const std::set<size_t>& untraceable,
                       bool restore, const std::function<Fit(const Hash&)>& fit_of, Journal& journal) {
  return Search(conversation, history, untraceable, restore, fit_of, journal).run();
}

}  // namespace hearth::chat
