#include "api/conversation_routes.h"

#include <nlohmann/json.hpp>

#include "api/json/conversations.h"

namespace hearth::api {
namespace {

tl::unexpected<HttpError> declined(int status, std::string message) {
  return tl::unexpected(HttpError{status, std::move(message)});
}

HttpError error_for(const service::Declined& refusal) {
  using enum service::Declined::Kind;
  return {refusal.kind == conflict ? 409 : refusal.kind == unavailable ? 503 : 500, refusal.message};
}

}  // namespace

Result<Json, HttpError> list_conversations(service::Fleet& fleet, const Person& person, const HttpRequest& request) {
  const auto query = request.query.find("search");
  const std::string search = query == request.query.end() ? "" : query->second;
  if (!search.empty() && !fleet.shows_excerpts()) return declined(400, "under --no-excerpts there is no search");
  std::string warning;
  const auto rows = fleet.conversations(person.id(), request.connected, warning).list(search);
  Json answer = conversations_json(rows, fleet.shows_excerpts());
  if (!warning.empty()) answer["warning"] = warning;
  return answer;
}

Result<Json, HttpError> change_conversation(service::Fleet& fleet, const Person& person, const HttpRequest& request,
                                            std::string_view id, ConversationChange change) {
  std::string warning;
  const service::Conversations conversations = fleet.conversations(person.id(), request.connected, warning);
  const auto row = conversations.find(id);
  if (!row)
    return warning.empty() ? declined(404, row.error().message)
                           : declined(503, row.error().message + ", but " + warning);
  const store::Store& store = fleet.storage().store();
  if (store.options().capacity > 0 && !store.owned()) {
    return declined(409, "the cache's folder is read-only, or another Hearth process is using it");
  }
  Json answer = {{"id", row->id.hex()}};
  if (change != ConversationChange::remove) {
    HEARTH_TRY(fleet.pin(conversations, *row, change == ConversationChange::pin).map_error(error_for));
    answer["pinned"] = change == ConversationChange::pin;
    return answer;
  }
  HEARTH_TRY(fleet.remove(*row, warning).map_error(error_for));
  answer["deleted"] = true;
  answer["warning"] = warning;
  return answer;
}

}  // namespace hearth::api
