#include "explain/miss_explainer.h"

#include <unordered_set>

#include "base/text.h"
#include "chat/diff/text_change.h"
#include "chat/prompt/seen.h"
#include "explain/advice.h"
#include "explain/preamble_changes.h"

namespace hearth::explain {
namespace {

// Enough for an excerpt, after the markup that opens a turn.
constexpr size_t kExcerptTokens = 48;
constexpr std::string_view kRetentionNames[] = {"rolling", "tip", "turn", "shared"};

size_t beyond(size_t position, size_t start) { return position - std::min(position, start); }

// A turn may hold the tools and a system message, or several tool results. Names the one at byte `offset`.
std::string place_in(const chat::Conversation& conversation, const chat::Prompt& prompt, size_t index, size_t offset,
                     bool in_tools, const engine::Vocabulary& vocabulary) {
  const chat::PromptTurn& turn = prompt.turns[index];
  const std::string text = vocabulary.text_of(TokenSpan(prompt.tokens).subspan(turn.tokens.begin, turn.tokens.size()));
  size_t end = 0;
  const auto reaches = [&](std::string_view part) {
    const size_t at = part.empty() ? std::string::npos : text.find(part, end);
    if (at != std::string::npos) end = at + part.size();
    return at != std::string::npos && offset <= end;
  };
  const size_t last = index + 1 < prompt.turns.size() ? prompt.turns[index + 1].message : conversation.messages.size();
  if (in_tools || (turn.origin.tools_end > 0 && last == turn.message)) {
    for (size_t i = 0; i < conversation.tools.size(); ++i) {
      if (reaches(conversation.tools[i].definition)) return place_of(conversation.tools, i, "tools");
    }
    return "tools";
  }
  size_t message = std::min(turn.message, conversation.messages.size() - 1);
  while (message + 1 < last && !reaches(strip_unicode(conversation.messages[message].content))) ++message;
  return place_of(conversation.messages, message, "messages");
}

// The place of the first token that is computed. A snapshot may stand a little before the turn that it serves.
std::string place_at(const chat::Conversation& conversation, const chat::Prompt& prompt, size_t cached,
                     const engine::Vocabulary& vocabulary) {
  if (prompt.turns.empty()) return "prompt";
  const size_t position = cached + cache::kSlack;
  size_t index = 0;
  while (index + 1 < prompt.turns.size() && prompt.turns[index].tokens.end <= position) ++index;
  const chat::PromptTurn& turn = prompt.turns[index];
  const TokenSpan passed = TokenSpan(prompt.tokens).subspan(turn.tokens.begin, beyond(position, turn.tokens.begin));
  const size_t offset = vocabulary.text_of(passed).size();
  return place_in(conversation, prompt, index, offset, offset < turn.origin.tools_end, vocabulary);
}

// What the stabiliser could do about a change of preamble which costs this many tokens.
Remedy remedy_for(const chat::Preamble& before, const chat::Preamble& now, size_t tokens) {
  const auto change = chat::describe_change(before, now);
  if (change && change->loses_words()) return {.withdrawn = true};
  if (!change || change->text().size() > chat::kLongestNote || (before.tools.empty() && !now.tools.empty())) return {};
  if (change->alters_tools) return {.mode = chat::Stabilize::all};
  if (change->fit == chat::Fit::ids_only) return {chat::Stabilize::ids};
  return {tokens > chat::kAffordableTokens && !before.tools.empty() ? chat::Stabilize::agents : chat::Stabilize::all};
}

// The last place up to `position` that keeps its snapshot while the budgets have room.
size_t last_kept(const chat::Prompt& prompt, size_t position) {
  size_t last = 0;
  for (const Mark& mark : prompt.marks) {
    if (mark.retention >= Retention::turn && mark.position <= position) last = std::max(last, mark.position);
  }
  return last;
}

// On one line and without markers.
std::string words_of(TokenSpan tokens, const engine::Vocabulary& vocabulary) {
  std::string text;
  for (const Token token : tokens) {
    const std::string_view piece = vocabulary.piece(token);
    for (const char c : vocabulary.marker(piece) ? " " : piece) {
      if (kSpaces.find(c) == std::string_view::npos) {
        text += c;
      } else if (!text.ends_with(' ')) {
        text += ' ';
      }
    }
  }
  return chat::excerpt(trim(text), 0);
}

}  // namespace

std::optional<Explanation> MissExplainer::explain(const chat::Conversation& conversation, const chat::Prompt& prompt,
                                                  const cache::Hit& hit) {
  const size_t cached = hit.cached;
  if (beyond(prompt.history, cached) <= kWarmTokens) return std::nullopt;
  const TokenSpan history = TokenSpan(prompt.tokens).first(prompt.history);
  const size_t seen = chat::seen_tokens(prompt, journal_);
  const Group group = conversation.person.group;
  const size_t elsewhere = cache_.for_group(group).match_other_models(history);
  // A file that is missing from a store which another server holds was evicted by that one.
  const bool evicted = hit.reject == cache::Reject::missing && !cache_.store().owned();
  const bool rejected = hit.reject && hit.reject != cache::Reject::other_model && !evicted;
  const auto divergence = find_divergence(prompt, cached, journal_, vocabulary_);
  const Change* change = divergence ? &divergence->changes.front() : nullptr;

  // The prompt stands as it once did up to here.
  size_t unchanged = std::max(elsewhere, change ? prompt.turns[change->turn].tokens.begin : seen);
  if (rejected && prompt.turns.empty()) unchanged = prompt.history;
  const size_t changed = divergence ? divergence->tokens : 0;
  Explanation miss;
  miss.tokens = std::clamp(beyond(unchanged, cached) + changed, beyond(seen, cached), prompt.history - cached);
  if (miss.tokens <= kWarmTokens) return std::nullopt;

  // Where the tree still has the tokens, only the snapshots that it means to keep count as lost.
  const bool in_tree = cache_.for_group(group).match(history.first(unchanged)).common + cache::kSlack >= unchanged;
  const size_t lost = beyond(in_tree && !rejected ? last_kept(prompt, unchanged) : unchanged, cached);
  if (change && (lost <= kWarmTokens || changed >= lost) && (changed > 0 || seen <= unchanged)) {
    name_changes(conversation, prompt, *divergence, miss);
    return miss;
  }

  if (rejected || cache_.for_group(group).lost_to_damage(history, cached)) {
    miss.cause = Cause::damaged;
  } else if (beyond(elsewhere, cached) > kWarmTokens) {
    miss.cause = Cause::other_model;
  } else if (lost <= kWarmTokens && cache_.for_group(group).match(history).common + cache::kSlack >= seen) {
    // A new conversation may open as another did.
    if (!prompt.continues) return std::nullopt;
    miss.cause = Cause::no_snapshot;
  }
  miss.place = place_at(conversation, prompt, cached, vocabulary_);
  miss.advice = advise(miss.cause, cache_.store());
  return miss;
}

void MissExplainer::name_changes(const chat::Conversation& conversation, const chat::Prompt& prompt,
                                 const Divergence& divergence, Explanation& miss) const {
  const auto in_preamble = [&](const Change& change) {
    const auto is_system = [](const chat::PromptTurn& turn) { return turn.origin.role == chat::Role::system; };
    return change.in_tools || std::ranges::all_of(std::span(prompt.turns).first(change.turn + 1), is_system);
  };
  // The model may have seen an older preamble than the client last sent, and notes. The user knows of neither.
  const Change& first = divergence.changes.front();
  std::vector<Reason> reasons;
  Remedy remedy;
  const auto last_sent = journal_.preamble(divergence.last_sent_preamble);
  if (last_sent && (in_preamble(first) || first.in_note)) {
    const chat::Preamble& before = *last_sent;
    reasons = preamble_changes(before, conversation, prompt.stabilize >= chat::Stabilize::ids);
    // The stabiliser serves only a conversation that has had a reply.
    if (prompt.continues) remedy = remedy_for(before, chat::Preamble::of(conversation), divergence.tokens);
  }
  if (prompt.stabilized.withdrawn && (in_preamble(first) || first.in_note)) remedy = {.withdrawn = true};
  if (remedy.withdrawn) {
    // A note could have covered all the other changes to the preamble, and it has if only a note differs.
    const auto is_edit = [](const Reason& reason) { return reason.cause == Cause::edited_message; };
    const auto others = std::ranges::stable_partition(reasons, is_edit);
    if (first.in_note) reasons.erase(others.begin(), others.end());
    if (reasons.empty()) reasons.push_back({Cause::edited_message, place_of(conversation.messages, 0, "messages")});
  }
  const bool preamble_named = !reasons.empty();
  for (const Change& change : divergence.changes) {
    if (change.in_note || (preamble_named && in_preamble(change))) continue;
    reasons.push_back(
        {.cause = cause_of(change),
         .place = place_in(conversation, prompt, change.turn, change.offset, change.in_tools, vocabulary_),
         .before = change.before,
         .after = change.after});
  }
  if (reasons.empty()) reasons.push_back({cause_of(first), place_of(conversation.messages, 0, "messages")});

  // A compaction explains the changes that come with it.
  const auto compaction = std::ranges::find(divergence.changes, Change::Kind::compacted, &Change::kind);
  std::ranges::stable_partition(reasons, [](const Reason& reason) { return reason.cause == Cause::compaction; });
  static_cast<Reason&>(miss) = reasons.front();
  miss.also.assign(reasons.begin() + 1, reasons.end());
  miss.advice = advise(compaction != divergence.changes.end() ? *compaction : first, remedy, prompt);
  if (!excerpts_) miss.hide_excerpts();
}

std::vector<SnapshotNode> MissExplainer::snapshots(std::span<const Resident> slots, const PersonId& person) {
  std::unordered_set<Hash> resident;
  for (const auto& [tokens, group] : slots) {
    for (const Hash& id : cache_.for_group(group).along(tokens)) resident.insert(id);
  }
  std::vector<cache::SnapshotView> all = cache_.snapshots(excerpts_ ? kExcerptTokens : 0);
  // Children first. What lies before a person's snapshot holds nothing that they did not send.
  std::ranges::stable_sort(all, std::greater(), &cache::SnapshotView::position);
  std::unordered_set<Hash> above_own;
  std::vector<SnapshotNode> nodes;
  for (const cache::SnapshotView& snapshot : all) {
    if (!person.sees(snapshot.owner.person) && !above_own.contains(snapshot.id)) continue;
    above_own.insert(snapshot.parent);
    nodes.push_back({.id = snapshot.id.hex(),
                     .parent = snapshot.parent != Hash() ? snapshot.parent.hex() : "",
                     .position = snapshot.position,
                     .retention = kRetentionNames[static_cast<size_t>(snapshot.retention)],
                     .resident = resident.contains(snapshot.id),
                     .in_ram = snapshot.in_ram,
                     .on_disk = snapshot.on_disk,
                     .bytes = snapshot.bytes,
                     .used = snapshot.used,
                     .excerpt = words_of(snapshot.opening, vocabulary_)});
  }
  std::ranges::stable_sort(nodes, {}, &SnapshotNode::position);
  return nodes;
}

}  // namespace hearth::explain
