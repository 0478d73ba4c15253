// The bodies of the routes that only report. Safe from any thread.
#pragma once

#include "api/json/body.h"
#include "explain/reports.h"
#include "explain/stats.h"
#include "service/fleet.h"

namespace hearth::api {

// As in 2026-01-31T12:00:00Z.
std::string iso_time(UnixTime time);

Json versions_json();
Json model_json(const service::ModelState& model);
Json models_json(std::span<const service::ModelState> models);
Json stats_json(const explain::Stats& stats);
Json report_json(const explain::RequestReport& report);
Json activity_json(const explain::Activity& activity);
Json tree_json(const std::vector<explain::SnapshotNode>& snapshots);
Json forecast_json(const explain::Forecast& forecast);

struct PersonUsage {
  uint64_t requests = 0;
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t completion_tokens = 0;
};
using UsageByName = std::map<std::string, PersonUsage>;

Json usage_json(const UsageByName& usage);

// What /v1/status adds up, beside the scheduler's own counts.
struct Totals {
  double uptime_seconds = 0;
  uint64_t requests = 0;
  uint64_t completion_tokens = 0;
};

// In qMLX's shape. It quotes no prompt.
Json status_json(std::span<const service::ModelState> models, const Totals& totals, const explain::Stats& stats,
                 const explain::Activity& activity);

}  // namespace hearth::api
