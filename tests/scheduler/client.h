#pragma once

#include <random>
#include <utility>

#include "base/log.h"
#include "chat/conversation.h"
#include "engine/logprobs.h"
#include "service/service.h"
#include "support/tiny_model.h"

namespace hearth::test {

using chat::Message;
using chat::Role;

// About `count` tokens that no other `seed` gives.
inline std::string prose(unsigned seed, size_t count) {
  std::mt19937 random(seed);
  std::string text;
  for (size_t i = 0; i < count; ++i) text += {' ', static_cast<char>('a' + random() % 26)};
  return text.substr(1);
}

struct Answer {
  Tokens prompt;
  std::vector<chat::Delta> deltas;
  std::vector<scheduler::Logprobs> logprobs;
  std::optional<scheduler::Finished> finished;

  Message message(size_t kept = SIZE_MAX) const {
    Message reply{Role::assistant};
    for (const chat::Delta& delta : std::span(deltas).first(std::min(kept, deltas.size()))) chat::apply(delta, reply);
    return reply;
  }
  size_t cached() const { return finished->usage.cached_tokens; }
};

// A request that is under way.
struct Pending {
  // Reads until `enough` or the end.
  Pending& read(const std::function<bool(const Answer&)>& enough = [](const Answer&) { return false; }) {
    while (!answer.finished && !enough(answer)) {
      for (auto& event : stream->take(std::chrono::milliseconds(1))) {
        if (auto* delta = std::get_if<chat::Delta>(&event)) answer.deltas.push_back(*delta);
        if (auto* logprobs = std::get_if<scheduler::Logprobs>(&event)) answer.logprobs.push_back(*logprobs);
        if (auto* finished = std::get_if<scheduler::Finished>(&event)) answer.finished = *finished;
      }
    }
    return *this;
  }

  Answer cancel() {
    stream->cancel();
    return read().answer;
  }

  std::shared_ptr<scheduler::Stream> stream;
  Answer answer;
};

// The real engine, cache and scheduler on the tiny model, and a second context that computes everything cold.
class Client : public testing::Test {
 protected:
  // In a log-probability. Hearth's kernels sum in the same order however the batches are split.
  static constexpr float kTolerance = 1e-3F;

  explicit Client(const std::string& shape = "tiny") : model(load_model(shape)) {
    options.model_files = {model_file(shape)};
    log::set_level(log::Level::warning);
    options.store.cache_dir = dir.path();
    options.store.min_free = 0;
    // Tuned drafts follow the clock, and these tests count tokens.
    options.draft = scheduler::Draft::none;
    for (Token token = 0; std::cmp_less(token, model->vocabulary().size()); ++token) {
      ids[std::string(model->vocabulary().piece(token))] = token;
    }
  }

  void restart() {
    service.reset();
    service = must(service::Service::open(options));
  }

  // The reply is `max_tokens` long, or with `may_end`, ends by itself after a few.
  Pending send(std::vector<Message> messages, size_t max_tokens = 40, bool may_end = false) {
    if (!service) restart();
    scheduler::Request request{
        .conversation = {.messages = std::move(messages), .tools = tools, .thinking = thinking, .caller = caller},
        .sampling = {.temperature = temperature, .presence_penalty = 0, .seed = ++seed},
        .max_tokens = max_tokens,
        .stop = stop,
        .logprobs = 3,
        .streamed = streamed};
    if (may_end) request.sampling.logit_bias = {{ids.at("<|im_end|>"), 3.0F}};
    const Tokens prompt = service->prompt_for(request.conversation, max_tokens);
    return {service->submit(std::move(request)).value(), {prompt}};
  }

  Answer ask(std::vector<Message> messages, size_t max_tokens = 40, bool may_end = false) {
    const Answer answer = send(std::move(messages), max_tokens, may_end).read().answer;
    EXPECT_FALSE(answer.finished->broken()) << answer.finished->detail;
    return answer;
  }

  // The prompt tokens that the engine computed for a request.
  size_t cost_of(std::vector<Message> messages) {
    const uint64_t before = service->stats().computed_tokens;
    const Answer answer = ask(std::move(messages), 1);
    EXPECT_LT(error_of(answer), kTolerance);
    const size_t computed = service->stats().computed_tokens - before;
    EXPECT_EQ(computed + answer.cached(), answer.prompt.size());
    return computed;
  }

  // How far the first and the last token's log-probabilities are from those of a run from nothing.
  float error_of(const Answer& answer) {
    engine::Slot& slot = cold->slots()[0];
    slot.clear();
    float error = 0;
    Tokens pending = answer.prompt;
    for (const scheduler::Logprobs& step : answer.logprobs) {
      if (&step == &answer.logprobs.front() || &step == &answer.logprobs.back()) {
        const std::vector<float> logits = run(*cold, slot, std::exchange(pending, {}));
        for (const auto& [bytes, logprob] : step.top) {
          error = std::max(error, std::abs(engine::logprobs(logits, ids.at(bytes), 0)[0].logprob - logprob));
        }
      }
      pending.push_back(ids.at(step.chosen.bytes));
    }
    return error;
  }

  const TempDir dir;
  const std::unique_ptr<engine::Model> model;
  const std::unique_ptr<engine::Context> cold = must(engine::Context::create(*model, {.tokens = 16384}, {}));
  std::map<std::string, Token> ids;
  service::Options options{.model = {.gpu_layers = 0}, .context = 16384};
  std::unique_ptr<service::Service> service;
  std::vector<chat::Tool> tools;
  chat::Caller caller;
  std::vector<std::string> stop;
  float temperature = 1;
  bool thinking = false;
  bool streamed = true;
  uint64_t seed = 0;
};

}  // namespace hearth::test
