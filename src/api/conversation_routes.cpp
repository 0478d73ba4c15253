#include "api/conversation_routes.h"

#include <nlohmann/json.hpp>

#include "api/json/conversations.h"

namespace hearth::api {
namespace {

service::Conversations conversations_of(service::Fleet& fleet, const Person& person) {
  return {fleet.storage().cache(), fleet.storage().journal(), person.id()};
}

tl::unexpected<HttpError> declined(int status, std::string message) {
  return tl::unexpected(HttpError{status, std::move(message)});
}

}  // namespace

Result<Json, HttpError> list_conversations(service::Fleet& fleet, const Person& person, const HttpRequest& request) {
  const auto query = request.query.find("search");
  const std::string search = query == request.query.end() ? "" : query->second;
  if (!search.empty() && !fleet.shows_excerpts()) return declined(400, "under --no-excerpts there is no search");
  return conversations_json(conversations_of(fleet, person).list(search), fleet.shows_excerpts());
}

Result<Json, HttpError> change_conversation(service::Fleet& fleet, const Person& person, std::string_view id,
                                            ConversationChange change) {
  service::Conversations conversations = conversations_of(fleet, person);
  const auto row = conversations.find(id);
  if (!row) return declined(404, row.error().message);
  const store::Store& store = fleet.storage().store();
  if (store.options().capacity > 0 && !store.owned()) {
    return declined(409, "the cache's folder is read-only, or another Hearth process is using it");
  }
  Json answer = {{"id", row->id.hex()}};
  if (change != ConversationChange::remove) {
    conversations.pin(*row, change == ConversationChange::pin);
    answer["pinned"] = change == ConversationChange::pin;
    return answer;
  }
  if (!fleet.remove(*row)) return declined(409, "the conversation has a request that is running; stop that first");
  answer["deleted"] = true;
  answer["warning"] = fleet.storage().shared() != nullptr
                          ? "the shared cache and other replicas still have their copies"
                          : service::deletion_warning(*row);
  return answer;
}

}  // namespace hearth::api
