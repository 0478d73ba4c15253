#include "cli/doctor/turns.h"

namespace hearth::cli {

Result<TurnResult> run_turn(service::Service& service, scheduler::Request request) {
  const auto stream = service.submit(std::move(request));
  if (!stream && stream.error().kind == scheduler::Refusal::Kind::too_long) {
    return fail("a short conversation does not fit in a context of {} tokens", service.context_tokens());
  }
  if (!stream) return fail("{}", stream.error().message);
  chat::Message reply{chat::Role::assistant};
  while (true) {
    for (const scheduler::Event& event : (*stream)->take(std::chrono::seconds(1))) {
      if (const auto* delta = std::get_if<chat::Delta>(&event)) chat::apply(*delta, reply);
      const auto* finished = std::get_if<scheduler::Finished>(&event);
      if (finished == nullptr) continue;
      if (finished->broken()) return fail("{}", finished->detail);
      return TurnResult{std::move(reply), *finished};
    }
  }
}

}  // namespace hearth::cli
