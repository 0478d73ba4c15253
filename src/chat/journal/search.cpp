#include "chat/journal/search.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/text.h"
#include "base/unicode.h"
#include "chat/exact_json.h"
#include "chat/json_text.h"

namespace hearth::chat {
namespace {

constexpr size_t kBytesBefore = 40;
constexpr size_t kBytesAfter = 80;
constexpr std::array<std::string_view, 4> kPlaceOfRole = {"system", "user", "assistant", "tool"};

std::string excerpt_around(std::string_view text, size_t offset) {
  size_t begin = offset - std::min(offset, kBytesBefore);
  while (begin < offset && (static_cast<unsigned char>(text[begin]) & 0xC0) == 0x80) ++begin;
  std::string bytes(text.substr(begin, offset - begin + kBytesAfter));
  const bool goes_on = begin + bytes.size() < text.size();
  std::istringstream words(take_utf8(bytes));
  std::string line;
  for (std::string word; words >> word;) line += line.empty() ? word : ' ' + word;
  return (begin > 0 ? "…" : "") + line + (goes_on ? "…" : "");
}

}  // namespace

WordSearch::WordSearch(std::string_view words) {
  std::istringstream folded(fold_case(words));
  for (std::string word; folded >> word;) words_.push_back(word);
}

void WordSearch::look(std::string_view text, std::string_view place, size_t turn, Sightings& found) const {
  if (text.empty() || std::ranges::all_of(found, &std::optional<Sighting>::has_value)) return;
  const std::string folded = fold_case(text);
  for (size_t i = 0; i < words_.size(); ++i) {
    const size_t at = found[i] ? std::string::npos : folded.find(words_[i]);
    if (at != std::string::npos) found[i] = Sighting{place, turn, excerpt_around(text, unfolded_offset(text, at))};
  }
}

void WordSearch::look(const Exchange& exchange, Sightings& found) const {
  const size_t turn = exchange.replies_before + 1;
  const auto look_at = [&](Role role, std::string_view text) {
    look(text, kPlaceOfRole[static_cast<size_t>(role) % kPlaceOfRole.size()], turn, found);
  };
  for (const SeenMessage& seen : exchange.input.messages) {
    if (seen.text) look_at(seen.role, *seen.text);
  }
  for (const Passage& passage : exchange.passages) look_at(passage.role, passage.text);
  if (exchange.reply && exchange.reply->text) {
    look_at(Role::assistant, exchange.reply->text->content());
    look(exchange.reply->text->reasoning, "reasoning", turn, found);
  }
  look_at(Role::user, exchange.about.title);
  look_at(Role::system, exchange.briefing.note);
  look_at(Role::system, exchange.briefing.message_note);
}

const WordSearch::Sightings& WordSearch::look(const Hash& hash, const Preamble& preamble) {
  const auto [known, is_new] = in_preambles_.try_emplace(hash, words_.size());
  if (!is_new) return known->second;
  for (const std::string& text : preamble.system) look(text, "system", 1, known->second);
  for (const std::string& text : preamble.tools) look(text, "tools", 1, known->second);
  return known->second;
}

std::optional<std::vector<Sighting>> WordSearch::find_in(const StoredConversation& conversation) {
  Sightings found(words_.size());
  for (const Thread& thread : conversation.threads) {
    for (const ExchangePtr& exchange : thread.exchanges) look(*exchange, found);
  }
  for (const Thread& thread : conversation.threads) {
    for (const auto& [hash, preamble] : thread.preambles) {
      const Sightings& there = look(hash, *preamble);
      for (size_t i = 0; i < found.size(); ++i) found[i] = found[i] ? found[i] : there[i];
    }
  }
  std::vector<Sighting> all;
  for (std::optional<Sighting>& sighting : found) {
    if (!sighting) return std::nullopt;
    all.push_back(std::move(*sighting));
  }
  return all;
}

Passage passage_of(const Message& message) {
  Passage passage{message.role, message.content};
  if (message.reasoning) passage.text += '\n' + *message.reasoning;
  for (const ToolCall& call : message.calls) {
    // A client may have escaped every letter outside ASCII.
    const Json arguments = call.arguments.find("\\u") != std::string::npos ? parse_json(call.arguments) : Json();
    passage.text += '\n' + call.name + ' ' + (arguments.is_object() ? compact_json(arguments) : call.arguments);
  }
  return passage;
}

}  // namespace hearth::chat
