#include "chat/diff/text_change.h"

#include <gmock/gmock.h>

namespace hearth::chat {
namespace {

using Pairs = std::initializer_list<std::pair<const char*, const char*>>;

TEST(TextChange, TheFirstDifferenceIsAnIdOnlyWhenAllAre) {
  const auto at = [](std::string_view before, std::string_view after) {
    const Difference found = first_difference(before, after);
    return std::tuple(before.substr(found.before), after.substr(found.after), found.only_ids);
  };
  EXPECT_EQ(at("a\nat 10:15\nid 7", "a\nat 10:16\nid 8"), std::tuple("5\nid 7", "6\nid 8", true));
  EXPECT_EQ(at("at 9:15\nred", "at 10:16\nrose"), std::tuple("ed", "ose", false));
  EXPECT_EQ(at("at 9:15", "at 10:16\nmore"), std::tuple("", "\nmore", false));
  EXPECT_EQ(at("", ""), std::tuple("", "", false));
}

TEST(TextChange, MovedLinesAreNotNew) {
  const std::string_view after = "one and a half\nthree\ntwo\nfive and six";
  std::vector<std::string_view> parts;
  for (const Range& part : new_parts("one\ntwo\nthree\nfour and six", after)) {
    parts.push_back(after.substr(part.begin, part.size()));
  }
  EXPECT_THAT(parts, testing::ElementsAre(" and a half\n", "five"));
}

TEST(TextChange, AnExcerptIsShortAndWholeCharacters) {
  EXPECT_EQ(excerpt("one\ntwo three", 9), "two three");
  std::string text;
  for (int i = 0; i < 100; ++i) text += "語";
  for (size_t at = 0; at <= text.size() + 1; ++at) {
    EXPECT_THAT(excerpt(text, at), testing::MatchesRegex("(…)?(語){10,27}(…)?")) << at;
  }
}

TEST(TextChange, KnowsIdsDatesAndTimes) {
  for (const auto& [before, after] :
       Pairs{{"run 0b1f6a2e-9c1d-4e57-8a30-5f2d7c9e1b44.", "run 7d3c0e9a-1b2f-4c68-9d41-6a3e8d0f2c55."},
             {"HEAD is 0123456789abcdef0123", "HEAD is fedcba9876543210fedc"},
             {R"({"message_id": "17", "sessionId": "s-1"})", R"({"message_id": "18", "sessionId": "s-2"})"},
             {"Today's date: Thu Dec 31 2026", "Today's date: Fri Jan 01 2027"},
             {"It is Friday, December 25th, 2026, 11:59 AM", "It is Saturday, December 26th, 2026, 1:00 PM"},
             {"at 2026-12-25T05:32:49.123Z", "at 2026-12-26T06:00:00.000Z"},
             {"Timestamp: 1798179750", "Timestamp: 1798179751"}}) {
    EXPECT_TRUE(differ_only_in_ids(before, after)) << before;
  }
}

TEST(TextChange, TakesNothingElseForOne) {
  for (const auto& [before, after] : Pairs{{"Retry 3 times", "Retry 30 times"},
                                           {"Budget: 2026", "Budget: 2027"},
                                           {"mode id: plan", "mode id: build"},
                                           {"valid: 1", "valid: 0"},
                                           {"Use Python 3.11.7", "Use Python 3.12.1"},
                                           {"Ask May", "Ask June"},
                                           {"On 2026-12-25 allow", "On 2026-12-26 deny"}}) {
    EXPECT_FALSE(differ_only_in_ids(before, after)) << before;
  }
}

TEST(TextChange, QuotesOnlyTheChangedPartOfALongLineAndSeesMovedLines) {
  std::string filler;
  for (int i = 0; i < 2000; ++i) filler += "wörd ";
  TextChange change;
  compare(filler + "id: 1 " + filler, filler + "id: 2 " + filler, change);
  EXPECT_THAT(change.updated,
              testing::ElementsAre(testing::AllOf(testing::HasSubstr("id: 2"), testing::SizeIs(testing::Lt(250)))));
  EXPECT_FALSE(change.reordered);
  compare("Allowed:\nrm\nDenied:", "Allowed:\nDenied:\nrm", change);
  EXPECT_TRUE(change.reordered);
}

}  // namespace
}  // namespace hearth::chat
