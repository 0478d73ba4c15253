#include "api/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <mutex>
#include <span>

#include "chat/repairs.h"

namespace hearth::api {
namespace {

using prometheus::Counter;
using prometheus::Histogram;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr std::string_view kEndings[] = {"complete", "stop", "length", "cancelled", "failed"};
constexpr std::string_view kSources[] = {"memory", "disk", "shared"};
constexpr std::string_view kKinds[] = {"cold", "extend", "exact"};

std::string prefixed(const char* name) { return std::string("hearth_") + name; }

// What the scheduler counts by itself, and so is read when asked for.
std::vector<MetricFamily> families_of(const explain::Stats& stats) {
  std::vector<MetricFamily> families;
  const auto add = [&](MetricType type, const char* name, const char* help, uint64_t value) {
    prometheus::ClientMetric metric;
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    families.push_back({prefixed(name), help, type, {metric}});
  };
  const auto add_labelled = [&](const char* name, const char* help, const char* label,
                                const std::map<std::string, uint64_t>& counts) {
    MetricFamily& family = families.emplace_back(MetricFamily{prefixed(name), help, MetricType::Counter});
    for (const auto& [value, count] : counts)
      family.metric.push_back({.label = {{label, value}}, .counter = {static_cast<double>(count)}});
  };
  constexpr MetricType kCounter = MetricType::Counter;
  constexpr MetricType kGauge = MetricType::Gauge;
  add_labelled("kv_restore_total", "Requests that began from cached state, and those that did not.", "result",
               {{"hit", stats.hits}, {"miss", stats.misses}});
  add_labelled("kv_restore_reject_total", "Cached entries that could not be used.", "reason", stats.rejects);
  add(kCounter, "kv_checkpoint_writes_total", "Snapshots written to the disk.", stats.snapshots_written);
  add(kCounter, "kv_checkpoint_evictions_total", "Entries evicted from the cache.", stats.evictions);
  add(kCounter, "kv_checkpoint_written_bytes_total", "Bytes written to the cache's folder.", stats.bytes_written);
  add(kCounter, "kv_checkpoint_read_bytes_total", "Bytes read from the cache's folder.", stats.bytes_read);
  add(kCounter, "kv_checkpoint_write_failures_total", "Files that could not be written.", stats.write_failures);
  add(kGauge, "kv_checkpoint_bytes", "The size of the cache on disk.", stats.disk_bytes);
  add(kGauge, "cache_ram_bytes", "The size of the cache in RAM.", stats.ram_bytes);
  add(kGauge, "cache_journal_bytes", "The size of the journal, which is also in RAM.", stats.journal_bytes);
  add(kGauge, "cache_snapshots", "Snapshots in the cache.", stats.snapshots);
  add(kCounter, "stabilized_total", "Requests whose changed system text was kept stable.", stats.stabilized);
  add(kGauge, "requests_running", "Requests that the model is working on.", stats.running);
  add(kGauge, "requests_waiting", "Requests that wait for the model.", stats.waiting);
  if (!stats.shared) return families;
  add(kGauge, "shared_healthy", "Whether the shared cache took the last read and the last write.",
      stats.shared->healthy ? 1 : 0);
  add(kGauge, "shared_pending", "Turns and responses that wait to be published.", stats.shared->pending);
  add(kCounter, "shared_published_total", "Turns, prefixes and responses published.", stats.shared->published);
  add(kCounter, "shared_fetches_total", "Snapshots fetched from the shared cache.", stats.shared->fetches);
  add(kCounter, "shared_sent_bytes_total", "Bytes put into the shared cache.", stats.shared->bytes_sent);
  add(kCounter, "shared_fetched_bytes_total", "Bytes of state fetched from it.", stats.shared->bytes_fetched);
  add(kCounter, "shared_failures_total", "Calls to it that failed or met damage.", stats.shared->failures);
  return families;
}

std::vector<MetricFamily> families_of(const UsageByName& usage) {
  MetricFamily requests{prefixed("person_requests_total"), "Requests of each named person.", MetricType::Counter};
  MetricFamily tokens{prefixed("person_tokens_total"), "Their tokens. Cached ones are a part of the prompt's.",
                      MetricType::Counter};
  for (const auto& [name, used] : usage) {
    requests.metric.push_back({.label = {{"person", name}}, .counter = {static_cast<double>(used.requests)}});
    for (const auto& [kind, count] : {std::pair{"prompt", used.prompt_tokens},
                                      {"cached", used.cached_tokens},
                                      {"completion", used.completion_tokens}}) {
      tokens.metric.push_back({.label = {{"person", name}, {"kind", kind}}, .counter = {static_cast<double>(count)}});
    }
  }
  return usage.empty() ? std::vector<MetricFamily>() : std::vector{requests, tokens};
}

}  // namespace

// A counter for each value of one label. All are there from the start, so that a rate sees the first event.
class Labelled {
 public:
  Labelled(prometheus::Family<Counter>& family, const char* label, std::span<const std::string_view> values)
      : family_(family), label_(label) {
    for (const std::string_view value : values) (*this)[value];
  }

  Counter& operator[](std::string_view value) { return family_.Add({{label_, std::string(value)}}); }

  double sum() const {
    double total = 0;
    const std::vector<MetricFamily> collected = family_.Collect();
    for (const auto& one : collected.front().metric) total += one.counter.value;
    return total;
  }

 private:
  prometheus::Family<Counter>& family_;
  const char* label_;
};

struct Metrics::Series {
  prometheus::Family<Counter>& family(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(prefixed(name)).Help(help).Register(registry);
  }
  Counter& counter(const char* name, const char* help) { return family(name, help).Add({}); }
  Histogram& histogram(const char* name, const char* help, const Histogram::BucketBoundaries& bounds) {
    return prometheus::BuildHistogram().Name(prefixed(name)).Help(help).Register(registry).Add({}, bounds);
  }

  const Stopwatch age;
  std::mutex mutex;  // for usage
  UsageByName usage;
  prometheus::Registry registry;
  Labelled requests{family("requests_total", "Requests that have ended."), "ending", kEndings};
  Counter& offered = counter("prompt_tokens_offered_total", "Prompt tokens of the requests that began.");
  Counter& computed = counter("prompt_tokens_computed_total", "Prompt tokens that the model computed.");
  Labelled reused{family("prompt_tokens_reused_total", "Prompt tokens that came from the cache."), "source", kSources};
  Labelled kinds{family("prefill_kind_total", "Requests that reused none, some or all of their prompt."), "kind",
                 kKinds};
  Counter& loads = counter("kv_checkpoint_loads_total", "Requests whose state came from the disk.");
  Counter& completion = counter("completion_tokens_total", "Tokens of replies.");
  Counter& drafted = counter("draft_tokens_total", "Tokens that were drafted.");
  Counter& accepted = counter("draft_tokens_accepted_total", "Drafted tokens that the model took.");
  Labelled misses{family("cache_misses_total", "Requests that computed tokens again."), "cause", explain::kCauseNames};
  Labelled miss_tokens{family("cache_miss_tokens_total", "Tokens that were computed again."), "cause",
                       explain::kCauseNames};
  Labelled repairs{family("reply_repairs_total", "Slips in replies that were put right."), "kind", chat::kRepairNames};
  Histogram& first_token = histogram("ttft_seconds", "From a request's arrival to its first token.",
                                     {0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800});
  Histogram& prefill_rate =
      histogram("prefill_tokens_per_second", "Computed prompt tokens over the time spent on them.",
                {10, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400});
  Histogram& decode_rate =
      histogram("decode_tokens_per_second", "Reply tokens after the first over the time spent on them.",
                {1, 2, 5, 10, 20, 30, 40, 50, 75, 100, 150, 250});
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}

Metrics::~Metrics() = default;

void Metrics::record_usage(const std::string& person, const explain::Usage& usage) {
  if (person.empty()) return;
  const std::lock_guard lock(series_->mutex);
  PersonUsage& used = series_->usage[person];
  ++used.requests;
  used.prompt_tokens += usage.prompt_tokens;
  used.cached_tokens += usage.cached_tokens;
  used.completion_tokens += usage.completion_tokens;
}

void Metrics::record(const explain::RequestReport& report) {
  Series& series = *series_;
  const explain::Usage& usage = report.usage;
  series.requests[report.phase].Increment();
  // It ended while it waited.
  if (report.prefilled == 0 && usage.cached_tokens == 0) return;

  record_usage(report.person, usage);
  const bool from_disk = report.tier == "disk";
  series.offered.Increment(usage.prompt_tokens);
  series.computed.Increment(report.prefilled);
  series.reused[from_disk || report.tier == "shared" ? report.tier : "memory"].Increment(usage.cached_tokens);
  if (from_disk) series.loads.Increment();
  // The last token is always computed, for its logits.
  const bool exact = usage.cached_tokens + 1 >= usage.prompt_tokens;
  series.kinds[usage.cached_tokens == 0 ? "cold" : exact ? "exact" : "extend"].Increment();
  series.completion.Increment(usage.completion_tokens);
  series.drafted.Increment(report.drafted);
  series.accepted.Increment(report.accepted);
  for (const auto& [kind, count] : report.repairs) series.repairs[kind].Increment(count);
  if (report.miss) {
    series.misses[report.miss->cause_name()].Increment();
    series.miss_tokens[report.miss->cause_name()].Increment(report.miss->tokens);
  }
  if (report.first_token_seconds > 0) series.first_token.Observe(report.first_token_seconds);
  if (report.prefill_rate() > 0) series.prefill_rate.Observe(report.prefill_rate());
  if (report.decode_rate() > 0) series.decode_rate.Observe(report.decode_rate());
}

std::string Metrics::text(const explain::Stats& stats, const Person& reader) const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(series_->registry.Collect()) + serializer.Serialize(families_of(stats)) +
         serializer.Serialize(families_of(usage(reader)));
}

UsageByName Metrics::usage(const Person& reader) const {
  const std::lock_guard lock(series_->mutex);
  UsageByName shown = series_->usage;
  std::erase_if(shown, [&](const auto& row) { return reader.name && row.first != reader.name; });
  return shown;
}

Totals Metrics::totals() const {
  return {series_->age.seconds(), static_cast<uint64_t>(series_->requests.sum()),
          static_cast<uint64_t>(series_->completion.Value())};
}

}  // namespace hearth::api
