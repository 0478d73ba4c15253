// Names each tool and each system text that a client has changed since its last request. Safe from any thread.
#pragma once

#include "chat/diff/preamble.h"
#include "explain/explanation.h"

namespace hearth::explain {

// Where the request has this message or tool.
template <class Part>
std::string place_of(const std::vector<Part>& parts, size_t index, std::string_view list) {
  return parts[index].place.empty() ? std::string(list) + '[' + std::to_string(index) + ']' : parts[index].place;
}

// In the prompt's order. With `ids_are_free`, a change of ids alone is left out if there is any other.
std::vector<Reason> preamble_changes(const chat::Preamble& before, const chat::Conversation& now, bool ids_are_free);

}  // namespace hearth::explain
