#include "cli/serve.h"

#include "base/log.h"
#include "cli/chat/saved_chat.h"
#include "cli/fit/fit.h"
#include "cli/terminal/signals.h"
#include "models/gguf/header.h"

namespace hearth::cli {
namespace {

// Downloads those that are not on disk.
Result<std::vector<service::ModelSpec>> find_models(std::vector<ModelSettings> all) {
  std::vector<service::ModelSpec> specs;
  for (auto& [name, served_name, options, defaults] : all) {
    const auto model = get_model(name, options);
    HEARTH_TRY(model);
    options.model_files = model->files;
    options.found_projector = model->projector;
    // A file that is served twice must not answer to its own name under the other one.
    const bool is_alias = !served_name.empty() && std::ranges::count(all, name, &ModelSettings::model) > 1;
    specs.push_back({served_name.empty() ? model->name : served_name, is_alias ? "" : name.value_or(""),
                     std::move(options), models::read_model_kind(model->files[0]), defaults});
  }
  return specs;
}

}  // namespace

Result<> serve(ServeOptions options) {
  Signals signals;
  Result<std::unique_ptr<service::Fleet>> fleet;
  // As in qMLX.
  if (options.server.host.empty()) options.server.host = "0.0.0.0";
  std::set<PersonId> people;
  for (const api::Member& member : options.server.members) people.insert(member.person.id());
  for (ModelSettings& model : options.models) model.service.people = people.size();
  if (!options.trace_folder.empty()) {
    const auto trace = service::TraceFolder::open(options.trace_folder, options.trace_bytes,
                                                  options.models[0].service.store.cache_dir);
    HEARTH_TRY(trace);
    options.server.trace = *trace;
  }
  options.fleet.on_deletion = [folder = options.chat_folder](const auto& threads, const auto& exchanges) {
    if (const auto removed = remove_chats(folder, threads, exchanges); !removed)
      log::warn("{}", removed.error().message);
  };
  // The port comes first, so that a taken one is not found out after a long download.
  const auto server = api::Server::listen(options.server);
  HEARTH_TRY(server);
  fleet = find_models(std::move(options.models)).and_then([&](auto&& specs) {
    return service::Fleet::open(specs, options.fleet);
  });
  HEARTH_TRY(fleet);

  const auto stop = signals.next();
  (*server)->serve(**fleet);
  std::string names;
  for (const service::ModelState& model : (*fleet)->models()) names += (names.empty() ? "" : ", ") + model.name;
  log::info("serving {} at {}", names, (*server)->url());
  while (stop.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready && !(*server)->is_drained()) {
    if (signals.asked_to_drain()) (*server)->drain();
    (*fleet)->tend();
  }
  log::info("saving the cache; a second signal exits at once");
  (*fleet)->stop();
  return {};
}

}  // namespace hearth::cli
