// The configuration file: flags as TOML, the models to serve, and a section for each model that has settings of its
// own. For the main thread.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/result.h"

namespace hearth::cli {

// One `key = value`.
struct Setting {
  std::string flag;  // such as "--ctx-size"
  std::vector<std::string> values;
  bool malformed = false;  // its line has no =, so all but the flag may be a secret
};

struct ConfigFile {
  // The file that is read where none is named. It need not exist.
  static std::filesystem::path usual_path();
  static Result<ConfigFile> read(const std::string& path);

  // The one value of a flag outside the sections, or else nothing.
  const std::string* value_of(std::string_view flag) const;

  std::string path;
  std::vector<std::string> models;
  std::vector<Setting> settings;
  std::map<std::string, std::vector<Setting>> sections;  // by the NAME of [model.NAME]
};

}  // namespace hearth::cli
