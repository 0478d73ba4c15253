// The server's Fleet, which comes some time after its port has opened. Safe from any thread.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "service/fleet.h"

namespace hearth::api {

class FleetGate {
 public:
  // Once.
  void open(service::Fleet& fleet) { fleet_ = &fleet; }
  // Ends the waits for a fleet which will not come.
  void close() { closed_ = true; }

  // Null until it is there.
  service::Fleet* get() const { return fleet_; }
  // Null if it did not come while it was `wanted`.
  service::Fleet* wait(const std::function<bool()>& wanted) const {
    while (get() == nullptr && !closed_ && wanted()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return get();
  }

 private:
  std::atomic<service::Fleet*> fleet_ = nullptr;
  std::atomic<bool> closed_ = false;
};

}  // namespace hearth::api
