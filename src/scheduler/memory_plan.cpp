#include "scheduler/memory_plan.h"

#include <algorithm>

#include "base/units.h"
#include "cache/cache.h"
#include "chat/prompt/journal.h"
#include "engine/context.h"

namespace hearth::scheduler {
namespace {

// Activations and logits of one batch.
constexpr double kWorkspace = kGiB;
// The attention mask of one batch, for each token of context.
constexpr double kMaskBytes = engine::kBatchTokens * 4;
constexpr size_t kLeastContext = 4096;
constexpr uint64_t kMostDefaultRam = 16 * kGiB;
constexpr uint64_t kLeastJournal = 64 * kKiB;

// For the system, the editor and the agent.
double system_reserve(uint64_t host) { return std::max(std::min<double>(4 * kGiB, host / 4.0), host / 10.0); }

}  // namespace

Result<MemoryPlan> plan_memory(const Machine& machine, const Demand& demand) {
  const double fixed = demand.weight_bytes + kWorkspace + (demand.slots + 1) * demand.layout.snapshot_bytes +
                       demand.layout.segment_bytes(kSegmentTokens);
  const double per_token = demand.layout.token_bytes + kMaskBytes;
  const double host_share = machine.gpu_shares_host ? 1 : 1 - demand.gpu_share;
  const double host_spare = machine.host_bytes - system_reserve(machine.host_bytes) - fixed * host_share;

  // The journal takes an eighth of the RAM tier at most.
  const uint64_t least = std::max((cache::least_ram(demand.layout) * 8 + 6) / 7, 16 * kLeastJournal);
  if (demand.cache_ram && *demand.cache_ram < least) {
    return fail("--cache-ram must be at least {}M for this model, to move its state to and from the disk",
                (least + kMiB - 1) / kMiB);
  }
  MemoryPlan plan;
  const auto share = static_cast<uint64_t>(std::clamp<double>(host_spare / 4, 0, kMostDefaultRam));
  plan.cache_ram = demand.cache_ram.value_or(std::max(least, share));
  const uint64_t smaller = demand.cache_disk > 0 ? std::min(plan.cache_ram, demand.cache_disk) : plan.cache_ram;
  plan.journal_bytes = std::max(chat::journal_share(smaller), kLeastJournal);

  double room = host_share > 0 ? (host_spare - plan.cache_ram) / (per_token * host_share) : 1e18;
  if (demand.gpu_share > 0) room = std::min(room, (machine.gpu_bytes / demand.gpu_share - fixed) / per_token);
  const size_t fitting = static_cast<size_t>(std::max(room, 0.0)) / 1024 * 1024;
  plan.context = demand.context.value_or(std::min(demand.trained_context, std::max(fitting, kLeastContext)));
  plan.fits = static_cast<double>(plan.context) <= room;
  return plan;
}

}  // namespace hearth::scheduler
