#include "cli/launch/plans.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/hash.h"
#include "base/platform.h"

namespace hearth::cli {
namespace {

using Settings = nlohmann::ordered_json;
namespace fs = std::filesystem;

// Clients insist on a key, and the one that the user has for their maker's service should not be sent here.
std::string key_of(const Endpoint& endpoint) { return endpoint.api_key.empty() ? "hearth" : endpoint.api_key; }

#ifdef __APPLE__
constexpr const char* kQwenSystemSettings = "/Library/Application Support/QwenCode/settings.json";
#else
constexpr const char* kQwenSystemSettings = "/etc/qwen-code/settings.json";
#endif

// A cold prompt on a slow machine can take 20 minutes, and the reply as long again.
constexpr int kPatienceSeconds = 3600;

// For a balancer, from an agent that sends no id of its conversation. It is the same for each start in one folder, so
// that a resumed conversation goes to the replica that has it.
Settings affinity_header() {
  std::error_code ignored;
  const Hash place = Hasher().add(home_dir().string()).add(fs::current_path(ignored).string()).digest();
  return {{"X-Hearth-Affinity", place.hex()}};
}

// Named by its contents, so that clients of different servers can start together.
std::string add_file(LaunchPlan& plan, std::string_view name, std::string text) {
  const fs::path path = user_cache_dir() / "launch" / Hasher().add(text).digest().hex().substr(0, 16) / name;
  plan.files[path] = std::move(text);
  return path.string();
}

// For a layer of configuration that has room for one document, and may hold the user's already.
Result<std::string> merge_over(const std::string& theirs, const std::string& source, const Settings& ours) {
  Settings merged =
      theirs.empty() ? Settings::object() : Settings::parse(theirs, nullptr, false, /*ignore_comments=*/true);
  if (!merged.is_object()) return fail("{} is not a JSON object, so Hearth cannot add its settings to it", source);
  merged.merge_patch(ours);
  return merged.dump();
}

Result<LaunchPlan> plan_claude(const Endpoint& endpoint) {
  std::map<std::string, std::string> variables = {
      {"ANTHROPIC_BASE_URL", endpoint.url},
      {"ANTHROPIC_AUTH_TOKEN", key_of(endpoint)},
      {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(endpoint.context_tokens)},
      {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(reply_tokens(endpoint))}};
  for (const char* name : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
                           "ANTHROPIC_DEFAULT_HAIKU_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"}) {
    variables[name] = endpoint.model;
  }
  for (const char* name :
       {"ANTHROPIC_API_KEY", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"}) {
    variables[name] = "";
  }
  // The `env` of a settings file beats the environment, and --settings beats the file.
  LaunchPlan plan{.environment = variables};
  const std::string settings = Settings{{"env", variables}}.dump();
  plan.arguments = {"--settings", endpoint.api_key.empty() ? settings : add_file(plan, "settings.json", settings)};
  return plan;
}

Result<LaunchPlan> plan_codex(const Endpoint& endpoint) {
  Settings settings = {{"model_provider", "hearth"},
                       {"model_providers.hearth.name", "Hearth"},
                       {"model_providers.hearth.base_url", endpoint.url + "/v1"},
                       {"model_providers.hearth.wire_api", "responses"},
                       {"model", endpoint.model},
                       {"model_context_window", endpoint.context_tokens}};
  LaunchPlan plan;
  if (!endpoint.api_key.empty()) {
    settings["model_providers.hearth.env_key"] = "HEARTH_API_KEY";
    plan.environment["HEARTH_API_KEY"] = endpoint.api_key;
  }
  // A JSON string or number is also a TOML one.
  for (const auto& setting : settings.items()) {
    plan.arguments.insert(plan.arguments.end(), {"-c", setting.key() + '=' + setting.value().dump()});
  }
  return plan;
}

Result<LaunchPlan> plan_opencode(const Endpoint& endpoint) {
  const Settings model = {{"name", endpoint.model},
                          {"reasoning", true},
                          {"limit", {{"context", endpoint.context_tokens}, {"output", reply_tokens(endpoint)}}}};
  const Settings provider = {{"name", "Hearth"},
                             {"npm", "@ai-sdk/openai-compatible"},
                             {"options", {{"baseURL", endpoint.url + "/v1"}, {"apiKey", key_of(endpoint)}}},
                             {"models", {{endpoint.model, model}}}};
  const std::string name = "hearth/" + endpoint.model;
  constexpr const char* kVariable = "OPENCODE_CONFIG_CONTENT";
  const auto config = merge_over(env(kVariable).value_or(""), kVariable,
                                 {{"provider", {{"hearth", provider}}}, {"model", name}, {"small_model", name}});
  HEARTH_TRY(config);
  return LaunchPlan{.environment = {{kVariable, *config}}};
}

Result<LaunchPlan> plan_pi(const Endpoint& endpoint) {
  const Settings model = {{"id", endpoint.model},
                          {"name", endpoint.model},
                          {"reasoning", true},
                          {"input", Settings::array({"text"})},
                          {"cost", {{"input", 0}, {"output", 0}, {"cacheRead", 0}, {"cacheWrite", 0}}},
                          {"contextWindow", endpoint.context_tokens},
                          {"maxTokens", reply_tokens(endpoint)},
                          {"thinkingLevelMap", {{"off", "none"}}}};
  const Settings provider = {{"name", "Hearth"},
                             {"baseUrl", endpoint.url + "/v1"},
                             {"apiKey", key_of(endpoint)},
                             {"api", "openai-completions"},
                             {"headers", affinity_header()},
                             {"models", Settings::array({model})}};
  LaunchPlan plan;
  const std::string extension = add_file(
      plan, "hearth.js", fmt::format("export default (pi) => pi.registerProvider('hearth', {});\n", provider.dump()));
  plan.arguments = {"--extension", extension, "--provider", "hearth", "--model", endpoint.model};
  return plan;
}

// Only a settings file can give the context size, and only the system's beats the user's.
Result<LaunchPlan> plan_qwen(const Endpoint& endpoint) {
  constexpr const char* kSettings = "QWEN_CODE_SYSTEM_SETTINGS_PATH";
  constexpr const char* kDefaults = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";
  const fs::path system_settings = env(kSettings).value_or(kQwenSystemSettings);
  std::ostringstream theirs;
  theirs << std::ifstream(system_settings).rdbuf();
  const auto settings =
      merge_over(theirs.str(), system_settings.string(),
                 {{"model",
                   {{"generationConfig",
                     {{"contextWindowSize", endpoint.context_tokens}, {"customHeaders", affinity_header()}}}}}});
  HEARTH_TRY(settings);

  LaunchPlan plan{
      .arguments = {"--auth-type", "openai", "--model", endpoint.model, "--openai-base-url", endpoint.url + "/v1"}};
  if (endpoint.api_key.empty()) {
    plan.arguments.insert(plan.arguments.end(), {"--openai-api-key", key_of(endpoint)});
  } else {
    plan.environment["OPENAI_API_KEY"] = endpoint.api_key;
  }
  plan.environment[kSettings] = add_file(plan, "settings.json", *settings);
  // These are otherwise looked for beside the settings.
  plan.environment[kDefaults] = env(kDefaults).value_or(system_settings.parent_path() / "system-defaults.json");
  // By default it ends any reply after 15 minutes, however lively the stream.
  plan.environment["QWEN_STREAM_MAX_LIFETIME_MS"] = env("QWEN_STREAM_MAX_LIFETIME_MS").value_or("0");
  return plan;
}

// The managed folder is Hermes's only layer over the user's file. When Hermes saves that file it drops every key that
// the layer has, so the layer holds a provider of our own and nothing else.
Result<LaunchPlan> plan_hermes(const Endpoint& endpoint) {
  constexpr const char* kManaged = "HERMES_MANAGED_DIR";
  const fs::path managed = env(kManaged).value_or("/etc/hermes");
  std::error_code ignored;
  if (fs::exists(managed / "config.yaml", ignored) || fs::exists(managed / ".env", ignored)) {
    return fail("Hearth's settings for Hermes would replace those in {}; add a provider with `hearth launch --print`",
                managed.string());
  }
  const Settings provider = {{"base_url", endpoint.url + "/v1"},
                             {"key_env", "HEARTH_API_KEY"},
                             {"api_mode", "chat_completions"},
                             {"default_model", endpoint.model},
                             {"extra_headers", affinity_header()},
                             {"models", {{endpoint.model, {{"context_length", endpoint.context_tokens}}}}}};
  LaunchPlan plan{.arguments = {"--provider", "hearth", "--model", endpoint.model}};
  // JSON is also YAML.
  const fs::path file = add_file(plan, "config.yaml", Settings{{"providers", {{"hearth", provider}}}}.dump());
  plan.environment = {{kManaged, file.parent_path().string()}, {"HEARTH_API_KEY", key_of(endpoint)}};
  // Without this, a Hermes that has no other provider starts its setup.
  plan.environment["OPENAI_BASE_URL"] = env("OPENAI_BASE_URL").value_or(endpoint.url + "/v1");
  return plan;
}

// OpenClaw reads one file, so ours includes the user's. It does not write to an included file in another folder.
Result<LaunchPlan> plan_openclaw(const Endpoint& endpoint) {
  constexpr const char* kConfig = "OPENCLAW_CONFIG_PATH";
  constexpr const char* kRoots = "OPENCLAW_INCLUDE_ROOTS";
  const Settings model = {{"id", endpoint.model},
                          {"name", endpoint.model},
                          {"reasoning", true},
                          {"contextWindow", endpoint.context_tokens},
                          {"maxTokens", reply_tokens(endpoint)}};
  const Settings provider = {{"baseUrl", endpoint.url + "/v1"}, {"apiKey", "${HEARTH_API_KEY}"},
                             {"api", "openai-completions"},     {"timeoutSeconds", kPatienceSeconds},
                             {"headers", affinity_header()},    {"models", Settings::array({model})}};
  Settings config = {{"models", {{"providers", {{"hearth", provider}}}}},
                     {"agents", {{"defaults", {{"model", {{"primary", "hearth/" + endpoint.model}}}}}}}};
  // A gateway that is already running has its own settings, and `chat` does without one.
  LaunchPlan plan{.subcommand = "chat"};
  // It blanks the key wherever that occurs in a saved conversation. With the provider's name blanked, it would take the
  // replies for another model's, and rewrite them.
  plan.environment["HEARTH_API_KEY"] = endpoint.api_key.empty() ? "this-server-needs-no-key" : endpoint.api_key;

  const auto path_in = [](const char* variable, const fs::path& otherwise) {
    const std::string path = env(variable).value_or(otherwise.string());
    return path.starts_with("~/") ? home_dir() / path.substr(2) : fs::path(path);
  };
  const std::string profile = env("OPENCLAW_PROFILE").value_or("default");
  const fs::path state =
      path_in("OPENCLAW_STATE_DIR",
              path_in("OPENCLAW_HOME", home_dir()) / (profile == "default" ? ".openclaw" : ".openclaw-" + profile));
  std::error_code missing;
  const fs::path theirs = fs::canonical(path_in(kConfig, state / "openclaw.json"), missing);
  if (!missing) {
    config["$include"] = theirs.string();
    const auto roots = env(kRoots);
    plan.environment[kRoots] = theirs.parent_path().string() + (roots ? ":" + *roots : "");
  }
  plan.environment["OPENCLAW_STATE_DIR"] = state.string();
  plan.environment[kConfig] = add_file(plan, "openclaw.json", config.dump());
  return plan;
}

// Cline saves a provider or a key that its flags name, so it gets a file of providers in place of the user's.
Result<LaunchPlan> plan_cline(const Endpoint& endpoint) {
  constexpr const char* kProvider = "openai-compatible";
  const Settings settings = {
      {"provider", kProvider},       {"baseUrl", endpoint.url + "/v1"},          {"apiKey", key_of(endpoint)},
      {"model", endpoint.model},     {"contextWindow", endpoint.context_tokens}, {"maxTokens", reply_tokens(endpoint)},
      {"headers", affinity_header()}};
  const Settings entry = {{"settings", settings}, {"updatedAt", "1970-01-01T00:00:00Z"}, {"tokenSource", "manual"}};
  const Settings providers = {{"version", 1}, {"lastUsedProvider", kProvider}, {"providers", {{kProvider, entry}}}};
  // Keeps a run out of Cline's shared background process, the hub. Its terminal interface uses the hub regardless.
  LaunchPlan plan{.environment = {{"CLINE_SESSION_BACKEND_MODE", "local"}}};
  plan.environment["CLINE_PROVIDER_SETTINGS_PATH"] = add_file(plan, "providers.json", providers.dump());
  return plan;
}

constexpr Client kClients[] = {{"claude", "npm install -g @anthropic-ai/claude-code", plan_claude, 13000},
                               {"codex", "npm install -g @openai/codex", plan_codex, 10000},
                               {"opencode", "npm install -g opencode-ai", plan_opencode, 8000},
                               {"pi", "npm install -g @earendil-works/pi-coding-agent", plan_pi, 2000},
                               {"qwen", "npm install -g @qwen-code/qwen-code", plan_qwen, 20000},
                               {"hermes", "pip install hermes-agent", plan_hermes, 14000, 64000},
                               {"openclaw", "npm install -g openclaw", plan_openclaw, 13000},
                               {"cline", "npm install -g cline", plan_cline, 6000}};

}  // namespace

int64_t reply_tokens(const Endpoint& endpoint) { return std::min<int64_t>(32000, endpoint.context_tokens / 4); }

std::span<const Client> clients() { return kClients; }

}  // namespace hearth::cli
