// Adds up the requests that have ended, for Prometheus. Safe from any thread.
#pragma once

#include <memory>
#include <string>

#include "api/json/status.h"
#include "base/people.h"

namespace hearth::api {

class Metrics {
 public:
  Metrics();
  ~Metrics();

  void record(const explain::RequestReport& report);
  // Counts a request for a person. One without a name is not counted.
  void record_usage(const std::string& person, const explain::Usage& usage);
  // In Prometheus's text format, together with the scheduler's own counts.
  std::string text(const explain::Stats& stats, const Person& reader) const;
  // A named person gets only their own.
  UsageByName usage(const Person& reader) const;
  Totals totals() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace hearth::api
