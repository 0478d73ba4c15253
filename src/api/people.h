// The file of --api-keys. Safe from any thread.
#pragma once

#include <filesystem>
#include <vector>

#include "base/people.h"
#include "base/result.h"

namespace hearth::api {

struct Member {
  Person person;
  std::string key;
};

// Each line is NAME KEY, and perhaps GROUP, with spaces, tabs or one of `,;:=` between them. A name may have several
// keys. No error quotes a key.
Result<std::vector<Member>> read_members(const std::filesystem::path& file);

}  // namespace hearth::api
