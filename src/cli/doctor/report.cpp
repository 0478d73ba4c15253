#include "cli/doctor/report.h"

#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

#include "api/json/status.h"
#include "base/check.h"
#include "base/platform.h"
#include "base/text.h"
#include "cli/terminal/inert_text.h"
#include "engine/runtime.h"
#include "engine/versions.h"

namespace hearth::cli {
namespace {

using ReportJson = nlohmann::ordered_json;

constexpr std::string_view kRedacted = "***";
constexpr const char* kVerdictNames[] = {"ok", "warning", "FAILED", "skipped"};

void print_finding(std::string_view check, const Finding& finding) {
  fmt::print("{:<8} {:<10} {}\n", kVerdictNames[static_cast<int>(finding.verdict)], check, inert_line(finding.detail));
  if (!finding.advice.empty()) fmt::print("{:<19} {}\n", "", finding.advice);
  std::fflush(stdout);
}

void redact_url_logins(std::string& text) {
  for (size_t at = 0; (at = text.find("://", at)) != std::string::npos;) {
    at += 3;
    const size_t login = std::string_view(text).substr(at, text.find_first_of("/ ", at) - at).rfind('@');
    if (login != std::string::npos) text.replace(at, login, kRedacted);
  }
}

// /home/al is not the start of /home/alice.
void redact_folder(std::string& text, std::string folder) {
  while (folder.ends_with('/')) folder.pop_back();
  if (folder.empty()) return;
  for (size_t at = 0; (at = text.find(folder, at)) != std::string::npos; ++at) {
    const auto next = static_cast<unsigned char>(text[at + folder.size()]);
    if (std::isalnum(next) == 0) text.replace(at, folder.size(), "~");
  }
}

// Without the host's name.
ReportJson device_json(const Measurements& measured) {
  utsname system{};
  uname(&system);
  const engine::Gpu gpu = engine::find_gpu();
  return {{"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
          {"processor", processor_name()},
          {"cores", compute_threads()},
          {"memory_bytes", usable_memory()},
          {"gpu", gpu.name.empty() ? ReportJson() : ReportJson{{"name", gpu.name}, {"free_bytes", gpu.memory}}},
          {"backend", measured.backend ? ReportJson(*measured.backend) : ReportJson()}};
}

ReportJson rates_json(const Measurements& measured) {
  const auto rounded = [](double rate) { return std::round(rate * 10) / 10; };
  const auto by_setting = [&](std::vector<SettingRate> SettingRates::* which) {
    ReportJson table;
    if (!measured.settings) return table;
    for (const SettingRate& rate : *measured.settings.*which) {
      table[std::to_string(rate.value)] = rounded(rate.tokens_per_second);
    }
    return table;
  };
  const auto speeds = [](const std::optional<DiskSpeed>& speed) {
    return speed ? ReportJson{{"write", std::llround(speed->write)}, {"read", std::llround(speed->read)}}
                 : ReportJson();
  };
  const auto& first = measured.first_prefill_rate;
  ReportJson rates = {{"tokens_per_second",
                       {{"first_prefill", first ? ReportJson(rounded(*first)) : ReportJson()},
                        {"prefill_by_step_size", by_setting(&SettingRates::batches)},
                        {"decode_by_threads", by_setting(&SettingRates::threads)},
                        {"decode_by_draft_length", by_setting(&SettingRates::drafts)}}},
                      {"bytes_per_second", {{"disk", speeds(measured.disk)}, {"shared", speeds(measured.shared)}}}};
  if (ReportJson in_ram = by_setting(&SettingRates::batches_in_ram); !in_ram.is_null()) {
    rates["tokens_per_second"]["prefill_in_ram_by_step_size"] = std::move(in_ram);
  }
  return rates;
}

}  // namespace

std::string redact(std::string text, const std::filesystem::path& home, std::vector<std::string> secrets) {
  redact_url_logins(text);
  // The longest first, since one key may hold another.
  std::ranges::sort(secrets, std::greater(), [](const std::string& secret) { return secret.size(); });
  for (const std::string& secret : secrets) {
    for (size_t at = 0; !secret.empty() && (at = text.find(secret, at)) != std::string::npos; at += kRedacted.size()) {
      text.replace(at, secret.size(), kRedacted);
    }
  }
  // Where the home folder is a link, a message may name either end.
  std::error_code absent;
  redact_folder(text, std::filesystem::canonical(home, absent).string());
  redact_folder(text, home.string());
  return text;
}

void Report::add(const std::string& check, const Finding& finding) {
  HEARTH_CHECK(std::ranges::count(checks_, check) == 1);
  if (!options_.json && findings_.empty()) fmt::print("{}\n", engine::versions().line());
  findings_[check] = finding;
  if (!options_.json) print_finding(check, finding);
}

void Report::skip_the_rest(const std::string& reason) {
  const Finding skipped{Verdict::skipped, reason};
  for (const std::string& check : checks_) findings_.try_emplace(check, skipped);
  if (!options_.json) print_finding("the rest", skipped);
}

Result<> Report::finish(const Measurements& measured) const {
  std::vector<std::string> failures = checks_;
  std::erase_if(failures, [&](const std::string& check) { return findings_.at(check).verdict != Verdict::failed; });
  if (options_.json) print_json(measured, failures.empty());
  if (!failures.empty()) return fail("failed: {}", fmt::join(failures, ", "));
  if (!options_.json) fmt::print("No check failed.\n");
  return {};
}

void Report::print_json(const Measurements& measured, bool passed) const {
  const auto clean = [this](const std::string& text) { return redact(text, home_dir(), options_.secrets); };
  ReportJson checks = ReportJson::array();
  for (const std::string& check : checks_) {
    const Finding& finding = findings_.at(check);
    checks.push_back({{"name", check},
                      {"verdict", lower_case(kVerdictNames[static_cast<int>(finding.verdict)])},
                      {"detail", clean(finding.detail)},
                      {"advice", clean(finding.advice)}});
  }
  ReportJson model;
  if (measured.model) {
    model = {{"name", clean(measured.model->name)},
             {"architecture", measured.model->architecture},
             {"weight_bytes", measured.model->weight_bytes}};
  }
  const ReportJson all = {{"passed", passed}, {"versions", api::versions_json()}, {"device", device_json(measured)},
                          {"model", model},   {"rates", rates_json(measured)},    {"checks", checks}};
  // Only ASCII, so that nothing that a model or a file said can command the terminal.
  fmt::print("{}\n", all.dump(2, ' ', true, ReportJson::error_handler_t::replace));
}

}  // namespace hearth::cli
