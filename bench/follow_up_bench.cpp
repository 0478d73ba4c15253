// follow_up_bench FOLDER [TEMPLATE]: the server's work between the bytes of an agent's follow-up at 130,000 tokens and
// the start of its first decode, against parsing those bytes. FOLDER is scratch space, and TEMPLATE is as for
// --chat-template. See docs/design/performance.md.
#include <dlfcn.h>
#include <llama.h>

#include <atomic>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "api/dialects/openai_chat.h"
#include "api/json/body.h"
#include "base/log.h"
#include "idle_kernels.h"
#include "models/synthetic.h"
#include "service/service.h"
#include "support.h"

namespace {

using namespace hearth;
using namespace hearth::bench;
using chat::Json;
using Time = std::chrono::steady_clock::time_point;

constexpr size_t kDepth = 130'000;
constexpr int kOtherConversations = 2000;
constexpr int kFollowUps = 21;

std::atomic<Time> first_decode;

class Agent {
 public:
  Agent(unsigned seed, int tools) : random_(seed) {
    for (int i = 0; i < tools; ++i) {
      Json properties;
      for (const char* name : {"path", "text", "line"})
        properties[name] = {{"type", "string"}, {"description", words(12)}};
      const Json schema = {{"type", "object"}, {"properties", properties}, {"required", {"path"}}};
      const Json function = {{"name", fmt::format("tool{}", i)}, {"description", words(80)}, {"parameters", schema}};
      body_["tools"].push_back({{"type", "function"}, {"function", function}});
    }
    body_["messages"].push_back({{"role", "system"}, {"content", words(tools > 0 ? 2000 : 20)}});
    body_["messages"].push_back({{"role", "user"}, {"content", words(40)}});
  }

  // A reply that reasons and calls a tool, and the tool's result.
  void add_round() {
    const Json arguments = {{"path", words(1)}, {"text", words(40)}, {"line", words(1)}};
    const Json call = {
        {"id", "call"}, {"type", "function"}, {"function", {{"name", "tool0"}, {"arguments", arguments.dump()}}}};
    body_["messages"].push_back(
        {{"role", "assistant"}, {"content", words(10)}, {"reasoning_content", words(40)}, {"tool_calls", {call}}});
    body_["messages"].push_back({{"role", "tool"}, {"tool_call_id", "call"}, {"content", words(80)}});
  }

  std::string body() const { return body_.dump(); }

 private:
  std::string words(int count) {
    std::string text;
    for (int i = 1; i <= count; ++i) {
      for (unsigned letters = 3 + random_() % 5; letters > 0; --letters)
        text += static_cast<char>('a' + random_() % 26);
      if (i < count) text += i % 8 == 0 ? '\n' : ' ';
    }
    return text;
  }

  std::mt19937 random_;
  Json body_ = {{"max_tokens", 1}, {"stream", true}, {"enable_thinking", true}};
};

struct Served {
  double seconds = 0;  // until the first decode
  explain::Usage usage;
};

scheduler::Request read(std::string body) {
  api::Document document(api::parse_body(std::move(body)).value());
  api::Call call = api::OpenAiChat().read(api::Field(document), {});
  if (document.fault) throw std::runtime_error(document.fault->message);
  return std::move(call.request);
}

Served serve(service::Service& service, std::string body) {
  first_decode = Time();
  const Time start = std::chrono::steady_clock::now();
  const auto stream = service.submit(read(std::move(body))).value();
  while (true) {
    for (const scheduler::Event& event : stream->take(std::chrono::seconds(1))) {
      if (const auto* finished = std::get_if<scheduler::Finished>(&event)) {
        if (finished->broken()) throw std::runtime_error(finished->detail);
        return {std::chrono::duration<double>(first_decode.load() - start).count(), finished->usage};
      }
    }
  }
}

struct Server {
  Server(const fs::path& model, const fs::path& chat_template, const fs::path& folder, int others) {
    fs::remove_all(folder);
    skip_arithmetic = false;
    service = must(service::Service::open({.model_files = {model},
                                           .model = {.gpu_layers = 0},
                                           .chat_template = chat_template,
                                           .context = kDepth + 20'000,
                                           .store = {.cache_dir = folder, .min_free = 0},
                                           .cache_ram = 2 * kGiB}));
    skip_arithmetic = true;
    for (int i = 1; i <= others; ++i) serve(*service, Agent(i, 0).body());
    while (service->prompt_for(read(agent.body()).conversation).size() < kDepth) {
      for (int i = 0; i < 10; ++i) agent.add_round();
    }
    serve(*service, agent.body());
  }

  void follow_up() {
    agent.add_round();
    const std::string body = agent.body();
    const Stopwatch watch;
    const Json parsed = Json::parse(body);
    parses.push_back(watch.seconds());
    const Served served = serve(*service, body);
    if (served.usage.cached_tokens < kDepth) throw std::runtime_error("a follow-up was not warm");
    times.push_back(served.seconds);
    bytes = body.size();
    messages = parsed["messages"].size();
    tokens = served.usage.prompt_tokens;
  }

  std::unique_ptr<service::Service> service;
  Agent agent{0, 20};
  std::vector<double> parses;
  std::vector<double> times;
  size_t bytes = 0;
  size_t messages = 0;
  size_t tokens = 0;
};

}  // namespace

// Stands between the engine and libllama, to see when the model's own work starts.
int32_t llama_decode(llama_context* context, llama_batch batch) {
  static const auto real = reinterpret_cast<decltype(&llama_decode)>(dlsym(RTLD_NEXT, "llama_decode"));
  if (first_decode.load() == Time()) first_decode = std::chrono::steady_clock::now();
  return real(context, batch);
}

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    fmt::print(stderr, "usage: follow_up_bench FOLDER [TEMPLATE]\n");
    return 2;
  }
  log::set_level(log::Level::error);
  const fs::path folder = argv[1];
  fs::create_directories(folder);
  must(models::write_synthetic("tiny", folder / "tiny.gguf"));
  const fs::path chat_template = argc == 3 ? argv[2] : "";
  Server servers[] = {{folder / "tiny.gguf", chat_template, folder / "many", kOtherConversations},
                      {folder / "tiny.gguf", chat_template, folder / "one", 0}};
  // Both write their state once they are idle.
  for (uint64_t written = 0, before = 1; written != before;) {
    std::this_thread::sleep_for(std::chrono::seconds(4));
    before =
        std::exchange(written, servers[0].service->stats().bytes_written + servers[1].service->stats().bytes_written);
  }
  for (int round = 0; round < kFollowUps; ++round) {
    for (Server& server : servers) server.follow_up();
  }
  fmt::print("{} in {} messages, {} tokens\n", format_size(servers[0].bytes), servers[0].messages, servers[0].tokens);
  for (const Server& server : servers) {
    const double parse = median(server.parses);
    const double time = median(server.times);
    fmt::print("{:5} snapshots: parse {:.2f} ms, to the first decode {:.2f} ms, ratio {:.2f}\n",
               server.service->stats().snapshots, parse * 1000, time * 1000, time / parse);
  }
}
