// The Journal's conversations: to list, search, pin and delete.
#include <ranges>
#include <sstream>

#include "base/text.h"
#include "chat/journal/journal.h"

namespace hearth::chat {
namespace {

// `word` is in lower case.
bool mentions(const Exchange& exchange, std::string_view word) {
  const auto has_word = [&](std::string_view text) { return lower_case(text).find(word) != std::string::npos; };
  const auto asks = [&](const SeenMessage& seen) {
    return seen.role != Role::tool && seen.text && has_word(*seen.text);
  };
  if (has_word(exchange.about.title) || std::ranges::any_of(exchange.input.messages, asks)) return true;
  if (!exchange.reply || !exchange.reply->text) return false;
  const std::string_view answer = exchange.reply->text->answer;
  return has_word(exchange.reply->text->reasoning) || has_word(answer.substr(0, answer.find('\0')));
}

}  // namespace

const Exchange* Journal::first_exchange(const Hash& thread) const {
  for (const auto& [file, index] : files_.find(By::conversation, thread)) {
    if (file->exchange() != nullptr) return file->exchange();
  }
  return nullptr;
}

// The thread must have an exchange.
StoredConversation Journal::describe(const Hash& thread) const {
  const Caller& caller = first_exchange(thread)->caller;
  StoredConversation found{.person = caller.person, .order = UINT64_MAX};
  const auto add_thread = [&](const Hash& id) {
    const Exchange* first = found.threads.contains(id) ? nullptr : first_exchange(id);
    if (first == nullptr || first->caller != caller) return;
    const Exchange* last = first;
    std::string_view title;
    for (const auto& [file, index] : files_.find(By::conversation, id)) {
      found.bytes += file->cost;
      if (file->exchange() == nullptr) continue;
      last = file->exchange();
      if (title.empty()) title = last->about.title;
      found.used = std::max(found.used, file->used);
      found.order = std::min(found.order, file->sequence);
    }
    // An agent's own thread has tools, and the request for its title, which may come first, has none.
    if (found.threads.empty() || (last->about.has_tools && !found.about.has_tools)) {
      found.id = id;
      found.about = last->about;
      found.about.title = title;
    }
    found.threads.insert(id);
    found.pinned = found.pinned || !files_.find(By::pin, id).empty();
  };
  for (const auto& [file, index] : files_.find(By::caller, caller_key(caller)))
    add_thread(conversation_of(*file->entry));
  add_thread(thread);
  return found;
}

std::vector<StoredConversation> Journal::conversations_starting(std::string_view digits) const {
  const std::lock_guard lock(mutex_);
  std::vector<StoredConversation> found;
  std::unordered_set<Hash> described;
  for (const Hash& thread : files_.keys(By::conversation)) {
    if (described.contains(thread) || !thread.hex().starts_with(digits) || first_exchange(thread) == nullptr) continue;
    found.push_back(describe(thread));
    described.insert(found.back().threads.begin(), found.back().threads.end());
  }
  return found;
}

std::vector<StoredConversation> Journal::conversations(std::string_view search) const {
  std::vector<StoredConversation> found = conversations_starting("");
  std::istringstream words(lower_case(search));
  for (std::string word; words >> word;) {
    const auto has_word = [&](const Hash& thread) {
      return std::ranges::any_of(exchanges(By::conversation, thread),
                                 [&](const ExchangePtr& exchange) { return mentions(*exchange, word); });
    };
    std::erase_if(found, [&](const StoredConversation& at) { return std::ranges::none_of(at.threads, has_word); });
  }
  return found;
}

bool Journal::has_thread(const Hash& thread) const {
  const std::lock_guard lock(mutex_);
  return first_exchange(thread) != nullptr;
}

std::unordered_set<Hash> Journal::pinned_threads() const {
  const std::lock_guard lock(mutex_);
  const std::vector<Hash> threads = files_.keys(By::pin);
  return {threads.begin(), threads.end()};
}

void Journal::set_pinned(const Hash& thread, bool pinned) {
  Pin pin{thread};
  if (const Exchanges own = exchanges(By::conversation, thread); !own.empty()) {
    const Hash& seen = own[0]->briefing.preamble;
    if (const auto text = preamble(seen)) pin.preambles.push_back({seen, *text});
  }
  const std::lock_guard lock(mutex_);
  while (!files_.find(By::pin, thread).empty()) files_.erase(files_.find(By::pin, thread).back().file);
  if (pinned) files_.add(std::move(pin));
}

void Journal::remove(const Hash& thread) {
  const std::lock_guard lock(mutex_);
  while (!files_.find(By::conversation, thread).empty())
    files_.erase(files_.find(By::conversation, thread).back().file);
}

}  // namespace hearth::chat
