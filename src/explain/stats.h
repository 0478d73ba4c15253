// The server's counters. Plain values, for any thread.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "explain/reports.h"
#include "shared/counts.h"

namespace hearth::cache {
struct Stats;
}

namespace hearth::explain {

// Counts since the server started, and sizes now.
struct Stats {
  // Counts a request that was admitted, and has ended.
  void add_request(const RequestReport& report);
  // Adds the requests and the tokens of another model, whose cache is the same.
  void add_work(const Stats& other);
  void set_cache(const cache::Stats& cache);

  size_t running = 0;
  size_t waiting = 0;
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t stabilized = 0;
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t computed_tokens = 0;  // counted at the engine, replies included
  std::map<std::string, uint64_t> rejects;

  size_t segments = 0;
  size_t snapshots = 0;
  uint64_t evictions = 0;
  uint64_t ram_bytes = 0;
  uint64_t ram_budget = 0;
  uint64_t journal_bytes = 0;  // a part of disk_bytes; it takes up to twice that of memory, beside ram_bytes
  uint64_t journal_budget = 0;
  uint64_t disk_bytes = 0;
  uint64_t disk_budget = 0;
  uint64_t bytes_written = 0;
  uint64_t snapshots_written = 0;
  uint64_t bytes_read = 0;
  uint64_t write_failures = 0;
  size_t set_aside_files = 0;
  bool disk_writable = false;
  bool reuse = true;
  std::optional<shared::Counts> shared;
};

}  // namespace hearth::explain
