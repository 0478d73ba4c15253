// What a service does about weights that change under it, errors that libllama only logs, and a small device.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <llama.h>

#include <fstream>
#include <thread>

#include "scheduler/client.h"

namespace {

// Each runs inside the call of that name, once libllama has done its part.
std::function<void()> after_load;
std::function<void(llama_context*, const llama_batch&)> after_decode;
// The free memory of a simulated device, given the tokens of the newest context, or zero once one is freed.
std::function<uint64_t(size_t)> free_memory;
std::atomic<size_t> newest_context = 0;

}  // namespace

#define HEARTH_REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

// These five stand between the engine and libllama, for this whole program.
llama_model* llama_model_load_from_splits(const char** paths, size_t n_paths, llama_model_params params) {
  llama_model* model = HEARTH_REAL(llama_model_load_from_splits)(paths, n_paths, params);
  if (after_load) after_load();
  return model;
}

llama_context* llama_init_from_model(llama_model* model, llama_context_params params) {
  newest_context = params.n_ctx;
  return HEARTH_REAL(llama_init_from_model)(model, params);
}

void llama_free(llama_context* ctx) {
  newest_context = 0;
  HEARTH_REAL(llama_free)(ctx);
}

int32_t llama_decode(llama_context* ctx, llama_batch batch) {
  const int32_t status = HEARTH_REAL(llama_decode)(ctx, batch);
  if (after_decode) after_decode(ctx, batch);
  return status;
}

void ggml_backend_dev_memory(ggml_backend_dev_t device, size_t* free, size_t* total) {
  HEARTH_REAL(ggml_backend_dev_memory)(device, free, total);
  if (!free_memory) return;
  *free = free_memory(newest_context);
  *total = free_memory(0);
}

namespace hearth::test {
namespace {

namespace fs = std::filesystem;
using scheduler::Ending;
using testing::HasSubstr;

class Startup : public Client {
 protected:
  explicit Startup(const std::string& shape = "tiny") : Client(shape) {}
  ~Startup() override {
    service.reset();
    after_load = nullptr;
    after_decode = nullptr;
    free_memory = nullptr;
  }

  std::string refusal() const {
    const auto opened = service::Service::open(options);
    return opened ? "it opened" : opened.error().message;
  }

  // Runs `action` once, in the first batch that has this position.
  static void at_position(llama_pos position, bool of_head, std::function<void()> action) {
    after_decode = [=](llama_context* /*context*/, const llama_batch& batch) mutable {
      const bool reached = std::count(batch.pos, batch.pos + batch.n_tokens, position) > 0;
      if (action && reached && (batch.embd != nullptr) == of_head) std::exchange(action, nullptr)();
    };
  }

  // A first chunk of 512 tokens, and the next with position 700.
  const std::vector<Message> messages = {{Role::system, prose(1, 500)}, {Role::user, prose(2, 500)}};
};

class Weights : public Startup {
 protected:
  Weights() {
    fs::copy_file(model_file(), file);
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    options.model_files = {file};
  }

  static void rewrite(const fs::path& path) {
    std::fstream stream(path, std::ios::in | std::ios::out | std::ios::binary);
    stream.seekp(-4096, std::ios::end) << std::string(4096, '\0');
  }

  void replace() const {
    fs::copy_file(file, dir.path() / "new");
    rewrite(dir.path() / "new");
    fs::rename(dir.path() / "new", file);
  }

  const fs::path file = dir.path() / "weights.gguf";
};

TEST_F(Weights, ReplacedOrRewrittenBeforeTheyAreHashedAreRefused) {
  after_load = [this] { replace(); };
  EXPECT_THAT(refusal(), HasSubstr("changed"));
  after_load = nullptr;
  at_position(2, false, [this] { replace(); });
  EXPECT_THAT(refusal(), HasSubstr("changed"));
  fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  at_position(2, false, [this] { rewrite(file); });
  EXPECT_THAT(refusal(), HasSubstr("changed"));
}

TEST_F(Weights, RewrittenInPlaceFailEveryRequestAndLeaveNoStateOfTheirs) {
  at_position(700, false, [this] { rewrite(file); });
  EXPECT_THAT(send(messages).read().answer.finished->detail, HasSubstr("changed"));
  EXPECT_THAT(send({{Role::user, "hello"}}).read().answer.finished->detail, HasSubstr("changed"));
  options.model_files = {model_file()};
  restart();
  EXPECT_THAT(cost_of(messages), testing::AllOf(testing::Gt(400U), testing::Lt(550U)));
}

TEST_F(Weights, ReplacedByAnotherFileWhileServingStayInUse) {
  restart();
  replace();
  EXPECT_GT(cost_of(messages), 1000U);
}

// As Metal reports a batch that has failed.
void log_error() {
  ggml_log_callback callback = nullptr;
  void* user = nullptr;
  llama_log_get(&callback, &user);
  callback(GGML_LOG_LEVEL_ERROR, "ggml_metal_synchronize: command buffer 0 failed with status 5\n", user);
}

class LoggedError : public Startup, public testing::WithParamInterface<bool> {
 protected:
  LoggedError() : Startup("tiny-mtp") { options.draft = scheduler::Draft::mtp; }

  void inject(llama_pos position, bool of_head) {
    at_position(position, of_head, GetParam() ? +[] { std::thread(log_error).join(); } : log_error);
  }

  void expect_failure() {
    const scheduler::Finished finished = *send(messages).read().answer.finished;
    EXPECT_EQ(finished.ending, Ending::failed);
    EXPECT_THAT(finished.detail, HasSubstr("command buffer 0 failed"));
  }
};

TEST_P(LoggedError, FailsThePrefillWhoseStateIsThenNotKept) {
  for (const bool of_head : {false, true}) {
    inject(700, of_head);
    expect_failure();
  }
  EXPECT_THAT(cost_of(messages), testing::AllOf(testing::Gt(400U), testing::Lt(550U)));
}

TEST_P(LoggedError, FailsTheHeadsGuess) {
  restart();
  inject(static_cast<llama_pos>(service->prompt_for({messages, tools, thinking}).size()), true);
  expect_failure();
}

INSTANTIATE_TEST_SUITE_P(On, LoggedError, testing::Bool(),
                         [](const auto& info) { return info.param ? "another_thread" : "the_same_thread"; });

TEST_F(Startup, AnErrorInAnotherModelsWorkFailsOnlyThat) {
  restart();
  Result<> other;
  at_position(700, false,
              [&] { std::thread([&] { other = engine::watch_errors([] { return log_error(), 0; }); }).join(); });
  EXPECT_GT(cost_of(messages), 1000U);
  EXPECT_FALSE(other);
}

TEST_F(Startup, AJournalFileMarkedAnHourBeforeItsStateDoesNotExpireFirst) {
  static std::atomic<int64_t> ahead;
  ahead = 0;
  options.store.clock = [] { return unix_now() + ahead; };
  thinking = true;
  std::vector<Message> chat = {{Role::user, prose(1, 100)}};
  chat.push_back(ask(chat, 100).message());
  chat.push_back({Role::user, "more"});
  ahead = 50 * kMinute;
  const Tokens prompt = ask(chat, 1).prompt;
  service.reset();
  ahead += options.store.expiry - kMinute;
  restart();
  EXPECT_EQ(service->prompt_for({chat, tools, thinking}), prompt);
  EXPECT_LE(cost_of(chat), 32U);
}

TEST_F(Startup, TheJournalOutlastsASmallRamTier) {
  options.cache_ram = 2 * kMiB;
  std::vector<std::vector<Message>> chats;
  thinking = true;
  for (unsigned topic = 0; topic < 60; ++topic) {
    auto& chat = chats.emplace_back(std::vector<Message>{{Role::user, prose(topic, 40)}});
    chat.push_back(ask(chat, 30).message());
    chat.push_back({Role::user, "more"});
  }
  restart();
  for (const auto& chat : std::span(chats).first(5)) EXPECT_LE(cost_of(chat), 32U);
}

TEST_F(Startup, APrefillsStepIsWhatWasAskedFor) {
  for (const size_t step : {16, 2048}) {
    size_t largest = 0;
    after_decode = [&](llama_context* /*context*/, const llama_batch& batch) {
      largest = std::max<size_t>(largest, batch.n_tokens);
    };
    options.chunk_tokens = step;
    restart();
    const Answer answer = ask({{Role::user, prose(step, step + 200)}}, 1);
    service.reset();
    after_decode = nullptr;
    EXPECT_EQ(largest, step);
    EXPECT_LT(error_of(answer), kTolerance);
  }
}

TEST_F(Startup, WithoutRoomOnlyAChosenContextIsTried) {
  options.cache_ram = uint64_t{1} << 50;
  EXPECT_EQ(refusal(), "it opened");
  options.context.reset();
  EXPECT_THAT(refusal(), testing::AllOf(HasSubstr("--cache-ram"), HasSubstr("--ctx-size")));
}

TEST_F(Startup, MetalIsToldToKeepTheWeightsWired) { EXPECT_TRUE(env("GGML_METAL_RESIDENCY_KEEP_ALIVE_S")); }

class Device : public Startup, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    if (engine::find_gpu().name.empty()) {
      ASSERT_FALSE(env("HEARTH_REQUIRE_GPU")) << "no GPU was found";
      GTEST_SKIP() << "no GPU; Mesa's software Vulkan driver would do";
    }
    options.model.gpu_layers = GetParam();
    options.context.reset();
  }

  static void simulate(uint64_t total, uint64_t token_bytes) {
    free_memory = [=](size_t tokens) { return total - std::min(total, tokens * token_bytes); };
  }
};

TEST_P(Device, ThatTakesMoreThanWasPlannedGetsASmallerDefaultContext) {
  simulate(4 * kGiB, 0);
  restart();
  const size_t planned = service->context_tokens();
  simulate(4 * kGiB, 6 * kGiB / planned);
  restart();
  EXPECT_GT(service->context_tokens(), planned / 3);
  EXPECT_GE(free_memory(service->context_tokens() + kSegmentTokens), 256 * kMiB);
  EXPECT_EQ(ask({{Role::user, "hello"}}, 2).finished->ending, Ending::length);

  service.reset();
  simulate(4 * kGiB, kMiB);
  EXPECT_THAT(refusal(), HasSubstr("--ctx-size"));
  options.context = 8192;
  restart();
  EXPECT_EQ(service->context_tokens(), 8192U);
}

TEST_P(Device, RunsBatchesOf2048) {
  simulate(4 * kGiB, 0);
  options.context = 4096;
  restart();
  after_decode = [](llama_context* context, const llama_batch& /*batch*/) {
    EXPECT_EQ(llama_n_ubatch(context), 2048U);
  };
  EXPECT_GT(ask({{Role::user, "hello"}}, 1).finished->report.prefilled, 0U);
}

INSTANTIATE_TEST_SUITE_P(On, Device, testing::Values(-1), [](const auto& /*info*/) { return "gpu"; });

}  // namespace
}  // namespace hearth::test
