#include "chat/prompt/transcripts.h"

namespace hearth::chat {
namespace {

Hash salted(const Hash& key, const Hash& salt) { return salt == Hash() ? key : Hasher().add(key).add(salt).digest(); }

}  // namespace

Hash transcript_key(std::string_view id, const Hash& person) { return salted(Hasher().add(id).digest(), person); }

// A conversation has its own copy of each item, so that deleting another leaves its transcripts whole.
void keep_transcript(Journal& journal, std::string_view id, std::span<const std::string> items, const Owner& owner) {
  std::vector<Record> records;
  Hash last;
  Hash continues;
  for (const std::string& item : items) {
    const Hash key = salted(Hasher().add(last).add(item).digest(), owner.conversation);
    if (journal.find(Record::Kind::item, key).empty()) {
      records.push_back({.kind = Record::Kind::item, .key = key, .link = last, .text = item});
    } else {
      continues = key;
    }
    last = key;
  }
  records.push_back({.kind = Record::Kind::transcript, .key = transcript_key(id, owner.person), .link = last});
  if (owner.conversation != Hash()) records.push_back({Record::Kind::conversation, owner.conversation});
  journal.add(std::move(records), continues);
}

std::optional<std::vector<std::string>> find_transcript(Journal& journal, std::string_view id, const Hash& person) {
  std::vector<std::string> items;
  auto found = journal.find(Record::Kind::transcript, transcript_key(id, person));
  while (!found.empty() && found[0]->link != Hash()) {
    found = journal.find(Record::Kind::item, Hash(found[0]->link));
    if (!found.empty()) items.push_back(found[0]->text);
  }
  if (found.empty()) return std::nullopt;
  std::ranges::reverse(items);
  return items;
}

}  // namespace hearth::chat
