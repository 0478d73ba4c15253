// How one version of a text differs from another. Safe from any thread.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/state.h"
#include "chat/diff/ids.h"

namespace hearth::chat {

// The headings of TextChange::text().
inline constexpr std::string_view kRemovedLines = "These lines no longer apply:";
inline constexpr std::string_view kAddedLines = "These lines are new:";
inline constexpr std::string_view kUpdatedLines = "These lines now read:";
// These mark where an updated line is cut.
inline constexpr std::string_view kCutBefore = "... ";
inline constexpr std::string_view kCutAfter = " ...";

// Which values count as ids in a line of the older text. Without one, Ids::any do.
using IdsOfLine = std::function<Ids(std::string_view line)>;

std::vector<std::string_view> split_lines(std::string_view text);

struct TextChange {
  std::vector<std::string> updated;  // lines with new ids, as they now read; of a long one, the part that changed
  std::vector<std::string> added;
  std::vector<std::string> removed;
  bool reordered = false;  // lines have moved, which these lists cannot tell

  size_t lines() const { return updated.size() + added.size() + removed.size(); }
  // Of the lines that changed in more than ids.
  size_t other_bytes() const;
  // The lists under their headings, for a note. Each line follows a line break.
  std::string text() const;
};

// Adds to `change`.
void compare(std::string_view before, std::string_view after, TextChange& change, const IdsOfLine& ids_in = {});

// The one run of bytes whose removal turns `before` into `after`. Empty if there is none.
std::string_view removed_part(std::string_view before, std::string_view after);

// Whether the change takes away a value that is labelled as a user, an account, a customer or a tenant.
bool names_another_person(const TextChange& change);

struct Difference {
  size_t before = 0;  // byte offsets in the two texts
  size_t after = 0;
  bool only_ids = false;  // all that differs is as for differ_only_in_ids()
};

// The first place where two texts differ, passing over lines with new ids if there is any other.
Difference first_difference(std::string_view before, std::string_view after, const IdsOfLine& ids_in = {});

// The bytes of `after` that are neither in what the two start or end with, nor in a line of `before`. In order.
std::vector<Range> new_parts(std::string_view before, std::string_view after);

// A few words of valid UTF-8 around byte `at`. They start in its line.
std::string excerpt(std::string_view text, size_t at);

// Excerpts of two texts that differ, at the given bytes if they differ visibly there, and else where they first do.
// Where only white space differs, it is shown as symbols.
std::pair<std::string, std::string> contrast(std::string_view before, size_t before_at, std::string_view after,
                                             size_t after_at);

}  // namespace hearth::chat
