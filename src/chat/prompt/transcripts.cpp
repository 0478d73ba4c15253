#include "chat/prompt/transcripts.h"

namespace hearth::chat {
namespace {

Hash key_of(std::string_view id) { return Hasher().add(id).digest(); }

}  // namespace

void keep_transcript(Journal& journal, std::string_view id, std::span<const std::string> items) {
  std::vector<Record> records;
  Hash last;
  Hash continues;
  for (const std::string& item : items) {
    const Hash key = Hasher().add(last).add(item).digest();
    if (journal.find(Record::Kind::item, key).empty()) {
      records.push_back({.kind = Record::Kind::item, .key = key, .link = last, .text = item});
    } else {
      continues = key;
    }
    last = key;
  }
  records.push_back({.kind = Record::Kind::transcript, .key = key_of(id), .link = last});
  journal.add(std::move(records), continues);
}

std::optional<std::vector<std::string>> find_transcript(Journal& journal, std::string_view id) {
  std::vector<std::string> items;
  auto found = journal.find(Record::Kind::transcript, key_of(id));
  while (!found.empty() && found[0]->link != Hash()) {
    found = journal.find(Record::Kind::item, Hash(found[0]->link));
    if (!found.empty()) items.push_back(found[0]->text);
  }
  if (found.empty()) return std::nullopt;
  std::ranges::reverse(items);
  return items;
}

}  // namespace hearth::chat
