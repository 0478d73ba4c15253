#include <fstream>

#include "scheduler/client.h"

namespace hearth::test {
namespace {

// Turns, edits, interrupts, restarts and damage in a seeded order. Every reply must equal a cold run's.
class Walk : public Client, public testing::WithParamInterface<unsigned> {
 protected:
  size_t below(size_t limit) { return random() % limit; }

  void damage_a_file() {
    std::vector<std::filesystem::directory_entry> files;
    for (const auto& file : std::filesystem::directory_iterator(dir.path() / "hearth-store")) {
      if (file.file_size() > 0) files.push_back(file);
    }
    std::ranges::sort(files);
    const auto& file = files[below(files.size())];
    std::fstream(file.path(), std::ios::in | std::ios::out).seekp(below(file.file_size())).put('\x55');
  }

  Pending next_request(std::vector<Message>& history) {
    if (history.size() > 8 || below(4) == 0) history.resize(1 + below(history.size()));
    if (history.back().role != Role::user || below(2) == 0) {
      history.push_back({below(3) == 0 ? Role::tool : Role::user, prose(below(20), 1 + below(300))});
    }
    thinking = below(3) == 0;
    streamed = below(4) != 0;
    return send(history, 1 + below(below(4) == 0 ? 300 : 30), below(2) == 0);
  }

  std::mt19937 random{GetParam()};
};

TEST_P(Walk, EveryStepEqualsCold) {
  options.context = 4096;
  options.slots = options.most_running = 1 + GetParam() % 4;
  // Half of the walks are short of both disk and memory.
  if (GetParam() % 2 == 0) {
    options.store.capacity = kMiB;
    options.cache_ram = 2 * kMiB;
  }
  std::vector<std::vector<Message>> chats(3);
  for (unsigned i = 0; i < 3; ++i) chats[i] = {{Role::system, prose(i / 2, 1100)}};

  size_t cached = 0;
  float worst = 0;
  for (int step = 0; step < 30 * effort(); ++step) {
    SCOPED_TRACE(step);
    if (service && below(5) == 0) {
      service.reset();
      if (below(2) == 0) damage_a_file();
    }
    std::vector<std::pair<std::vector<Message>*, Pending>> running;
    for (size_t first = below(3), count = 1 + below(2); running.size() < count; ++first) {
      running.emplace_back(&chats[first % 3], next_request(chats[first % 3]));
    }
    for (auto& [history, pending] : running) {
      const bool interrupt = below(4) == 0;
      const size_t enough = interrupt ? below(20) : SIZE_MAX;
      const Answer answer = pending.read([&](const Answer& so_far) { return so_far.deltas.size() >= enough; }).cancel();
      ASSERT_NE(answer.finished->ending, scheduler::Ending::failed) << answer.finished->detail;
      worst = std::max(worst, error_of(answer));
      ASSERT_LT(worst, kTolerance);
      cached += answer.cached();
      if (below(3) != 0) history->push_back(answer.message(enough));
    }
    const scheduler::Stats stats = service->stats();
    ASSERT_LE(stats.disk_bytes, stats.disk_budget);
    ASSERT_LE(stats.ram_bytes, stats.ram_budget);
    ASSERT_EQ(stats.rejects.at("refused"), 0U);
  }
  EXPECT_GT(cached, 10'000U);
  fmt::print("largest error in a log-probability: {}\n", worst);
}

INSTANTIATE_TEST_SUITE_P(Seeded, Walk, testing::Range(0U, 4U));

}  // namespace
}  // namespace hearth::test
