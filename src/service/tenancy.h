// Which model gives way when another needs its memory. It works on plain data, so it is tested without a model. Safe
// from any thread.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace hearth::service {

// A model that is loaded.
struct Tenant {
  uint64_t bytes = 0;
  size_t requests = 0;
  double idle_seconds = 0;
  double loaded_seconds = 0;  // since it was
  double load_seconds = 0;    // that it took
};

struct Space {
  uint64_t bytes = UINT64_MAX;
  size_t models = SIZE_MAX;
};

// A model always has room by itself.
bool has_room(std::span<const Tenant> tenants, uint64_t bytes, const Space& space);

// The one to take no more requests, and to be unloaded once it has none. Nothing while each is within its turn.
//
// The one that has been idle longest goes. One that is in use first gets a turn several times as long as its load took,
// so two clients on two models spend most of the time on replies.
std::optional<size_t> next_to_leave(std::span<const Tenant> tenants);

}  // namespace hearth::service
