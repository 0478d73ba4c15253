// The file of --api-keys, as people save it.
#include "api/people.h"

#include <gmock/gmock.h>

#include <fstream>

#include "support/temp_dir.h"

namespace hearth::api {
namespace {

// Each member as NAME|KEY, with "+" where they are in the group "red". Or else the error.
std::string members_in(std::string text) {
  for (size_t at = 0; (at = text.find('@')) != std::string::npos;) text.replace(at, 1, "0123456789abcdef");
  const test::TempDir dir;
  std::ofstream(dir.path() / "keys", std::ios::binary) << text;
  const auto members = read_members(dir.path() / "keys");
  if (!members) return members.error().message;
  std::string read;
  for (const auto& [person, key] : *members) {
    read += person.name.value() + '|' + key + (person.group == Group::named("group red") ? "+" : "") + ' ';
  }
  for (size_t at = 0; (at = read.find("0123456789abcdef")) != std::string::npos;) read.replace(at, 16, "@");
  return read;
}

TEST(KeysFile, WhatIsClearIsRead) {
  for (const char* text :
       {"ann @a red\nbob @b", "\uFEFFann\t@a\tred\r\nbob\t@b\t\r\n", "ann @a red\rbob @b\r",
        "name key group\nann @a red\nbob @b\n", "Name,API Key,Group\nann,@a,red\nbob,@b,\n,,\n",
        "User\tAPI key\tTeam\nann\t@a\tred\nbob\t@b", "\"ann\";\"@a\";\"red\"\n\"bob\";\"@b\"",
        "ann = @a red\nbob=@b # a, b: c", "ann: '@a' red\n\n  bob : \"@b\"", "ann, @a, red\nbob, @b",
        "ann\u00A0@a\u200B  red\n# bob's = it\nbob  @b", "Team,Note,Key,User\nred,\"a, b; c\",@a,ann\n,,@b,bob",
        "name api key group\nann @a red\nbob @b", "ann\t\t@a\t\tred\nbob \t @b"}) {
    EXPECT_EQ(members_in(text), "ann|@a+ bob|@b ") << text;
  }
  for (const char* text : {"\"Ann Lee\" @a red", "Ann Lee,@a,red", "Ann Lee\t@a\tred", "Ann Lee = @a red"}) {
    EXPECT_EQ(members_in(text), "Ann Lee|@a+ ") << text;
  }
  EXPECT_EQ(members_in("Jose\u0301 @a\nJos\u00E9 @b"), "Jos\u00E9|@a Jos\u00E9|@b ");
  EXPECT_EQ(members_in("ann @== red\nbob sk:x,y;z#@\ncy=@c=="), "ann|@==+ bob|sk:x,y;z#@ cy|@c== ");
  EXPECT_EQ(members_in("\"ann:\" @a"), "ann:|@a ");
  EXPECT_EQ(members_in("O'Neil @a"), "O'Neil|@a ");
}

TEST(KeysFile, TheRestIsRefusedWithItsLineAndNoKey) {
  for (const char* line : {"Ann Lee @a", "Ann Featherstonehaugh @a", "Ann Lee @a red", "ann hunter2", "@a ann", "@a",
                           "ann = ", "name key", "\"ann @a", ",@a", "ann @\u00E9", "ann,@ a"}) {
    const std::string error = members_in(std::string("bob @b\r\n") + line);
    EXPECT_THAT(error, testing::HasSubstr("line 2: ")) << line;
    EXPECT_THAT(error, testing::Not(testing::HasSubstr("0123456789"))) << line;
  }
  EXPECT_THAT(members_in(std::string("\xFF\xFE"
                                     "a\0 \0",
                                     6)),
              testing::HasSubstr("not UTF-8"));
  EXPECT_THAT(members_in("name key\nAnn Featherstonehaugh @a"), testing::HasSubstr("line 2: "));
  EXPECT_THAT(members_in("Jos\xE9 @a"), testing::HasSubstr("not UTF-8"));
}

}  // namespace
}  // namespace hearth::api
