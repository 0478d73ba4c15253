#include "cli/serve.h"

#include "base/log.h"
#include "cli/fit/fit.h"
#include "cli/terminal/signals.h"

namespace hearth::cli {

Result<> serve(ServeOptions options) {
  Signals signals;
  Result<std::unique_ptr<service::Service>> service;
  // As in qMLX.
  if (options.server.host.empty()) options.server.host = "0.0.0.0";
  // The port comes first, so that a taken one is not found out after a long download.
  const auto server = api::Server::listen(options.server);
  HEARTH_TRY(server);
  const auto model = get_model(options.model, options.service);
  HEARTH_TRY(model);
  options.service.model_files = model->files;
  options.service.found_projector = model->projector;
  service = service::Service::open(options.service);
  HEARTH_TRY(service);

  const auto stop = signals.next();
  (*server)->serve(**service, model->name);
  log::info("serving {} at {}", model->name, (*server)->url());
  while (stop.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready && !(*server)->is_drained()) {
    if (signals.asked_to_drain()) (*server)->drain();
  }
  log::info("saving the cache; a second signal exits at once");
  (*service)->stop();
  return {};
}

}  // namespace hearth::cli
