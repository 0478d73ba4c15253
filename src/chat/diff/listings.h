// Finds the lists that a program has written into a system text: a git status, a git log or a listing of files. A list
// counts only under a heading that names it and says nothing more, and only for those of its lines that have the shape
// of an entry. Every other line may be a person's rule or a secret. Safe from any thread.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hearth::chat {

// Its views are into the text that was read.
struct Listing {
  std::string_view heading;
  std::vector<std::string_view> entries;
};

struct SplitText {
  std::string prose;  // every line but the entries
  std::vector<Listing> listings;
};

SplitText split_listings(std::string_view text);

}  // namespace hearth::chat
