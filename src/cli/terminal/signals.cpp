#include "cli/terminal/signals.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <optional>
#include <thread>

#include "base/clock.h"

namespace hearth::cli {
namespace {

// A signal to a process group also reaches a parent such as make, which passes it on. That is no second signal.
constexpr double kEchoSeconds = 0.5;

}  // namespace

void let_writes_fail() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

struct Signals::State {
  std::atomic<bool> graceful = false;
  std::atomic<bool> drain = false;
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
  sigaddset(&set, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  std::thread([set, state = state_, last_act = std::move(last_act)] {
    int number = 0;
    std::optional<Stopwatch> since_first;
    while (sigwait(&set, &number) == 0) {
      if (number == SIGUSR1) {
        state->drain = true;
      } else if (state->graceful.exchange(false)) {
        since_first.emplace();
        state->asked.set_value();
      } else if (!since_first || since_first->seconds() > kEchoSeconds) {
        break;
      }
    }
    if (last_act) last_act();
    std::_Exit(128 + number);
  }).detach();
}

bool Signals::asked_to_drain() const { return state_->drain; }

std::future<void> Signals::next() {
  auto asked = state_->asked.get_future();
  state_->graceful = true;
  return asked;
}

}  // namespace hearth::cli
