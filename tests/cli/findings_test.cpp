// The faults that test_doctor.py cannot bring about in a real process.
#include "cli/doctor/findings.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/units.h"

namespace hearth::cli {
namespace {

using testing::HasSubstr;

TEST(Doctor, FailsARestoreThatMovesOneLogit) {
  const std::vector<float> cold = {1, -INFINITY, 3};
  const auto judge = [&](const std::vector<float>& warm, bool on_gpu) {
    return judge_restores({.warm = distance(cold, warm), .control = 1, .on_gpu = on_gpu});
  };
  EXPECT_EQ(judge(cold, false).verdict, Verdict::ok);
  EXPECT_EQ(judge({1, -INFINITY, 3.01F}, false).verdict, Verdict::failed);
  EXPECT_EQ(judge({1, -INFINITY, 3.01F}, true).verdict, Verdict::ok);
  EXPECT_EQ(judge({NAN, -INFINITY, 3}, true).verdict, Verdict::failed);
  EXPECT_THAT(judge({1, -INFINITY, 4}, true).advice, HasSubstr("--gpu-layers 0"));
}

TEST(Doctor, FailsADiskThatIsSlowerThanTheModel) {
  const Workload workload{{0, 24 * kKiB, 149 * kMiB}, 130'000, 400};
  EXPECT_EQ(judge_disk({1e9, 1e9}, 100 * kGiB, workload).verdict, Verdict::ok);
  EXPECT_EQ(judge_disk({1e9, 5e6}, 100 * kGiB, workload).verdict, Verdict::failed);
  EXPECT_THAT(judge_disk({5e6, 1e9}, 100 * kGiB, workload).advice, HasSubstr("SSD"));
  EXPECT_EQ(judge_disk({1e9, 1e9}, kGiB, workload).verdict, Verdict::warning);
}

TEST(Doctor, TellsALeakFromASpike) {
  constexpr int64_t kSnapshot = 149 * kMiB;
  std::vector<int64_t> samples(24, kGiB);
  samples.back() *= 3;
  EXPECT_EQ(judge_growth(samples, kSnapshot).verdict, Verdict::ok);
  for (size_t turn = 0; turn < samples.size(); ++turn) samples[turn] = kGiB + turn * kSnapshot / 4;
  EXPECT_EQ(judge_growth(samples, kSnapshot).verdict, Verdict::failed);
}

}  // namespace
}  // namespace hearth::cli
