#include "cli/doctor/dialogue.h"

#include "cli/doctor/machine.h"

namespace hearth::cli {
namespace {

constexpr size_t kReplyTokens = 4;
// The first turns fill the cache and the pools of buffers.
constexpr size_t kSettlingTurns = 8;
constexpr size_t kWatchedTurns = 24;

}  // namespace

Result<> Dialogue::begin(scheduler::Service& service) {
  std::string text = "Which letter comes next?";
  for (int i = 0; i < 150; ++i) text += {' ', static_cast<char>('a' + i % 26)};
  HEARTH_TRY(say(service, text));
  return {};
}

Result<Finding> Dialogue::follow_up(scheduler::Service& service) {
  const scheduler::Usage before = last_;
  return say(service, "And then?").map([&](const scheduler::Turn& turn) { return judge_follow_up(before, turn); });
}

Result<Finding> Dialogue::watch_memory(scheduler::Service& service, uint64_t snapshot_bytes) {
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

Result<scheduler::Turn> Dialogue::say(scheduler::Service& service, std::string text) {
  messages_.push_back({chat::Role::user, std::move(text)});
  const auto stream = service.submit({.conversation = {.messages = messages_, .thinking = false},
                                      .sampling = {.temperature = 0},
                                      .max_tokens = kReplyTokens});
  if (!stream && stream.error().kind == scheduler::Refusal::Kind::too_long) {
    return fail("a short conversation does not fit in a context of {} tokens", service.context_tokens());
  }
  if (!stream) return fail("{}", stream.error().message);
  chat::Message& reply = messages_.emplace_back(chat::Message{chat::Role::assistant});
  while (true) {
    for (const scheduler::Event& event : (*stream)->take(std::chrono::seconds(1))) {
      if (const auto* delta = std::get_if<chat::Delta>(&event)) chat::apply(*delta, reply);
      const auto* finished = std::get_if<scheduler::Finished>(&event);
      if (finished == nullptr) continue;
      if (finished->broken()) return fail("{}", finished->detail);
      last_ = finished->usage;
      return finished->turn;
    }
  }
}

}  // namespace hearth::cli
