// Histories that clients refer to by a response's id. They last as long as the journal or the shared tier keeps them.
// Safe from any thread.
#pragma once

#include "service/storage.h"

namespace hearth::service {

// Each item is JSON.
void keep_transcript(Storage& storage, std::string_view id, std::span<const std::string> items,
                     const Hash& conversation, const Person& person);
std::optional<std::vector<std::string>> find_transcript(Storage& storage, std::string_view id, const Person& person);

}  // namespace hearth::service
