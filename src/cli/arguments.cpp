// The commands and their flags. Each command has a plain struct of options, and knows nothing of the command line.
#include "cli/arguments.h"

#include <fmt/ranges.h>

#include "base/log.h"
#include "cli/bench/agent.h"
#include "cli/bench/engine.h"
#include "cli/cache/bucket.h"
#include "cli/chat/chat.h"
#include "cli/chat/saved_chat.h"
#include "cli/doctor/doctor.h"
#include "cli/flags/completions.h"
#include "cli/flags/man_page.h"
#include "cli/flags/qmlx.h"
#include "cli/flags/serve_flags.h"
#include "cli/flags/sources.h"
#include "cli/flags/values.h"
#include "cli/launch/launch.h"
#include "cli/models.h"
#include "cli/pull.h"
#include "cli/serve.h"
#include "cli/status.h"
#include "cli/terminal/output.h"
#include "engine/versions.h"
#include "models/aliases.h"

namespace hearth::cli {
namespace {

constexpr const char* kModelHelp = "A GGUF file, a folder, owner/repo[:QUANT], or an alias such as qwen3.5-0.8b";

constexpr const char* kDeletedChatsHelp = "The folder of `hearth chat`, where a deletion removes the saved chat too";

std::string version() {
  const engine::Versions all = engine::versions();
  return fmt::format("hearth {}\nlibllama build {}, with ggml {}", all.hearth, all.libllama, all.ggml);
}

void add_remote_flags(Command& command, Remote& remote) {
  command.flag("--url", text(remote.url, "URL"), "The server's address");
  command.flag("--api-key", text(remote.api_key, "KEY"), "The server's key, if it has one");
}

void add_chat_folder_flag(Command& command, std::filesystem::path& folder, const char* help) {
  folder = default_chat_folder();
  command.flag("--chat-dir", path(folder, "PATH"), help);
}

class CommandLine {
 public:
  CommandLine() : root_("hearth", "An LLM server that never makes a conversation start over.", version()) {
    root_.examples({"hearth serve                  # fetch a model, and serve it at http://127.0.0.1:8000",
                    "hearth launch claude          # run a coding agent against that server",
                    "hearth help serve             # the flags of one command"});
    add_serve();
    add_launch();
    add_chat();
    add_status();
    add_doctor();
    add_models();
    add_cache();
    add_bench();
    add_help();
  }

  int run(int argc, char** argv) {
    // CLI11 would read an argument such as [a,b] as a list, so the agent's do not pass through it.
    if (argc > 1 && argv[1] == std::string_view("launch")) {
      char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
      if (dashes != argv + argc) launch_.arguments.assign(dashes + 1, argv + argc);
      argc = static_cast<int>(dashes - argv);
    }
    std::vector<char*> words(argv, argv + argc);
    // `hearth help cache ls` is `hearth cache ls --help`.
    std::string help = "--help";
    if (argc > 1 && argv[1] == std::string_view("help") && (argc == 2 || argv[2][0] != '-')) {
      if (const auto known = root_.check_path({words.begin() + 2, words.end()}); !known)
        return report(known.error(), 2);
      words.erase(words.begin() + 1);
      words.push_back(help.data());
    }
    const auto command = root_.parse(static_cast<int>(words.size()), words.data());
    if (!command) return command.error();
    log::open_with(engine::versions().line());
    if (const auto read = read_sources(**command); !read) return report(read.error(), 2);
    const Result<> done = (*command)->run();
    return done ? 0 : report(done.error(), 1);
  }

 private:
  static int report(const Error& error, int code) {
    std::fflush(stdout);
    fmt::print(stderr, "hearth: {}\n", error.message);
    return code;
  }

  // Fills in what the command line left out, from the variables and then from the configuration file.
  Result<> read_sources(Command& command) {
    if (!command.has("--config")) return {};
    // A server's settings must not turn a prune of its own folder into one of the team's bucket, to its own size.
    const auto applies = [&](const std::string& flag) {
      return std::ranges::count(cache_commands_, &command) == 0 ||
             (flag != "--shared-cache" && (!bucket_ || !flag.starts_with("--cache-") || flag == "--cache-key-file"));
    };
    HEARTH_TRY(read_variables(command, shared_flags_, applies));
    HEARTH_TRY(read_qmlx_variables(command, notes_));
    std::vector<std::string> given = command.flags();
    std::erase_if(given, [&](const std::string& flag) { return !command.is_set(flag); });
    const auto config = read_config(command, *serve_command_, config_, applies);
    HEARTH_TRY(config);
    log::set_level(log_levels_.at(&command));
    if (!command.has("--ctx-size")) return {};
    const bool chats = &command == chat_command_;
    if (chats && chat_.model.empty()) return {};
    std::vector<std::string> names = more_models_;
    if (chats || common_.model) names.insert(names.begin(), chats ? chat_.model : *common_.model);
    auto models = settle_models(names.empty() ? config->models : names, common_, given, *config);
    HEARTH_TRY(models);
    serve_.models = std::move(*models);
    return {};
  }

  // All of serve's but qMLX's, so that `doctor` can be given the same line.
  void add_serve_flags(Command& command) {
    add_fleet_flags(command, serve_.fleet);
    add_server_flags(command, serve_.server);
    add_name_flag(command, common_.served_name);
    add_reply_flags(command, common_.defaults);
    add_service_flags(command, common_.service);
    add_chat_folder_flag(command, serve_.chat_folder, kDeletedChatsHelp);
    command.group("TRACING");
    command.flag("--trace", path(serve_.trace_folder, "DIR"),
                 "Write each request, its prompt, the model's output and the response there, in plain text");
    command.flag("--trace-size", byte_size(serve_.trace_bytes).showing("1G"),
                 "Of that folder, from which the oldest files go");
  }

  // A quiet command has output of its own, which the server's log would drown.
  Command& add(Command& parent, const char* name, const char* help, Action action, bool quiet = false) {
    Command& command = parent.add(name, help, [this, action = std::move(action)] {
      for (const std::string& note : notes_) log::info("{}", note);
      return action();
    });
    using enum log::Level;
    log::Level& level = log_levels_[&command] = quiet ? warning : info;
    command.flag("--log-level",
                 choice(level, {{"debug", debug}, {"info", info}, {"warning", warning}, {"error", error}}),
                 "What to log; debug includes libllama's lines, and quotes prompts");
    command.flag("--config", path(config_, "FILE"),
                 "A TOML file with any of serve's flags (default: ~/.config/hearth/config.toml)");
    return command;
  }

  void add_optional_model(Command& command) {
    command.argument("MODEL", text(common_.model, "MODEL"),
                     fmt::format("A GGUF file, a folder, owner/repo[:QUANT] or an alias (default: {})",
                                 fmt::join(models::kDefaultModels, ", or else ")),
                     false);
  }

  void add_serve() {
    Command& command = add(root_, "serve", "Serve models over HTTP", [this] { return serve(serve_); });
    add_optional_model(command);
    command.argument("MORE", words(more_models_, "MODEL"),
                     "Other models, loaded when they are asked for; an embedding model too", false);
    add_serve_flags(command);
    serve_command_ = &command;
    shared_flags_ = command.flags();
    shared_flags_.emplace_back("--url");
    add_qmlx_flags(command, notes_);
    command.examples({"hearth serve qwen3.5-122b --ctx-size 131072",
                      "hearth serve qwen3.5-122b qwen3.5-9b ./embedding.gguf --idle-unload 1800",
                      "HEARTH_API_KEY=secret hearth serve qwen3.5-9b --host 0.0.0.0   # any flag has such a variable"});
  }

  void add_launch() {
    Command& command = add(root_, "launch", "Start a coding agent on a running server", [this]() -> Result<> {
      if (launch_.print == launch_.client.empty()) return launch(launch_);
      return fail("give either --print or one of {}", fmt::join(launchable_clients(), ", "));
    });
    std::vector<std::pair<std::string, std::string>> clients;
    for (const std::string& name : launchable_clients()) clients.emplace_back(name, name);
    command.argument("CLIENT", choice(launch_.client, clients), "The agent; whatever follows -- goes to it", false);
    command.flag("--print", toggle(launch_.print), "Print the settings for any other client, and start none");
    command.hint("; if it is for the agent, put -- before it");
    add_remote_flags(command, launch_.remote);
    command.examples(
        {"hearth launch claude", "hearth launch codex --url 127.0.0.1:8095 -- resume --last", "hearth launch --print"});
  }

  void add_chat() {
    const auto action = [this]() -> Result<> {
      HEARTH_TRY(check_chat_flags());
      if (!chat_.model.empty()) chat_.served = serve_.models.front();
      return run_chat(chat_);
    };
    Command& command = add(root_, "chat", "Chat in the terminal", action, true);
    command.argument("MODEL", text(chat_.model, "MODEL"), "A model to serve in this process, in place of --url", false);
    add_remote_flags(command, chat_.remote);
    command.flag("--resume", toggle(chat_.resume), "Go on with the last chat, or with that of --name");
    command.flag("--name", text(chat_.name, "NAME"), "The chat's name (default: the date and time)");
    command.flag("--list", toggle(chat_.list), "List the saved chats");
    add_chat_folder_flag(command, chat_.folder, "Where chats are saved");
    command.flag("--system", text(chat_.system, "TEXT"), "The system text; empty for none");
    command.flag("--thinking", toggle(chat_.thinking), "Ask for reasoning, where that is not the model's default");
    command.flag("--no-thinking", toggle(chat_.no_thinking), "Ask for replies without reasoning");
    command.flag("--max-tokens", whole(chat_.settings.max_tokens, 1), "The longest reply");
    command.flag("--temperature", real(chat_.settings.temperature, 0, 2), "In place of the server's default");
    command.flag("--seed", whole(chat_.settings.seed, 0, INT64_MAX), "For sampling");
    chat_client_flags_ = command.flags();
    add_service_flags(command, common_.service);
    command.examples({"hearth chat                   # with the server at http://127.0.0.1:8000",
                      "hearth chat qwen3.5-0.8b      # with no server", "hearth chat --resume"});
    chat_command_ = &command;
  }

  // A flag that would do nothing is refused. Its variable is not, since that may be meant for another command.
  Result<> check_chat_flags() const {
    if (!chat_.model.empty() && chat_command_->on_command_line("--url")) return fail("give MODEL or --url, not both");
    if (chat_.thinking && chat_command_->on_command_line("--no-thinking")) {
      return fail("give --thinking or --no-thinking, not both");
    }
    for (const std::string& flag : chat_command_->flags()) {
      const bool for_service = std::ranges::count(chat_client_flags_, flag) == 0;
      if (chat_.model.empty() && for_service && chat_command_->on_command_line(flag)) {
        return fail("{} needs a MODEL, since a running server has settings of its own", flag);
      }
    }
    return {};
  }

  void add_status() {
    Command& command = add(root_, "status", "Show a running server's models, requests and reuse",
                           [this] { return show_status(remote_, json_); });
    add_remote_flags(command, remote_);
    command.flag("--json", toggle(json_), "Print JSON");
    command.examples({"hearth status --url 127.0.0.1:8095"});
  }

  void add_doctor() {
    const auto action = [this] {
      ReportOptions report{.json = json_, .secrets = {serve_.server.api_key}};
      for (const api::Member& member : serve_.server.members) report.secrets.push_back(member.key);
      return doctor(serve_.models[0].model, serve_.models[0].service, std::move(report));
    };
    Command& command = add(root_, "doctor", "Check that a model serves well on this machine", action, true);
    add_optional_model(command);
    command.flag("--json", toggle(json_), "Print JSON for a bug report, without keys or the home folder's path");
    add_serve_flags(command);
    add_qmlx_flags(command, notes_);
    command.examples({"hearth doctor qwen3.5-122b --ctx-size 131072   # with the flags that you give to serve",
                      "hearth doctor smollm3-3b --json                # for a bug report"});
  }

  void add_models() {
    Command& fetch = add(root_, "pull", "Download and convert a model, and print its path",
                         [this] { return pull(*serve_.models[0].model, serve_.models[0].service); });
    fetch.argument("MODEL", text(common_.model, "MODEL"), kModelHelp);
    add_service_flags(fetch, common_.service);
    fetch.examples(
        {"hearth pull qwen3.5-122b --ctx-size 65536   # the quantisation that serve would choose with these flags",
         "hearth pull unsloth/Qwen3.5-9B-GGUF:Q8_0"});
    Command& list =
        add(root_, "models", "List the models on disk, and the aliases", [this] { return list_models(json_); });
    list.flag("--json", toggle(json_), "Print JSON");
    list.examples({"hearth models --json", "hearth models rm qwen3.5-9b"});
    Command& remove = add(list, "rm", "Delete a model from the disk", [this] { return remove_model(*common_.model); });
    remove.argument("MODEL", text(common_.model, "MODEL"), "As `hearth models` lists it, or its alias");
    remove.examples({"hearth models rm unsloth/Qwen3.5-9B-GGUF:Q8_0"});
  }

  void add_cache() {
    Command& cache = root_.add("cache", "Show and tend the disk cache");
    const auto action = [&](const char* name, CacheAction which, const char* help) -> Command& {
      Command& command = add(cache, name, help, [this, which] {
        if (bucket_ && (conversations_.json || !conversations_.search.empty()))
          return Result<>(fail("--json and --search are for the local cache"));
        return bucket_ ? tend_bucket(which, *bucket_, store_) : tend_cache(which, store_, conversations_);
      });
      if (which < CacheAction::pin) add_shared_flag(command, bucket_);
      cache_commands_.push_back(&command);
      add_folder_flag(command, store_);
      return command;
    };
    Command& list = action("ls", CacheAction::ls, "List the conversations");
    list.flag("--search", text(conversations_.search, "WORDS"), "Only those that have all these words, and where");
    list.flag("--json", toggle(conversations_.json), "Print JSON");
    list.flag("--no-excerpts", toggle(conversations_.titles, false), "Show no titles");
    Command& remove = action("rm", CacheAction::rm, "Delete a conversation, with its text and its saved chat");
    add_chat_folder_flag(remove, conversations_.chat_folder, kDeletedChatsHelp);
    for (Command* change : {&action("pin", CacheAction::pin, "Keep a conversation from eviction and expiry"),
                            &action("unpin", CacheAction::unpin, "Let it be evicted again"), &remove}) {
      change->argument("ID", text(conversations_.id, "ID"), "As `ls` shows it");
      add_remote_flags(*change, conversations_.remote);
    }
    action("verify", CacheAction::verify, "Read every file, and set the damaged ones aside");
    Command& prune = action("prune", CacheAction::prune, "Remove what is expired, set aside or over the size");
    add_limit_flags(prune, store_);
    action("clear", CacheAction::clear, "Remove all state, the journal and the set-aside files");
    action("seal", CacheAction::seal, "Encrypt what is there with the key of --cache-key-file");
    cache.examples({"hearth cache ls", "hearth cache prune --cache-size 20G",
                    "hearth cache prune --shared-cache s3://team/hearth --cache-size 2T --cache-expiry 7"});
  }

  void add_bench() {
    Command& command = add(root_, "bench", "Time prefill, a follow-up and decoding", [this]() -> Result<> {
      if (bench_.model.empty()) return fail("bench needs a MODEL, or the word agent; see `hearth bench --help`");
      bench_.version = version();
      return bench(bench_);
    });
    command.argument("MODEL", text(bench_.model, "MODEL"),
                     "A model as for serve, or a synthetic shape: 0.8b or 122b-slice", false);
    command.flag("--depth", whole(bench_.depth, 0),
                 "Tokens in the context before each measurement, timed as the cold prefill");
    command.flag("--prefill", whole(bench_.prefill, 0), "Tokens to prefill");
    command.flag("--follow-up", whole(bench_.follow_up, 0), "New tokens in a follow-up");
    command.flag("--decode", whole(bench_.decode, 0), "Tokens to decode one by one");
    command.flag("--sequences", whole(bench_.sequences, 1, 64), "Also decode this many sequences at once");
    command.flag("--repeats", whole(bench_.repeats, 1), "Runs to take the median of");
    command.flag("--json", toggle(bench_.json), "Print JSON");
    add_engine_flags(command, bench_.weights, bench_.context.threads, bench_.context.kv_type);
    command.examples({"hearth bench 0.8b --depth 16384", "hearth bench agent --help"});
    add_agent_bench(command);
  }

  void add_agent_bench(Command& parent) {
    Command& command = add(parent, "agent", "Time an agent's conversation on any OpenAI-compatible server",
                           [this] { return bench_agent(agent_); });
    add_remote_flags(command, agent_.remote);
    command.flag("--model", text(agent_.model, "NAME"), "The model to ask for (default: the server's first)");
    command.flag("--turns", whole(agent_.turns, 1).showing(shown(kAgentTurns)), "User messages in the conversation");
    command.flag("--turn-tokens", whole(agent_.turn_tokens, 1).showing(shown(kAgentTurnTokens)), "Tokens in each");
    command.flag("--target", whole(agent_.target, 1), "Tokens in the last prompt, in place of one of the two above");
    command.flag("--system-tokens", whole(agent_.system_tokens, 1), "Tokens of system text");
    command.flag("--reply-tokens", whole(agent_.reply_tokens, 1), "The most tokens in a reply");
    command.flag("--repeat", whole(agent_.repeat, 1), "Only send one prompt of about this many tokens, twice");
    command.flag("--seed", whole(agent_.seed, 0, INT64_MAX), "Of the text (default: a new one, so the start is cold)");
    command.flag("--no-thinking", toggle(agent_.no_thinking), "Ask for replies without reasoning");
    command.flag("--json", toggle(agent_.json), "Print JSON");
    command.examples({"hearth bench agent --url 127.0.0.1:8080", "hearth bench agent --target 130000 --turns 40",
                      "hearth bench agent --repeat 32000 --json"});
  }

  void add_help() {
    const auto print = [](const std::string& text) {
      fmt::print("{}", text);
      return Result<>();
    };
    Command& help = root_.add("help", "Print the help of a command");
    // run() has taken these words before they are parsed.
    std::vector<std::string> commands;
    for (const Usage& one : root_.usage().subcommands) commands.push_back(one.path.substr(one.path.find(' ') + 1));
    help.argument("COMMAND", {.type = braced(commands), .set = [](const std::string& /*word*/) { return Result<>(); }},
                  "With its subcommand, if it has one", false);
    help.examples({"hearth help cache ls"});
    Command& complete = root_.add("completions", "Print a shell's completions",
                                  [this, print] { return print(completions(root_.usage(), shell_)); });
    complete.argument("SHELL", choice(shell_, {{"bash", Shell::bash}, {"zsh", Shell::zsh}, {"fish", Shell::fish}}), "");
    complete.examples({"source <(hearth completions bash)"});
    root_
        .add("manual", "Print the manual page",
             [this, print] { return print(man_page(root_.usage(), engine::versions().hearth)); })
        .examples({"hearth manual > hearth.1 && man ./hearth.1"});
  }

  Command root_;
  std::vector<std::string> shared_flags_;  // that have a variable, and apply to every command that takes them
  std::vector<std::string> notes_;         // logged once the level is known
  std::map<const Command*, log::Level> log_levels_;
  Command* serve_command_ = nullptr;
  const Command* chat_command_ = nullptr;
  std::vector<std::string> chat_client_flags_;
  bool json_ = false;
  ModelSettings common_;
  std::vector<std::string> more_models_;
  ServeOptions serve_;
  Shell shell_ = Shell::bash;
  LaunchOptions launch_;
  ChatOptions chat_;
  BenchOptions bench_;
  AgentBenchOptions agent_;
  std::string config_;
  Remote remote_;
  ConversationOptions conversations_;
  store::Options store_;
  std::optional<shared::Address> bucket_;
  std::vector<const Command*> cache_commands_;
};

}  // namespace

int run(int argc, char** argv) {
  return with_checked_output([&] { return CommandLine().run(argc, argv); });
}

}  // namespace hearth::cli
