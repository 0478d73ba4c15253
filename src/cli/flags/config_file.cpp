#include "cli/flags/config_file.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "base/platform.h"
#include "io/file.h"

namespace hearth::cli {
namespace {

Setting setting_of(const CLI::ConfigItem& item) {
  const std::string key = item.name.substr(item.name.starts_with("--") ? 2 : 0);
  const size_t end = key.find_first_of(" \t:");
  std::string flag = "--" + key.substr(0, end);
  std::ranges::replace(flag, '_', '-');
  return {std::move(flag), item.inputs, end != std::string::npos};
}

}  // namespace

std::filesystem::path ConfigFile::usual_path() {
  return std::filesystem::path(env("XDG_CONFIG_HOME").value_or(home_dir() / ".config")) / "hearth/config.toml";
}

Result<ConfigFile> ConfigFile::read(const std::string& path) {
  const auto text = io::read_text(path);
  HEARTH_TRY(text);
  if (text->find('\0') != std::string::npos)
    return fail("{}: it is not UTF-8; save it as that, and not as UTF-16", path);
  std::istringstream lines(text->substr(text->starts_with("\xEF\xBB\xBF") ? 3 : 0));
  std::vector<CLI::ConfigItem> items;
  try {
    items = CLI::ConfigTOML().from_config(lines);
  } catch (const std::exception& error) {
    return fail("{}: {}", path, error.what());
  }
  ConfigFile file{.path = path};
  for (const CLI::ConfigItem& item : items) {
    // CLI11 marks where each section begins and ends.
    const bool is_edge = item.name == "++" || item.name == "--";
    if (item.parents.empty() && item.name == "models") {
      file.models = item.inputs;
    } else if (item.parents.empty()) {
      file.settings.push_back(setting_of(item));
    } else if (item.parents[0] != "model" || (item.parents.size() == 1 && !is_edge)) {
      return fail("{}: the only sections are those of models, as in [model.qwen3.5-9b], and not [{}]", path,
                  item.parents[0]);
    } else if (!is_edge) {
      // A name with a dot in it may lack its quotes.
      file.sections[fmt::to_string(fmt::join(std::span(item.parents).subspan(1), "."))].push_back(setting_of(item));
    }
  }
  return file;
}

const std::string* ConfigFile::value_of(std::string_view flag) const {
  const auto found = std::ranges::find(settings, flag, &Setting::flag);
  return found != settings.end() && found->values.size() == 1 ? found->values.data() : nullptr;
}

}  // namespace hearth::cli
