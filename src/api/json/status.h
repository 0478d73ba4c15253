#pragma once

#include "api/json/body.h"
#include "scheduler/reports.h"
#include "scheduler/stats.h"

// The bodies of the routes that only report.
namespace hearth::api {

Json model_json(const std::string& name, size_t context_tokens);
Json stats_json(const scheduler::Stats& stats);
Json turn_json(const scheduler::Turn& turn);
Json activity_json(const scheduler::Activity& activity);
Json tree_json(const std::vector<scheduler::SnapshotNode>& snapshots);
Json forecast_json(const scheduler::Forecast& forecast);

// What /v1/status adds up, beside the scheduler's own counts.
struct Totals {
  double uptime_seconds = 0;
  uint64_t requests = 0;
  uint64_t completion_tokens = 0;
};

// In qMLX's shape. It quotes no prompt.
Json status_json(const std::string& model, const Totals& totals, const scheduler::Stats& stats,
                 const scheduler::Activity& activity);

}  // namespace hearth::api
