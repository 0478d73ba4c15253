#include "cli/flags/sources.h"

#include <algorithm>

#include "base/platform.h"
#include "base/text.h"
#include "io/paths.h"

namespace hearth::cli {
namespace {

// An empty variable for one of these is refused like an empty flag, since to ignore it would leave the server open.
constexpr std::string_view kProtectingFlags[] = {"--api-key", "--api-keys", "--cache-key-file"};

std::string variable_for(std::string_view flag) {
  std::string name = "HEARTH" + upper_case(flag.substr(1));
  std::ranges::replace(name, '-', '_');
  return name;
}

// Where a program on this machine finds the server that the file describes.
std::string own_url(const ConfigFile& config) {
  const auto value = [&](const char* flag, const char* otherwise) {
    const std::string* given = config.value_of(flag);
    return env(variable_for(flag).c_str()).value_or(given != nullptr ? *given : otherwise);
  };
  std::string host = value("--host", "");
  if (host.empty() || host == "0.0.0.0") host = "127.0.0.1";
  if (host.find(':') != std::string::npos) host = host == "::" ? "[::1]" : '[' + host + ']';
  return fmt::format("http://{}:{}", host, value("--port", "8000"));
}

}  // namespace

Result<> read_variables(Command& command, const std::vector<std::string>& flags, const Applies& applies) {
  for (const std::string& flag : flags) {
    const std::string name = variable_for(flag);
    const auto value = env(name.c_str(), /*empty_counts=*/std::ranges::count(kProtectingFlags, flag) > 0);
    const auto taken = value && applies(flag) ? command.offer(flag, *value) : Result<>();
    if (!taken) return fail("{}: {}", name, taken.error().message);
  }
  return {};
}

Result<ConfigFile> read_config(Command& command, Command& serve, std::string path, const Applies& applies) {
  if (path.empty() && !io::is_file(ConfigFile::usual_path())) return ConfigFile();
  if (path.empty()) path = ConfigFile::usual_path();
  auto config = ConfigFile::read(path);
  HEARTH_TRY(config);
  const bool is_for_other_server = command.is_set("--url");
  for (const Setting& setting : config->settings) {
    const bool is_known = serve.has(setting.flag) || setting.flag == "--url";
    // The file's key goes to no server but the file's.
    const bool is_withheld = setting.flag == "--api-key" && is_for_other_server;
    if (is_known && (!command.has(setting.flag) || !applies(setting.flag) || is_withheld)) continue;
    const auto taken = (is_known ? command : serve).offer(setting);
    if (!taken) return fail("{}: {}", path, taken.error().message);
  }
  HEARTH_TRY(command.offer("--url", own_url(*config)));
  return config;
}

}  // namespace hearth::cli
