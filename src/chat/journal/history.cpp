#include "chat/journal/history.h"

#include <algorithm>
#include <ranges>

#include "chat/diff/replies.h"

namespace hearth::chat {

History History::of(std::span<const Message> messages, const History* same_replies) {
  History history{.keys = std::vector<Hash>(messages.size() + 1), .reasoning = std::vector<Hash>(messages.size() + 1)};
  while (history.first < messages.size() && messages[history.first].role == Role::system) ++history.first;
  std::vector<Reply>& replies = history.replies;
  Hasher meanings;
  Hasher reasoning;
  history.keys[history.first] = meanings.digest();
  for (size_t i = history.first; i < messages.size(); ++i) {
    meanings.add(static_cast<uint64_t>(messages[i].role));
    if (messages[i].role == Role::assistant) {
      Reply reply = same_replies != nullptr ? same_replies->replies[replies.size()]
                                            : Reply{i, meaning_of(messages[i]), reasoning_of(messages[i])};
      reply.message = i;
      reply.chain = extend_key(replies.empty() ? Hash() : replies.back().chain, reply.meaning);
      meanings.add(reply.meaning);
      reasoning.add(reply.reasoning);
      replies.push_back(reply);
    } else {
      meanings.add(messages[i].content);
    }
    history.keys[i + 1] = meanings.digest();
    history.reasoning[i + 1] = reasoning.digest();
  }
  return history;
}

size_t History::replies_in(size_t count) const {
  return std::ranges::lower_bound(replies, count, {}, &Reply::message) - replies.begin();
}

Hash History::thread_key(size_t count) const {
  const size_t answered = replies_in(count);
  return answered == 0 ? keys[count] : replies[answered - 1].chain;
}

Hash extend_key(const Hash& key, const Hash& part) {
  const Hash parts[] = {key, part};
  return hash_bytes(std::as_bytes(std::span(parts)));
}

ManifestKeys ManifestKeys::of(const History& history) {
  // Each key costs a round trip to look up. A replica that was killed has published all but its last turn or two.
  constexpr size_t kTurns = 3;
  ManifestKeys keys{history.keys.back(), history.replies.empty() ? Hash() : history.replies.back().chain};
  for (const History::Reply& reply : history.replies | std::views::reverse | std::views::take(kTurns)) {
    keys.past.push_back({reply.chain, reply.message});
    keys.past.push_back({history.keys[reply.message], reply.message});
  }
  return keys;
}

}  // namespace hearth::chat
