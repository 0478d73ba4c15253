#include "cli/serve.h"

#include <pthread.h>

#include <csignal>
#include <future>

#include "base/log.h"
#include "models/resolve.h"

namespace hearth::cli {
namespace {

// Takes over SIGINT and SIGTERM. Make it before any other thread, so that they all inherit the mask.
class Signals {
 public:
  Signals() {
    std::signal(SIGPIPE, SIG_IGN);
    // A file-size limit should fail a write, like a full disk, and not end the server.
    std::signal(SIGXFSZ, SIG_IGN);
    sigset_t set;
    sigemptyset(&set);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      // As under nohup.
      struct sigaction inherited{};
      sigaction(number, nullptr, &inherited);
      if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&set, number);
    }
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    std::thread([set, state = state_] {
      for (int number = 0; sigwait(&set, &number) == 0;) {
        if (!state->graceful.exchange(false)) std::_Exit(128 + number);
        state->asked.set_value();
      }
    }).detach();
  }

  // From now on the first signal ends this wait. Before it, and after that one, a signal ends the process.
  std::future<void> next() {
    auto asked = state_->asked.get_future();
    state_->graceful = true;
    return asked;
  }

 private:
  struct State {
    std::atomic<bool> graceful = false;
    std::promise<void> asked;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace

Result<> serve(ServeOptions options) {
  Signals signals;
  Result<std::unique_ptr<scheduler::Service>> service;
  // As in qMLX.
  if (options.server.host.empty()) options.server.host = "0.0.0.0";
  // The port comes first, so that a taken one is not found out after a long download.
  const auto server = api::Server::listen(options.server);
  HEARTH_TRY(server);
  const auto model = models::resolve(options.model);
  HEARTH_TRY(model);
  options.service.model_files = model->files;
  service = scheduler::Service::open(options.service);
  HEARTH_TRY(service);

  const auto stop = signals.next();
  (*server)->serve(**service, model->name);
  log::info("serving {} at {}", model->name, (*server)->url());
  stop.wait();
  log::info("saving the cache; a second signal exits at once");
  (*service)->stop();
  return {};
}

}  // namespace hearth::cli
