#include "cli/doctor/report.h"

#include <gtest/gtest.h>

namespace hearth::cli {
namespace {

TEST(Redact, HidesTheHomeFolderAndNoOther) {
  EXPECT_EQ(redact("/home/al/a, /home/alice and /home/al", "/home/al/", {}), "~/a, /home/alice and ~");
  EXPECT_EQ(redact("/srv/a.gguf", "/", {}), "/srv/a.gguf");
}

TEST(Redact, HidesAKeyThatHoldsAnother) {
  EXPECT_EQ(redact("abc-def, abc, abc", "", {"", "abc", "abc-def"}), "***, ***, ***");
  EXPECT_EQ(redact("a*b", "", {"*"}), "a***b");
}

TEST(Redact, HidesTheLoginOfEachUrl) {
  EXPECT_EQ(redact("https://al:p@ss@hub/a@b http://c d@e s3://", "", {}), "https://***@hub/a@b http://c d@e s3://");
}

}  // namespace
}  // namespace hearth::cli
