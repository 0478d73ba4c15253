#include "cli/terminal/inert_text.h"

#include <gtest/gtest.h>

namespace hearth::cli {
namespace {

TEST(InertText, KeepsOrdinaryText) { EXPECT_EQ(inert("a\tb\r\n¡né 火 🔥"), "a\tb\n¡né 火 🔥"); }

TEST(InertText, ShowsControlsAsSymbols) {
  EXPECT_EQ(inert(std::string_view("\x1b[2J\a\b\x7f\0", 8)), "␛[2J␇␈␡␀");
  EXPECT_EQ(inert("\xC2\x9B?25l"), "\uFFFD?25l");
  EXPECT_EQ(inert_line("a\nb\tc"), "a b c");
}

TEST(InertText, LetsNoControlBeMadeOfTwoPieces) { EXPECT_EQ(inert("\xC2") + inert("\x9B"), "\uFFFD\uFFFD"); }

}  // namespace
}  // namespace hearth::cli
