// Histories that a client refers to by an id and does not send again. They live in the journal, item by item, so that
// two with the same start share it. Safe from any thread.
#pragma once

#include <optional>

#include "chat/prompt/journal.h"

namespace hearth::chat {

void keep_transcript(Journal& journal, std::string_view id, std::span<const std::string> items,
                     const Owner& owner = {});

// Nothing when the id is unknown, or a part has expired.
std::optional<std::vector<std::string>> find_transcript(Journal& journal, std::string_view id, const Hash& person = {});
// Only the person who was given a response can find it.
Hash transcript_key(std::string_view id, const Hash& person);

}  // namespace hearth::chat
