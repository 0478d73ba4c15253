#include "api/json/conversations.h"

#include <nlohmann/json.hpp>

namespace hearth::api {

Json conversations_json(std::span<const service::ConversationRow> rows, bool titles) {
  Json list = Json::array();
  for (const service::ConversationRow& row : rows) {
    list.push_back({{"id", row.id.hex()},
                    {"title", titles ? row.about.title : ""},
                    {"client", row.about.client},
                    {"model", row.about.model},
                    {"tokens", row.about.tokens},
                    {"cached_tokens", row.cached_tokens},
                    {"snapshots", row.snapshots},
                    {"bytes", row.bytes},
                    {"used", row.used},
                    {"pinned", row.pinned}});
    for (const chat::Sighting& match : titles ? std::span(row.matches) : std::span<const chat::Sighting>()) {
      list.back()["matches"].push_back({{"place", match.place}, {"turn", match.turn}, {"excerpt", match.excerpt}});
    }
  }
  return {{"conversations", std::move(list)}};
}

}  // namespace hearth::api
