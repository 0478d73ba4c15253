#include "explain/stats.h"

#include "cache/cache.h"

namespace hearth::explain {

void Stats::add_request(const RequestReport& report) {
  stabilized += report.stabilized_lines > 0 ? 1 : 0;
  ++(report.usage.cached_tokens > 0 ? hits : misses);
  prompt_tokens += report.usage.prompt_tokens;
  cached_tokens += report.usage.cached_tokens;
}

void Stats::add_work(const Stats& other) {
  running += other.running;
  waiting += other.waiting;
  for (const auto count : {&Stats::hits, &Stats::misses, &Stats::stabilized, &Stats::prompt_tokens,
                           &Stats::cached_tokens, &Stats::computed_tokens}) {
    this->*count += other.*count;
  }
}

void Stats::set_cache(const cache::Stats& cache) {
  segments = cache.segments;
  snapshots = cache.snapshots;
  evictions = cache.evictions;
  ram_bytes = cache.ram_bytes;
  ram_budget = cache.ram_budget;
  for (size_t i = 0; i < cache.rejects.size(); ++i) rejects[std::string(cache::kRejectNames[i])] = cache.rejects[i];
}

}  // namespace hearth::explain
