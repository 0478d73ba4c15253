#include "cli/launch/launch.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <thread>

#include "base/check.h"
#include "base/platform.h"
#include "cli/launch/plans.h"
#include "cli/terminal/inert_text.h"
#include "io/file_system.h"

namespace hearth::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kKeptFor{30};
// Time to read a warning, before the client takes the screen.
constexpr std::chrono::seconds kWarningShown{3};
// A client whose opening prompt takes more than a third of the context has to compact after a few tool calls.
constexpr int64_t kOpeningsInContext = 3;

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
  return Endpoint{remote.base_url(), model->name, model->context_tokens, remote.api_key, model->lacks_tools};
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

// These two return whether they warned.
bool warn_of_no_tools(std::string_view agent, const Endpoint& endpoint) {
  if (!endpoint.lacks_tools) return false;
  fmt::print(stderr,
             "warning: {} has no tool calls, so the server will refuse each request in which {} offers tools; serve a "
             "model that has them, such as qwen3.5-4b or smollm3-3b\n",
             inert_line(endpoint.model), agent);
  return true;
}

bool warn_of_small_context(const Client& client, int64_t context_tokens) {
  const int64_t enough = std::max(client.least_context, client.opening_tokens * kOpeningsInContext);
  if (context_tokens >= enough) return false;
  const std::string reason = context_tokens < client.least_context
                                 ? fmt::format("refuses one under {}", client.least_context)
                                 : fmt::format("takes about {} before your first word", client.opening_tokens);
  fmt::print(stderr,
             "warning: the server's context is {} tokens, and {} {}; start the server with --ctx-size {} or more\n",
             context_tokens, client.program, reason, enough);
  return true;
}

void print_settings(const Endpoint& endpoint) {
  const auto row = [](std::string_view name, const std::string& value) { fmt::print("{:<20}{}\n", name, value); };
  row("OpenAI base URL", endpoint.url + "/v1");
  row("Anthropic base URL", endpoint.url);
  row("API key", endpoint.api_key.empty() ? "any text" : "the server's own");
  row("Model", inert_line(endpoint.model));
  row("Context tokens", std::to_string(endpoint.context_tokens));
  row("Reply tokens", std::to_string(reply_tokens(endpoint)));
}

Result<> become(const Client& client, std::vector<std::string> arguments) {
  std::string program(client.program);
  std::vector<char*> argv = {program.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  execvp(program.c_str(), argv.data());
  const int cause = errno;
  if (cause == ENOENT) return fail("{} is not on PATH; install it with `{}`", program, client.install);
  return fail("cannot run {}: {}", program, std::generic_category().message(cause));
}

}  // namespace

std::vector<std::string> launchable_clients() {
  std::vector<std::string> names;
  for (const Client& client : clients()) names.emplace_back(client.program);
  return names;
}

Result<> launch(const LaunchOptions& options) {
  exempt_loopback_from_proxy();
  const auto endpoint = ask_server(options.remote);
  HEARTH_TRY(endpoint);
  if (options.print) {
    print_settings(*endpoint);
    warn_of_no_tools("a client", *endpoint);
    return {};
  }
  const auto client = std::ranges::find(clients(), options.client, &Client::program);
  HEARTH_CHECK(client != clients().end());
  auto plan = client->plan(*endpoint);
  HEARTH_TRY(plan);
  for (const auto& [path, text] : plan->files) HEARTH_TRY(write_file(path, text));
  if (!plan->files.empty()) remove_unused_beside(plan->files.begin()->first.parent_path());
  for (const auto& [name, value] : plan->environment) setenv(name.c_str(), value.c_str(), 1);
  if (!plan->subcommand.empty() && (options.arguments.empty() || options.arguments.front().starts_with('-'))) {
    plan->arguments.insert(plan->arguments.begin(), plan->subcommand);
  }
  plan->arguments.insert(plan->arguments.end(), options.arguments.begin(), options.arguments.end());
  const bool no_tools = warn_of_no_tools(client->program, *endpoint);
  const bool cramped = warn_of_small_context(*client, endpoint->context_tokens);
  if ((no_tools || cramped) && isatty(STDERR_FILENO) != 0) std::this_thread::sleep_for(kWarningShown);
  return become(*client, std::move(plan->arguments));
}

}  // namespace hearth::cli
