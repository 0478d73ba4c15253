#include "engine/sampler.h"

#include <algorithm>
#include <queue>
#include <random>
#include <set>

#include "engine/compat.h"

namespace hearth::engine {
namespace {

// Below this, dividing the logits by the temperature can overflow.
constexpr float kGreedyBelow = 1e-4F;

// libllama's seeds have 32 bits, and the greatest of them means "random".
uint32_t narrow_seed(std::optional<uint64_t> seed) {
  return seed.value_or(std::random_device()()) % LLAMA_DEFAULT_SEED;
}

// The `count` likeliest tokens that are not in `apart`.
Tokens likeliest(std::span<const float> logits, size_t count, const std::set<Token>& apart) {
  // Negated, so that the top is the least likely, and of equals the last.
  std::priority_queue<std::pair<float, Token>> best;
  float bar = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if ((best.size() == count && logits[token] <= bar) || apart.contains(token)) continue;
    best.emplace(-logits[token], token);
    if (best.size() > count) best.pop();
    bar = -best.top().first;
  }
  Tokens tokens;
  for (; !best.empty(); best.pop()) tokens.push_back(best.top().second);
  return tokens;
}

}  // namespace

struct Sampler::State {
  std::unique_ptr<llama_sampler, void (*)(llama_sampler*)> chain{llama_sampler_chain_init({.no_perf = true}),
                                                                 llama_sampler_free};
  std::vector<std::pair<Token, float>> logit_bias;
  size_t top_k = 0;
  std::set<Token> adjusted;  // those that a bias or a penalty may move
  std::vector<llama_token_data> candidates;
};

Sampler::Sampler(const Sampling& sampling, const Vocabulary& vocabulary, size_t max_tokens)
    : state_(std::make_unique<State>()) {
  state_->logit_bias = sampling.logit_bias;
  state_->top_k = sampling.temperature < kGreedyBelow ? 1 : std::max(sampling.top_k, 0);
  for (const auto& [token, bias] : sampling.logit_bias) state_->adjusted.insert(token);
  const auto add = [&](llama_sampler* step) { llama_sampler_chain_add(state_->chain.get(), step); };
  add(compat::penalties(vocabulary.size(), max_tokens, sampling.repetition_penalty, sampling.frequency_penalty,
                        sampling.presence_penalty));
  if (sampling.temperature < kGreedyBelow) {
    add(llama_sampler_init_greedy());
    return;
  }
  // The temperature comes before top_p, as in transformers, for which the publisher's defaults were chosen.
  add(llama_sampler_init_top_k(sampling.top_k));
  add(llama_sampler_init_temp(sampling.temperature));
  add(llama_sampler_init_top_p(sampling.top_p, 1));
  add(llama_sampler_init_min_p(sampling.min_p, 1));
  add(llama_sampler_init_dist(narrow_seed(sampling.seed)));
}

Sampler::Sampler(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Token Sampler::draw(std::span<const float> logits) {
  std::vector<llama_token_data>& candidates = state_->candidates;
  candidates.clear();
  if (state_->top_k == 0) {
    for (Token token = 0; token < std::ssize(logits); ++token) candidates.push_back({token, logits[token], 0});
  } else {
    // No other token can be among the top k, and libllama's steps take milliseconds over a whole vocabulary.
    Tokens tokens = likeliest(logits, state_->top_k, state_->adjusted);
    tokens.insert(tokens.end(), state_->adjusted.begin(), state_->adjusted.end());
    std::ranges::sort(tokens);
    for (const Token token : tokens) candidates.push_back({token, logits[token], 0});
  }
  for (const auto& [token, bias] : state_->logit_bias) {
    std::ranges::lower_bound(candidates, token, {}, &llama_token_data::id)->logit += bias;
  }
  llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
  llama_sampler_apply(state_->chain.get(), &array);
  return array.data[array.selected].id;
}

void Sampler::accept(Token token) {
  state_->adjusted.insert(token);
  llama_sampler_accept(state_->chain.get(), token);
}

}  // namespace hearth::engine
