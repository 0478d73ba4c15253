// The Journal's stored responses.
#include "chat/journal/history.h"
#include "chat/journal/journal.h"

namespace hearth::chat {
namespace {

Hash salted(const Hash& key, const Hash& salt) { return salt == Hash() ? key : extend_key(key, salt); }

const StoredResponse& response_in(const JournalFiles::Place& place) {
  return std::get<StoredResponse>(*place.file->entry);
}

}  // namespace

Hash response_key(std::string_view id, const PersonId& person) {
  return salted(Hasher().add(id).digest(), person.stored());
}

// A conversation has its own copy of each item, so that deleting another leaves its responses whole.
void Journal::keep_response(std::string_view id, std::span<const std::string> items, const Owner& owner) {
  StoredResponse response{owner.conversation, response_key(id, owner.person)};
  const UnixTime now = store_.now();
  const std::lock_guard lock(mutex_);
  for (const std::string& item : items) {
    const Hash key = salted(Hasher().add(response.last).add(item).digest(), owner.conversation);
    if (const std::span known = files_.find(By::item, key); known.empty()) {
      response.items.push_back({key, response.last, item});
    } else {
      files_.use(known.back().file, now);
    }
    response.last = key;
  }
  const std::span same = files_.find(By::response, response.key);
  if (!same.empty() && response.items.empty() && response_in(same.back()).last == response.last) {
    files_.link(*same.back().file);
  } else {
    files_.add(std::move(response));
  }
}

std::optional<std::vector<std::string>> Journal::find_response(std::string_view id, const PersonId& person) {
  const UnixTime now = store_.now();
  const std::lock_guard lock(mutex_);
  std::span found = files_.find(By::response, response_key(id, person));
  if (found.empty()) return std::nullopt;
  files_.use(found.back().file, now);
  std::vector<std::string> items;
  for (Hash key = response_in(found.back()).last; key != Hash();) {
    found = files_.find(By::item, key);
    if (found.empty()) return std::nullopt;
    files_.use(found.back().file, now);
    const StoredResponse::Item& item = response_in(found.back()).items[found.back().index];
    items.push_back(item.text);
    key = item.before;
  }
  std::ranges::reverse(items);
  return items;
}

}  // namespace hearth::chat
