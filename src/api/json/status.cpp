#include "api/json/status.h"

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "engine/versions.h"

namespace hearth::api {
namespace {

using explain::RequestReport;

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json reason_json(const explain::Reason& reason) {
  return {{"cause", reason.cause_name()},
          {"place", reason.place},
          {"tool", reason.tool},
          {"before", reason.before},
          {"after", reason.after}};
}

Json miss_json(const std::optional<explain::Explanation>& miss) {
  if (!miss) return nullptr;
  Json json = reason_json(*miss);
  json.update(
      {{"tokens", miss->tokens}, {"seconds", miss->seconds}, {"advice", miss->advice}, {"also", Json::array()}});
  for (const explain::Reason& reason : miss->also) json["also"].push_back(reason_json(reason));
  return json;
}

Json shared_json(const std::optional<shared::Counts>& counts) {
  if (!counts) return nullptr;
  return {{"name", counts->name},
          {"healthy", counts->healthy},
          {"pending", counts->pending},
          {"published", counts->published},
          {"fetches", counts->fetches},
          {"bytes_sent", counts->bytes_sent},
          {"bytes_fetched", counts->bytes_fetched},
          {"failures", counts->failures}};
}

Json reports_json(const std::vector<RequestReport>& reports) {
  Json list = Json::array();
  for (const RequestReport& report : reports) list.push_back(report_json(report));
  return list;
}

// Of the requests in that phase together, or else of the last one that went through it.
double current_rate(const explain::Activity& activity, std::string_view phase, double (RequestReport::*rate)() const) {
  double sum = 0;
  for (const RequestReport& report : activity.running) sum += report.phase == phase ? (report.*rate)() : 0;
  for (auto report = activity.recent.rbegin(); sum == 0 && report != activity.recent.rend(); ++report)
    sum = (*report.*rate)();
  return sum;
}

Json omissions_json(const chat::Omissions& omitted) {
  Json list = Json::array();
  for (const chat::Omission& one : omitted.latest)
    list.push_back({{"kind", one.kind}, {"place", one.place}, {"reason", one.reason}});
  return list;
}

}  // namespace

std::string iso_time(UnixTime time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

Json model_json(const service::ModelState& model) {
  const std::string& name = model.name;
  const Json context_tokens = model.context_tokens ? Json(*model.context_tokens) : Json();
  static const UnixTime created = unix_now();
  return {{"id", name},
          {"object", "model"},
          {"created", created},
          {"owned_by", "hearth"},
          {"max_model_len", context_tokens},
          // The same again, for Anthropic's clients.
          {"type", "model"},
          {"display_name", name},
          {"created_at", iso_time(created)},
          {"max_input_tokens", context_tokens},
          {"hearth",
           {{"kind", name_of(model.kind)},
            {"tools", model.has_tools ? Json(*model.has_tools) : Json()},
            {"state", model.state},
            {"bytes", model.bytes},
            {"ram_weights", {{"bytes", model.ram_weights.bytes}, {"layers", model.ram_weights.layers}}},
            {"loads", model.loads}}}};
}

Json models_json(std::span<const service::ModelState> models) {
  Json list = Json::array();
  for (const service::ModelState& model : models) list.push_back(model_json(model));
  return list;
}

Json stats_json(const explain::Stats& stats) {
  return {{"requests",
           {{"running", stats.running},
            {"waiting", stats.waiting},
            {"hits", stats.hits},
            {"misses", stats.misses},
            {"stabilized", stats.stabilized}}},
          {"tokens",
           {{"prompt", stats.prompt_tokens}, {"cached", stats.cached_tokens}, {"computed", stats.computed_tokens}}},
          {"entries", {{"segments", stats.segments}, {"snapshots", stats.snapshots}, {"evictions", stats.evictions}}},
          {"rejects", stats.rejects},
          {"ram", {{"bytes", stats.ram_bytes}, {"budget", stats.ram_budget}}},
          {"journal", {{"bytes", stats.journal_bytes}, {"budget", stats.journal_budget}}},
          {"disk",
           {{"bytes", stats.disk_bytes},
            {"budget", stats.disk_budget},
            {"writable", stats.disk_writable},
            {"bytes_written", stats.bytes_written},
            {"bytes_read", stats.bytes_read},
            {"write_failures", stats.write_failures},
            {"set_aside_files", stats.set_aside_files}}},
          {"shared", shared_json(stats.shared)},
          {"reuse", stats.reuse}};
}

Json usage_json(const UsageByName& usage) {
  Json people = Json::array();
  for (const auto& [name, used] : usage) {
    people.push_back({{"name", name},
                      {"requests", used.requests},
                      {"prompt_tokens", used.prompt_tokens},
                      {"cached_tokens", used.cached_tokens},
                      {"completion_tokens", used.completion_tokens}});
  }
  return {{"people", std::move(people)}};
}

Json report_json(const RequestReport& report) {
  return {{"uid", report.uid},
          {"arrived", report.arrived},
          {"model", report.model},
          {"person", report.person},
          {"conversation", report.conversation == Hash() ? "" : report.conversation.hex()},
          {"phase", report.phase},
          {"prompt_tokens", report.usage.prompt_tokens},
          {"cached_tokens", report.usage.cached_tokens},
          {"completion_tokens", report.usage.completion_tokens},
          {"reasoning_tokens", report.usage.reasoning_tokens},
          {"tier", report.tier},
          {"prefilled", report.prefilled},
          {"decoded", report.decoded},
          {"drafted", report.drafted},
          {"accepted", report.accepted},
          {"stabilized_lines", report.stabilized_lines},
          {"stabilized", report.stabilized},
          {"fetch_seconds", report.fetch_seconds},
          {"restore_seconds", report.restore_seconds},
          {"prefill_seconds", report.prefill_seconds},
          {"decode_seconds", report.decode_seconds},
          {"first_token_seconds", report.first_token_seconds},
          {"seconds_left", or_null(report.seconds_left)},
          {"images_omitted", report.omitted.images},
          {"omitted", omissions_json(report.omitted)},
          {"repairs", report.repairs},
          {"miss", miss_json(report.miss)}};
}

Json activity_json(const explain::Activity& activity) {
  return {{"running", reports_json(activity.running)}, {"recent", reports_json(activity.recent)}};
}

Json tree_json(const std::vector<explain::SnapshotNode>& snapshots) {
  Json list = Json::array();
  for (const explain::SnapshotNode& node : snapshots) {
    list.push_back({{"id", node.id},
                    {"parent", node.parent},
                    {"position", node.position},
                    {"role", node.retention},
                    {"resident", node.resident},
                    {"in_ram", node.in_ram},
                    {"on_disk", node.on_disk},
                    {"bytes", node.bytes},
                    {"used", node.used},
                    {"excerpt", node.excerpt}});
  }
  return {{"snapshots", std::move(list)}};
}

Json forecast_json(const explain::Forecast& forecast) {
  return {{"prompt_tokens", forecast.prompt_tokens},
          {"cached_tokens", forecast.cached_tokens},
          {"stabilized_lines", forecast.stabilized_lines},
          {"stabilized", forecast.stabilized},
          {"prefill_seconds", or_null(forecast.prefill_seconds)},
          {"miss", miss_json(forecast.miss)},
          {"prompt", forecast.prompt}};
}

Json versions_json() {
  const engine::Versions versions = engine::versions();
  return {{"hearth", versions.hearth}, {"libllama", versions.libllama}, {"ggml", versions.ggml}};
}

Json status_json(std::span<const service::ModelState> models, const Totals& totals, const explain::Stats& stats,
                 const explain::Activity& activity) {
  Json requests = Json::array();
  for (const RequestReport& report : activity.running) {
    requests.push_back({{"request_id", std::to_string(report.uid)},
                        {"model", report.model},
                        {"status", report.phase == "waiting" ? "waiting" : "running"},
                        {"phase", report.phase},
                        {"elapsed_s", unix_now() - report.arrived},
                        {"prompt_tokens", report.usage.prompt_tokens},
                        {"cached_tokens", report.usage.cached_tokens},
                        {"completion_tokens", report.usage.completion_tokens}});
  }
  return {{"status", activity.running.empty() ? "idle" : "generating"},
          {"model", models[0].name},
          {"models", models_json(models)},
          {"versions", versions_json()},
          {"uptime_s", totals.uptime_seconds},
          {"num_running", stats.running},
          {"num_waiting", stats.waiting},
          {"total_requests_processed", totals.requests},
          {"total_prompt_tokens", stats.prompt_tokens},
          {"total_completion_tokens", totals.completion_tokens},
          {"generation_tps", current_rate(activity, "decode", &RequestReport::decode_rate)},
          {"prompt_tps", current_rate(activity, "prefill", &RequestReport::prefill_rate)},
          {"cache", stats_json(stats)},
          {"requests", std::move(requests)}};
}

}  // namespace hearth::api
