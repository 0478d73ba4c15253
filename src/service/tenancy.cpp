#include "service/tenancy.h"

#include <algorithm>

namespace hearth::service {
namespace {

constexpr double kLoadsInATurn = 5;
constexpr double kShortestTurn = 3;
// A client that is quiet for less than this, or than a load takes, is between two requests.
constexpr double kShortestPause = 0.5;

}  // namespace

bool has_room(std::span<const Tenant> tenants, uint64_t bytes, const Space& space) {
  for (const Tenant& tenant : tenants) bytes += tenant.bytes;
  return tenants.empty() || (tenants.size() < space.models && bytes <= space.bytes);
}

std::optional<size_t> next_to_leave(std::span<const Tenant> tenants) {
  const auto disuse = [](const Tenant& tenant) {
    return std::pair(tenant.requests == 0 ? tenant.idle_seconds : 0, tenant.loaded_seconds);
  };
  double longest_idle = 0;
  for (const Tenant& tenant : tenants) longest_idle = std::max(longest_idle, disuse(tenant).first);
  std::optional<size_t> chosen;
  for (size_t i = 0; i < tenants.size(); ++i) {
    const Tenant& tenant = tenants[i];
    if (tenant.requests == 0 && tenant.idle_seconds < longest_idle) continue;
    const bool is_left = disuse(tenant).first >= std::max(kShortestPause, tenant.load_seconds);
    const bool had_its_turn = tenant.loaded_seconds >= std::max(kShortestTurn, kLoadsInATurn * tenant.load_seconds);
    if ((is_left || had_its_turn) && (!chosen || disuse(tenant) > disuse(tenants[*chosen]))) chosen = i;
  }
  return chosen;
}

}  // namespace hearth::service
