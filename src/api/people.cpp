#include "api/people.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>

namespace hearth::api {
namespace {

bool is_printable(std::string_view word) {
  return std::ranges::all_of(word, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

Result<std::vector<Member>> read_members(const std::filesystem::path& file) {
  std::ifstream in(file);
  if (!in) return fail("cannot read {}", file.string());
  std::vector<Member> members;
  std::map<Group, std::string> groups;
  size_t number = 0;
  for (std::string line; std::getline(in, line);) {
    const auto wrong = [&](std::string_view why) { return fail("{}, line {}: {}", file.string(), number, why); };
    if (++number == 1 && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    std::istringstream text(line);
    std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
    words.erase(std::ranges::find_if(words, [](const std::string& word) { return word[0] == '#'; }), words.end());
    if (words.empty()) continue;
    if (words.size() < 2 || words.size() > 3) return wrong("write NAME KEY, or NAME KEY GROUP");
    if (!std::ranges::all_of(words, is_printable)) return wrong("names, keys and groups must be printable ASCII");

    const std::string group = words.size() == 3 ? "group " + words[2] : "person " + words[0];
    const Member member{{words[0], Group::named(group)}, words[1]};
    if (groups.try_emplace(member.person.group, group).first->second != group) {
      return wrong("its group has the same hash as another; rename one of them");
    }
    for (const Member& other : members) {
      if (other.key == member.key) return wrong("an earlier line has the same key");
      if (other.person.name == member.person.name && other.person.group != member.person.group) {
        return wrong("an earlier line puts this name in another group");
      }
    }
    members.push_back(member);
  }
  if (members.empty()) return fail("{} names nobody; write a line NAME KEY for each person", file.string());
  return members;
}

}  // namespace hearth::api
