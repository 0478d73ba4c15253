#include "explain/request_log.h"

#include "base/log.h"

namespace hearth::explain {
namespace {

std::string name_of(const Reason& reason) {
  return fmt::format("{}{}{}", reason.cause_name(), reason.place.empty() ? "" : " at ", reason.place);
}

// It has none of the client's words, since a log outlives a deletion and is read by others.
std::string describe(const Explanation& miss) {
  std::string text = name_of(miss);
  for (const Reason& reason : miss.also) text += ", also " + name_of(reason);
  return text + fmt::format(", cost {} tokens and {:.2f}s. {}", miss.tokens, miss.seconds, miss.advice);
}

}  // namespace

void log_request(const RequestReport& report) {
  const size_t cached = report.usage.cached_tokens;
  std::string line = fmt::format("uid={} {} cached={} prefill={} tier={}", report.uid, cached > 0 ? "HIT" : "MISS",
                                 cached, report.prefilled, report.tier);
  if (!report.rejected.empty()) line += fmt::format(" rejected={}", report.rejected);
  if (report.stabilized_lines > 0) line += fmt::format(" stabilized={}", report.stabilized_lines);
  line += fmt::format(" restore={:.2f}s ttft={:.2f}s prefill_rate={:.1f}/s reply={} decode_rate={:.1f}/s",
                      report.restore_seconds, report.first_token_seconds, report.prefill_rate(),
                      report.usage.completion_tokens, report.decode_rate());
  if (report.drafted > 0) line += fmt::format(" accepted={}/{}", report.accepted, report.drafted);
  if (report.taken_back > 0) line += fmt::format(" taken_back={}", report.taken_back);
  for (const auto& [kind, count] : report.repairs) line += fmt::format(" {}={}", kind, count);
  if (report.fetch_seconds > 0) line += fmt::format(" fetch={:.2f}s", report.fetch_seconds);
  if (!report.person.empty()) line += fmt::format(" person={}", report.person);
  log::info("{} end={}", line, report.phase);
  if (!report.miss) return;
  const Explanation& miss = *report.miss;
  log::info("uid={} why: {}", report.uid, describe(miss));
  if (!miss.before.empty() || !miss.after.empty()) {
    log::debug("uid={} changed: {:?} -> {:?}", report.uid, miss.before, miss.after);
  }
}

void log_preparation(const RequestReport& report) {
  const std::string what =
      report.uid == 0 ? "rewarmed a conversation" : fmt::format("uid={} prepared the next turn", report.uid);
  log::info("{}: cached={} prefill={} end={}", what, report.usage.cached_tokens, report.prefilled, report.phase);
}

}  // namespace hearth::explain
