// Finds words in conversations. Each object is for one thread, and takes no lock.
#pragma once

#include "chat/journal/threads.h"

namespace hearth::chat {

// Where a conversation has a word.
struct Sighting {
  std::string_view place;  // "user", "assistant", "reasoning", "tool", "system" or "tools"
  size_t turn = 0;         // of the exchange that brought it, from one
  std::string excerpt;     // on one line
};

class WordSearch {
 public:
  // Words are parted by white space, and are found in any case and within longer ones.
  explicit WordSearch(std::string_view words);

  bool empty() const { return words_.empty(); }
  // One for each word, or nothing if the conversation lacks any.
  std::optional<std::vector<Sighting>> find_in(const StoredConversation& conversation);

 private:
  using Sightings = std::vector<std::optional<Sighting>>;  // by word

  void look(std::string_view text, std::string_view place, size_t turn, Sightings& found) const;
  void look(const Exchange& exchange, Sightings& found) const;
  const Sightings& look(const Hash& hash, const Preamble& preamble);

  std::vector<std::string> words_;
  std::map<Hash, Sightings> in_preambles_;  // an agent's conversations all have the same long one
};

// A message's words, with those of its reasoning and its calls.
Passage passage_of(const Message& message);

}  // namespace hearth::chat
