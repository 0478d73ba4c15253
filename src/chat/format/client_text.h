// Carries a client's text through a template, which prints one string, so that the markers in it stay text and its
// place can be found again. The marks are Unicode's noncharacters U+FDD0 to U+FDD3. Safe from any thread.
#pragma once

#include <optional>

#include "chat/markup.h"

namespace hearth::chat {

// Appends the text with a break inside each marker, and with any marks of its own escaped.
void append_escaped(std::string_view text, const engine::Vocabulary& vocabulary, std::string& out);
// The same for the untrusted parts of `markup`.
void append_escaped(const Markup& markup, const engine::Vocabulary& vocabulary, std::string& out);

// What a template printed, in which only the template's own markers are whole.
Markup unescaped(std::string_view printed);

// Appends escaped text between two anchors. They stand inside its outer white space, which a template may trim.
void append_anchored(std::string_view escaped, size_t message, std::string& out);

// Where each anchored text stands in `exact`, by its message. `anchored` is the same rendering with anchors. A template
// that looks at the ends of a text may print something else for it, and then has no place from there to its last such
// difference.
std::vector<std::optional<Range>> find_anchors(std::string_view exact, std::string_view anchored, size_t messages);

}  // namespace hearth::chat
