// The only file that includes CLI11, which is slow to compile. Each subcommand has a plain struct of options.
#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "base/log.h"
#include "base/platform.h"
#include "cli/bench.h"
#include "cli/cache.h"
#include "cli/launch.h"
#include "cli/serve.h"

namespace hearth::cli {
namespace {

constexpr size_t kMostTokens = size_t{1} << 24;

template <class Value>
void add_choice(CLI::App& app, const char* flag, Value& value, std::vector<std::pair<std::string, Value>> choices,
                const char* help) {
  std::vector<std::string> names;
  std::string current;
  for (const auto& [name, choice] : choices) {
    names.push_back(name);
    if (choice == value && current.empty()) current = name;
  }
  const auto set = [&value, choices = std::move(choices)](const std::string& name) {
    value = std::ranges::find(choices, name, &std::pair<std::string, Value>::first)->second;
  };
  app.add_option_function<std::string>(flag, set, help)
      ->check(CLI::IsMember(names))
      ->default_str(current)
      ->type_name("");
}

template <class Bytes>
CLI::Option* add_size(CLI::App& app, const char* flag, Bytes& bytes, const char* help) {
  const auto set = [&bytes, flag](const std::string& text) {
    const auto size = parse_size(text);
    if (!size) throw CLI::ValidationError(flag, size.error().message);
    bytes = *size;
  };
  return app.add_option_function<std::string>(flag, set, help)->type_name("SIZE");
}

void add_engine_flags(CLI::App& app, engine::ModelOptions& model, int& threads, engine::KvType& kv_type) {
  threads = compute_threads();
  app.add_option("--threads", threads, "CPU threads for the model")->check(CLI::Range(1, 512))->capture_default_str();
  app.add_option("--gpu-layers", model.gpu_layers, "Layers to put on the GPU (default: all, where there is one)");
  add_choice(app, "--kernels", model.own_kernels, {{"hearth", true}, {"ggml", false}}, "Whose CPU kernels run");
  using enum engine::KvType;
  add_choice(app, "--kv-cache-dtype", kv_type,
             {{"f16", f16}, {"q8_0", q8_0}, {"q4_0", q4_0}, {"int8", q8_0}, {"int4", q4_0}},
             "The type of attention's state; the recurrent state is always exact");
}

void add_folder_flag(CLI::App& app, store::Options& store) {
  store.cache_dir = user_cache_dir();
  app.add_option("--cache-dir", store.cache_dir, "The folder that holds hearth-store")->capture_default_str();
}

void add_limit_flags(CLI::App& app, store::Options& store) {
  add_size(app, "--cache-size", store.capacity, "Disk for the cache, in bytes or as in 100G; 0 for none")
      ->default_str("100G");
  const auto set_days = [&store](double days) { store.expiry = static_cast<int64_t>(std::ceil(days * kDay)); };
  app.add_option_function<double>("--cache-expiry", set_days, "Days after which an unused entry goes; 0 for never")
      ->check(CLI::Range(0.0, 1e5))
      ->default_str("30")
      ->type_name("DAYS");
}

class CommandLine {
 public:
  CommandLine() : app_("An LLM server that never makes a conversation start over.", "hearth") {
    app_.set_version_flag("--version", "hearth " HEARTH_VERSION);
    app_.require_subcommand(1);
    app_.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
      return fmt::format("hearth: {}; see --help\n", error.what());
    });
    add_serve();
    add_launch();
    add_bench();
    add_cache();
  }

  int run(int argc, char** argv) {
    // CLI11 would read an argument such as [a,b] as a list, so the agent's do not pass through it.
    if (argc > 1 && argv[1] == std::string_view("launch")) {
      char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
      if (dashes != argv + argc) launch_.arguments.assign(dashes + 1, argv + argc);
      argc = static_cast<int>(dashes - argv);
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    log::set_level(log_level_);
    const Result<> done = action_();
    if (!done) fmt::print(stderr, "hearth: {}\n", done.error().message);
    return done ? 0 : 1;
  }

 private:
  CLI::App& add(CLI::App& parent, const char* name, const char* help, std::function<Result<>()> action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.callback([this, action = std::move(action)] { action_ = action; });
    using enum log::Level;
    add_choice(command, "--log-level", log_level_,
               {{"debug", debug}, {"info", info}, {"warning", warning}, {"error", error}},
               "What to log; debug includes libllama's lines");
    return command;
  }

  void add_serve() {
    CLI::App& app = add(app_, "serve", "Serve a model over HTTP", [this] { return serve(serve_); });
    scheduler::Options& service = serve_.service;
    app.add_option("MODEL", serve_.model, "A GGUF file, a folder, owner/repo[:QUANT], or an alias such as qwen3.5-0.8b")
        ->required();
    app.add_option("--host", serve_.server.host, "The address to listen on")->capture_default_str();
    app.add_option("--port", serve_.server.port, "The port; 0 for any free one")
        ->check(CLI::Range(0, 65535))
        ->capture_default_str();
    app.add_option("--keep-alive", serve_.server.keep_alive_seconds,
                   "Seconds between signs of life to a client that waits")
        ->check(CLI::Range(0.01, 3600.0))
        ->capture_default_str();
    app.add_option("--ctx-size", service.context, "Tokens of context (default: what fits)")
        ->check(CLI::Range(size_t{64}, kMostTokens));
    add_engine_flags(app, service.model, service.threads, service.kv_type);
    chat::PromptPolicy& policy = service.policy;
    add_choice(app, "--stabilize", policy.stabilize,
               {{"off", chat::Stabilize::off}, {"ids", chat::Stabilize::ids}, {"all", chat::Stabilize::all}},
               "Which changes to a conversation's system text are stated in a note, to keep it cached");
    add_choice(app, "--reasoning-history", policy.reasoning_history,
               {{"keep", chat::ReasoningHistory::keep}, {"template", chat::ReasoningHistory::as_template}},
               "Keep earlier reasoning in the prompt, or drop it at each user message as the template does");
    add_choice(app, "--interrupted-replies", policy.restore_interrupted, {{"drop", false}, {"restore", true}},
               "What becomes of an interrupted reply that the client leaves out of its history");
    add_folder_flag(app, service.store);
    add_limit_flags(app, service.store);
    add_size(app, "--cache-ram", service.cache_ram,
             "Memory for the cache (default: a quarter of what the model leaves)");
    add_size(app, "--cache-min-free", service.store.min_free, "Disk space that the cache leaves free")
        ->default_str("5G");
  }

  void add_launch() {
    CLI::App& app = add(app_, "launch", "Start a coding agent on a running server", [this] { return launch(launch_); });
    app.add_option("CLIENT", launch_.client, "The agent")->required()->check(CLI::IsMember(launchable_clients()));
    app.add_option("--url", launch_.url, "The server's address")->capture_default_str();
    app.footer("Whatever follows -- goes to the agent.");
  }

  void add_bench() {
    CLI::App& app = add(app_, "bench", "Time prefill, a follow-up and decoding", [this] { return bench(bench_); });
    app.add_option("MODEL", bench_.model, "A model as for serve, or a synthetic shape: 0.8b or 122b-slice")->required();
    const auto count = [&](const char* flag, size_t& value, size_t least, const char* help) {
      app.add_option(flag, value, help)->check(CLI::Range(least, kMostTokens))->capture_default_str();
    };
    count("--depth", bench_.depth, 0, "Tokens in the context before each measurement, timed as the cold prefill");
    count("--prefill", bench_.prefill, 0, "Tokens to prefill");
    count("--follow-up", bench_.follow_up, 0, "New tokens in a follow-up");
    count("--decode", bench_.decode, 0, "Tokens to decode one by one");
    app.add_option("--sequences", bench_.sequences, "Also decode this many sequences at once")
        ->check(CLI::Range(1, 64))
        ->capture_default_str();
    count("--repeats", bench_.repeats, 1, "Runs to take the median of");
    app.add_flag("--json", bench_.json, "Print JSON");
    add_engine_flags(app, bench_.weights, bench_.context.threads, bench_.context.kv_type);
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "Show and tend the disk cache")->require_subcommand(1);
    const auto action = [&](const char* name, CacheAction which, const char* help) -> CLI::App& {
      CLI::App& app = add(cache, name, help, [this, which] { return tend_cache(which, store_); });
      add_folder_flag(app, store_);
      return app;
    };
    action("ls", CacheAction::ls, "List the conversations");
    action("verify", CacheAction::verify, "Read every file, and set the damaged ones aside");
    add_limit_flags(action("prune", CacheAction::prune, "Remove what is expired, set aside or over the size"), store_);
    action("clear", CacheAction::clear, "Remove all state, the journal and the set-aside files");
  }

  CLI::App app_;
  std::function<Result<>()> action_;
  log::Level log_level_ = log::Level::info;
  ServeOptions serve_;
  LaunchOptions launch_;
  BenchOptions bench_;
  store::Options store_;
};

}  // namespace

int run(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace hearth::cli
