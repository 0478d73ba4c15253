#include "chat/journal/threads.h"

#include <algorithm>

#include "chat/journal/entry.h"

namespace hearth::chat {
namespace {

About about_of(const Thread& thread) {
  About about = thread.exchanges.back()->about;
  const auto titled = std::ranges::find_if(thread.exchanges, [](const auto& at) { return !at->about.title.empty(); });
  about.title = titled != thread.exchanges.end() ? (*titled)->about.title : "";
  return about;
}

// What the threads of one conversation have in common.
Hash group_key(const Thread& thread) {
  const Caller& caller = thread.caller();
  if (caller.conversation == Hash()) return thread.id;
  return Hasher().add(caller.user).add(caller.api_key).add(caller.conversation).add(caller.person.stored()).digest();
}

}  // namespace

std::optional<Thread> Thread::unpack(const Hash& id, std::span<const Bytes> packed) {
  Thread thread{.id = id};
  for (const Bytes& bytes : packed) {
    std::optional<Entry> entry = decode_entry(bytes);
    if (!entry || conversation_of(*entry) != id) continue;
    for (const auto& [hash, preamble] : preambles_of(*entry))
      thread.preambles[hash] = std::make_shared<Preamble>(preamble);
    if (auto* exchange = std::get_if<Exchange>(&*entry))
      thread.exchanges.push_back(std::make_shared<Exchange>(std::move(*exchange)));
  }
  return thread.exchanges.empty() ? std::nullopt : std::optional(std::move(thread));
}

std::vector<Bytes> Thread::pack() const {
  SharedText shared{id};
  for (const auto& [hash, preamble] : preambles) shared.preambles.push_back({hash, *preamble});
  std::vector<Bytes> packed = {encode_entry(std::move(shared))};
  for (const ExchangePtr& exchange : exchanges) {
    Exchange text = *exchange;
    text.turns.clear();
    text.preambles.clear();
    if (text.reply) text.reply = Written{.meaning = text.reply->meaning, .text = text.reply->text};
    packed.push_back(encode_entry(std::move(text)));
  }
  return packed;
}

void Thread::merge(Thread other) {
  std::unordered_set<Hash> known;
  for (const ExchangePtr& exchange : exchanges) known.insert(exchange->id);
  std::erase_if(other.exchanges, [&](const ExchangePtr& exchange) { return known.contains(exchange->id); });
  exchanges.insert(other.used >= used ? exchanges.end() : exchanges.begin(), other.exchanges.begin(),
                   other.exchanges.end());
  preambles.merge(other.preambles);
  if (!other.exchanges.empty()) used = std::max(used, other.used);
}

std::unordered_set<Hash> StoredConversation::thread_ids() const {
  std::unordered_set<Hash> ids = {id};
  for (const Thread& thread : threads) ids.insert(thread.id);
  return ids;
}

std::vector<StoredConversation> group_threads(std::vector<Thread> threads) {
  std::unordered_map<Hash, Thread*> by_id;
  std::vector<Thread*> oldest_first;
  for (Thread& thread : threads) {
    if (const auto [known, is_new] = by_id.try_emplace(thread.id, &thread); is_new) {
      oldest_first.push_back(&thread);
    } else {
      known->second->merge(std::move(thread));
    }
  }
  std::ranges::sort(oldest_first, {}, [](const Thread* thread) { return std::pair(thread->order, thread->id); });

  std::vector<StoredConversation> conversations;
  std::unordered_map<Hash, size_t> places;
  for (Thread* thread : oldest_first) {
    const auto [place, is_new] = places.try_emplace(group_key(*thread), conversations.size());
    if (is_new) conversations.push_back({.person = thread->caller().person, .order = thread->order});
    StoredConversation& conversation = conversations[place->second];
    // An agent's own thread has tools, and the request for its title, which may come first, has none.
    if (About about = about_of(*thread); is_new || (about.has_tools && !conversation.about.has_tools)) {
      conversation.id = thread->id;
      conversation.about = std::move(about);
    }
    conversation.journal_bytes += thread->bytes;
    conversation.used = std::max(conversation.used, thread->used);
    conversation.threads.push_back(std::move(*thread));
  }
  return conversations;
}

}  // namespace hearth::chat
