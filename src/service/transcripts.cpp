#include "service/transcripts.h"

namespace hearth::service {
namespace {

// A transcript repeats all that came before it. So a long string in it, such as an image, is a part that is stored once
// for its conversation, as if it were a response with one item. Its id stands in its place, between two of these marks,
// which JSON never has.
constexpr char kPartMark = '\x01';
constexpr size_t kShortestPart = 16 * kKiB;

void keep_items(Storage& storage, std::string_view id, std::vector<std::string> items, const Hash& conversation,
                const Person& person) {
  storage.journal().keep_response(id, items, {conversation, person.id()});
  const Hash key = chat::response_key(id, person.id());
  const bool is_part = id.starts_with(kPartMark);
  shared::Tier* tier = storage.shared();
  if (tier == nullptr || (is_part && tier->has_published(key))) return;
  tier->publish(
      {.keys = {key},
       .manifest = {.conversation = conversation, .person = person.name.value_or(""), .items = std::move(items)},
       .source = conversation,
       .once = is_part});
}

std::optional<std::vector<std::string>> find_items(Storage& storage, std::string_view id, const Person& person) {
  auto items = storage.journal().find_response(id, person.id());
  if (items || storage.shared() == nullptr) return items;
  auto published = storage.shared()->find(chat::response_key(id, person.id()), {});
  if (!published || published->items.empty() || storage.journal().is_deleted(published->conversation))
    return std::nullopt;
  storage.journal().keep_response(id, published->items, {published->conversation, person.id()});
  return std::move(published->items);
}

}  // namespace

void keep_transcript(Storage& storage, std::string_view id, std::span<const std::string> items,
                     const Hash& conversation, const Person& person) {
  std::vector<std::string> shortened;
  for (const std::string_view item : items) {
    std::string& text = shortened.emplace_back();
    for (size_t begin = 0; begin < item.size();) {
      const std::string_view piece = item.substr(begin, std::min(item.find('"', begin + 1), item.size()) - begin);
      begin += piece.size();
      if (piece.size() < kShortestPart) {
        text += piece;
        continue;
      }
      const std::string part = kPartMark + Hasher().add(conversation).add(piece).digest().hex();
      keep_items(storage, part, {std::string(piece)}, conversation, person);
      text += part + kPartMark;
    }
  }
  keep_items(storage, id, std::move(shortened), conversation, person);
}

std::optional<std::vector<std::string>> find_transcript(Storage& storage, std::string_view id, const Person& person) {
  auto items = id.starts_with(kPartMark) ? std::nullopt : find_items(storage, id, person);
  if (!items) return std::nullopt;
  for (std::string& item : *items) {
    for (size_t begin = 0; (begin = item.find(kPartMark, begin)) != std::string::npos;) {
      const size_t end = item.find(kPartMark, begin + 1);
      const auto part =
          end == std::string::npos ? std::nullopt : find_items(storage, item.substr(begin, end - begin), person);
      if (!part || part->size() != 1) return std::nullopt;
      item.replace(begin, end + 1 - begin, part->front());
      begin += part->front().size();
    }
  }
  return items;
}

}  // namespace hearth::service
