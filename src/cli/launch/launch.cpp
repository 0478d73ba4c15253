#include "cli/launch/launch.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/check.h"
#include "base/platform.h"
#include "cli/launch/plans.h"
#include "io/file_system.h"

namespace hearth::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kKeptFor{30};

// A proxy cannot reach this machine's loopback, and the clients do not make the exception themselves.
void exempt_loopback_from_proxy() {
  const auto proxies = {"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"};
  if (std::ranges::none_of(proxies, [](const char* name) { return env(name).has_value(); })) return;
  const std::string listed = env("no_proxy").value_or(env("NO_PROXY").value_or(""));
  if (listed == "*") return;
  const std::string hosts = listed + (listed.empty() ? "" : ",") + "127.0.0.1,localhost,::1";
  for (const char* name : {"no_proxy", "NO_PROXY"}) setenv(name, hosts.c_str(), 1);
}

Result<Endpoint> ask_server(const Remote& remote) {
  const auto model = ask_model(remote);
  HEARTH_TRY(model);
  if (model->context_tokens == 0) {
    return fail("{}/v1/models gives no context size; is that a Hearth server?", remote.base_url());
  }
  return Endpoint{remote.base_url(), model->name, model->context_tokens, remote.api_key};
}

// By renaming, since a client that started a moment ago may be reading the file.
Result<> write_file(const fs::path& path, const std::string& text) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  // The file may hold a key.
  if (!error) fs::permissions(path.parent_path(), fs::perms::owner_all, error);
  if (error) return fail("cannot write {}: {}", path.string(), error.message());
  return io::replace_file(path, text, io::Access::owner);
}

// Every new address, model or key makes another folder, and each launch renews its own.
void remove_unused_beside(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator other(folder.parent_path(), error), end; !error && other != end; other.increment(error)) {
    std::error_code ignored;
    const auto written = other->last_write_time(ignored);
    if (!ignored && fs::file_time_type::clock::now() - written > kKeptFor) fs::remove_all(other->path(), ignored);
  }
}

Result<> become(const Client& client, std::vector<std::string> arguments) {
  std::string program(client.program);
  std::vector<char*> argv = {program.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  execvp(program.c_str(), argv.data());
  const int cause = errno;
  if (cause == ENOENT) return fail("{} is not on PATH; install it with `npm install -g {}`", program, client.package);
  return fail("cannot run {}: {}", program, std::generic_category().message(cause));
}

}  // namespace

std::vector<std::string> launchable_clients() {
  std::vector<std::string> names;
  for (const Client& client : clients()) names.emplace_back(client.program);
  return names;
}

Result<> launch(const LaunchOptions& options) {
  const auto client = std::ranges::find(clients(), options.client, &Client::program);
  HEARTH_CHECK(client != clients().end());
  exempt_loopback_from_proxy();
  auto plan = ask_server(options.remote).and_then(client->plan);
  HEARTH_TRY(plan);
  for (const auto& [path, text] : plan->files) HEARTH_TRY(write_file(path, text));
  if (!plan->files.empty()) remove_unused_beside(plan->files.begin()->first.parent_path());
  for (const auto& [name, value] : plan->environment) setenv(name.c_str(), value.c_str(), 1);
  plan->arguments.insert(plan->arguments.end(), options.arguments.begin(), options.arguments.end());
  return become(*client, std::move(plan->arguments));
}

}  // namespace hearth::cli
