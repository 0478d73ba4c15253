// Tells the values that a program writes into a line of text from its other words. Safe from any thread.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hearth::chat {

// Which values count as ids. Each includes those before it.
enum class Ids {
  dates,     // dates and times, unless their sentence gives them as a secret
  labelled,  // what a label shows to be an id and no secret, as in "message_id: 17", and the state of a git branch
  any,       // all that looks like an id, which an API key may do as well
};

using Words = std::vector<std::string_view>;

// Words and the gaps between them, in turn. "2026-12-25T05:32:49Z" and "message_id" are one word each.
Words split_words(std::string_view line);

// An id that is labelled as a person's is none.
bool is_id(const Words& words, size_t index, Ids which);

bool differ_only_in_ids(std::string_view before, std::string_view after, Ids which = Ids::any);

// Whether `part` stands somewhere in `line`, perhaps with other ids.
bool occurs_but_for_ids(const Words& part, const Words& line, Ids which);

// Equal for any two lines that differ only in ids, and for few others. It is much faster than a comparison.
std::string without_ids(std::string_view line);

// Whether a word names a user, an account, a customer or a tenant, or follows such a label, as in "user_id: 7",
// "Customer ID is 7", "user_7f3a…" and {"account": {"id": 7}}.
bool names_person(const Words& words, size_t index);

// Whether a line has a date or a local path, or heads a file of instructions such as AGENTS.md. From such a line on, an
// agent's opening is likely to differ on another day or in another project.
bool is_local_line(std::string_view line);

// Whether a text has a word such as "key", "token" or "password", also as a part of "apiKey" or "secret_id".
bool mentions_secret(std::string_view text);

}  // namespace hearth::chat
