#include "cli/flags/qmlx.h"

#include "base/platform.h"
#include "cache/placement.h"
#include "cli/flags/values.h"
#include "models/io/json.h"

namespace hearth::cli {
namespace {

struct Needless {
  const char* name;
  const char* type;
  const char* reason;
};

constexpr Needless kNeedless[] = {
    {"--continuous-batching", "", "requests are always batched, up to --max-num-seqs"},
    {"--enable-auto-tool-choice", "", "a model whose format has tools can always choose one"},
    {"--tool-call-parser", "NAME", "the model's chat format decides how tool calls are read"},
    {"--reasoning-parser", "NAME", "the model's chat format decides how reasoning is read"},
};

std::string no_meaning(std::string_view name, std::string_view reason) {
  return fmt::format("{} has no meaning here: {}", name, reason);
}

Result<> read_speculative_config(const std::string& text, Command& command, std::vector<std::string>& notes) {
  const models::Json config = io::parse_json<models::Json>(text);
  const std::string method = models::text_of(models::member(config, "method"));
  if (method.empty()) return fail(R"(give a JSON object such as {{"method": "mtp", "num_speculative_tokens": 3}})");
  const auto index = parse_choice(method, {"mtp", "suffix", "ngram", "lookup"});
  if (!index) return fail("the method {}", index.error().message);
  HEARTH_TRY(command.offer("--draft", *index == 0 ? "mtp" : "lookup"));
  for (const auto& item : config.items()) {
    if (item.key() == "method" || item.value().is_null()) continue;
    if (item.key() != "num_speculative_tokens") {
      notes.push_back(no_meaning(fmt::format("`{}` in --speculative-config", models::printable(item.key())),
                                 "only method and num_speculative_tokens are read"));
    } else if (const auto taken = command.offer("--draft-tokens", item.value().dump()); !taken) {
      return fail("num_speculative_tokens {}", taken.error().message);
    }
  }
  return {};
}

}  // namespace

void add_qmlx_flags(Command& command, std::vector<std::string>& notes) {
  command.group("FROM QMLX");
  const auto add_alias = [&](const char* name, const char* flag, const char* value) {
    const auto set = [&command, flag, value](const std::string& /*given*/) { return command.offer(flag, value); };
    command.flag(name, {.set = set}, fmt::format("As {} {}", flag, value));
  };
  // In qMLX too, a --disable beats its --enable.
  add_alias("--disable-prefix-cache", "--reuse", "off");
  add_alias("--enable-prefix-cache", "--reuse", "on");
  add_alias("--disable-disk-kv-restore", "--cache-size", "0");
  command.flag("--enable-disk-kv-restore", {.set = [](const std::string& /*given*/) { return Result<>(); }},
               "Restore state from the disk, which is the default");

  const auto set_interval = [&command](const std::string& text) {
    return parse_whole(text, 0, kMostTokens).and_then([&](size_t tokens) {
      if (tokens == 0) return command.offer("--cache-size", "0");
      return command.offer("--snapshot-interval", shown(std::max(tokens, 4 * cache::kSlack)));
    });
  };
  command.flag("--kv-disk-checkpoint-interval", {"N", "", set_interval}, "As --snapshot-interval; 0 is --cache-size 0");
  const auto set_memory = [&command](const std::string& text) {
    return parse_whole(text, 1, INT32_MAX).and_then([&](auto) { return command.offer("--cache-ram", text + 'M'); });
  };
  command.flag("--cache-memory-mb", {"N", "", set_memory}, "As --cache-ram, in MiB");
  const auto set_draft = [&](const std::string& text) { return read_speculative_config(text, command, notes); };
  command.flag("--speculative-config", {"JSON", "", set_draft}, "As --draft and --draft-tokens");

  for (const Needless& flag : kNeedless) {
    const auto note = [&notes, flag](const std::string& /*given*/) {
      notes.push_back(no_meaning(flag.name, flag.reason));
      return Result<>();
    };
    command.flag(flag.name, {flag.type, "", note}, fmt::format("Not needed: {}", flag.reason));
  }
}

Result<> read_qmlx_variables(Command& command, std::vector<std::string>& notes) {
  const auto offer = [&](const char* name, const char* flag, const std::optional<std::string>& value) -> Result<> {
    const auto taken = value ? command.offer(flag, *value) : Result<>();
    if (!taken) return fail("{}: {}", name, taken.error().message);
    return {};
  };
  HEARTH_TRY(offer("QMLX_API_KEY", "--api-key", env("QMLX_API_KEY")));
  HEARTH_TRY(offer("QMLX_MAX_REQUEST_BYTES", "--max-request-bytes", env("QMLX_MAX_REQUEST_BYTES")));
  auto capacity = env("QMLX_KV_CHECKPOINT_MAX_BYTES");
  if (capacity && parse_whole(*capacity, INT64_MIN, 0)) capacity = "unlimited";
  HEARTH_TRY(offer("QMLX_KV_CHECKPOINT_MAX_BYTES", "--cache-size", capacity));

  const std::vector<std::string> flags = command.flags();
  if (env("QMLX_KV_CHECKPOINT_LOW_WATER") && std::ranges::count(flags, "--cache-size") > 0) {
    notes.push_back(no_meaning("QMLX_KV_CHECKPOINT_LOW_WATER", "the cache evicts only what the next write needs"));
  }
  return {};
}

}  // namespace hearth::cli
