// The doctor's output: a line for each check as it ends, or one JSON document for a bug report. For the main thread.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/findings.h"

namespace hearth::cli {

struct ReportOptions {
  bool json = false;
  std::vector<std::string> secrets;  // keys, which the JSON must not hold
};

// What the checks learn on their way. What a failure kept them from measuring stays empty.
struct Measurements {
  struct Model {
    std::string name;
    std::string architecture;
    uint64_t weight_bytes = 0;
  };

  std::optional<Model> model;
  std::optional<std::string> backend;  // what ran the model, and on whose kernels
  std::optional<SettingRates> settings;
  std::optional<double> first_prefill_rate;  // tokens a second
  std::optional<DiskSpeed> disk;
  std::optional<DiskSpeed> shared;
};

// Puts ~ for `home`, and *** for each of `secrets` and for the user and password of a URL.
std::string redact(std::string text, const std::filesystem::path& home, std::vector<std::string> secrets);

class Report {
 public:
  // `checks` are all that are meant to run, in order.
  Report(ReportOptions options, std::vector<std::string> checks)
      : options_(std::move(options)), checks_(std::move(checks)) {}

  void add(const std::string& check, const Finding& finding);
  // For all the checks that have not run.
  void skip_the_rest(const std::string& reason);
  // Fails, naming them, if any checks did.
  Result<> finish(const Measurements& measured) const;

 private:
  void print_json(const Measurements& measured, bool passed) const;

  const ReportOptions options_;
  const std::vector<std::string> checks_;
  std::map<std::string, Finding> findings_;
};

}  // namespace hearth::cli
