// The signals that stop a command. For the main thread.
#pragma once

#include <functional>
#include <future>
#include <memory>

namespace hearth::cli {

// Makes a closed pipe or a file-size limit fail a write, like a full disk, and not end the process.
void let_writes_fail();

// Takes over SIGINT, SIGTERM, SIGHUP and SIGUSR1. Make it before any other thread, so that they all inherit the mask.
class Signals {
 public:
  // `last_act` runs, on a thread of its own, before a signal ends the process.
  explicit Signals(std::function<void()> last_act = {});

  // From now on the first signal ends this wait. Before it, and from half a second after that one, a signal ends the
  // process.
  std::future<void> next();
  // Whether SIGUSR1 has come.
  bool asked_to_drain() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace hearth::cli
