#include "cli/terminal/signals.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>

namespace hearth::cli {

void let_writes_fail() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

struct Signals::State {
  std::atomic<bool> graceful = false;
  std::promise<void> asked;
};

Signals::Signals(std::function<void()> last_act) : state_(std::make_shared<State>()) {
  let_writes_fail();
  sigset_t set;
  sigemptyset(&set);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup.
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&set, number);
  }
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  std::thread([set, state = state_, last_act = std::move(last_act)] {
    int number = 0;
    while (sigwait(&set, &number) == 0 && state->graceful.exchange(false)) state->asked.set_value();
    if (last_act) last_act();
    std::_Exit(128 + number);
  }).detach();
}

std::future<void> Signals::next() {
  auto asked = state_->asked.get_future();
  state_->graceful = true;
  return asked;
}

}  // namespace hearth::cli
