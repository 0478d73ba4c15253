#include "cli/doctor/dialogue.h"

#include "cli/doctor/machine.h"
#include "cli/doctor/turns.h"

namespace hearth::cli {
namespace {

constexpr size_t kReplyTokens = 4;
// The first turns fill the cache and the pools of buffers.
constexpr size_t kSettlingTurns = 8;
constexpr size_t kWatchedTurns = 24;

}  // namespace

Result<> Dialogue::begin(service::Service& service) {
  std::string text = "Which letter comes next?";
  for (int i = 0; i < 150; ++i) text += {' ', static_cast<char>('a' + i % 26)};
  HEARTH_TRY(say(service, text));
  return {};
}

Result<Finding> Dialogue::follow_up(service::Service& service) {
  const explain::Usage before = last_;
  return say(service, "And then?").map([&](const explain::RequestReport& turn) {
    return judge_follow_up(before, turn);
  });
}

Result<Finding> Dialogue::watch_memory(service::Service& service, uint64_t snapshot_bytes) {
  const size_t length = messages_.size();
  std::vector<int64_t> samples;
  for (size_t turn = 0; turn < kSettlingTurns + kWatchedTurns; ++turn) {
    HEARTH_TRY(say(service, fmt::format("{} letters later, which one is it?", turn)));
    messages_.resize(length);
    const auto used = memory_in_use();
    if (!used) return Finding{Verdict::skipped, used.error().message};
    if (turn >= kSettlingTurns) samples.push_back(static_cast<int64_t>(*used - service.stats().ram_bytes));
  }
  return judge_growth(samples, snapshot_bytes);
}

Result<explain::RequestReport> Dialogue::say(service::Service& service, std::string text) {
  messages_.push_back({chat::Role::user, std::move(text)});
  const auto answer = run_turn(service, {.conversation = {.messages = messages_, .thinking = false},
                                         .sampling = {.temperature = 0},
                                         .max_tokens = kReplyTokens});
  HEARTH_TRY(answer);
  messages_.push_back(answer->reply);
  last_ = answer->finished.usage;
  return answer->finished.report;
}

}  // namespace hearth::cli
