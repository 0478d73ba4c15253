#include "engine/grammar.h"

#include <llama.h>

#include <cmath>

#include "engine/runtime.h"

namespace hearth::engine {

Grammar::Grammar(llama_sampler* state) : state_(state, llama_sampler_free) {}

Result<Grammar> Grammar::parse(const Vocabulary& vocabulary, const std::string& gbnf) {
  const UnrelatedErrors unrelated;
  take_library_error();
  llama_sampler* state = llama_sampler_init_grammar(vocabulary.handle(), gbnf.c_str(), "root");
  if (state == nullptr) return fail("{}", take_library_error());
  return Grammar(state);
}

bool Grammar::allows(Token token) const {
  llama_token_data candidate{token, 0, 0};
  llama_token_data_array array{&candidate, 1, -1, false};
  llama_sampler_apply(state_.get(), &array);
  return std::isfinite(candidate.logit);
}

std::vector<float> Grammar::mask(std::span<const float> logits) const {
  std::vector<llama_token_data> candidates(logits.size());
  for (Token token = 0; token < std::ssize(logits); ++token) candidates[token] = {token, logits[token], 0};
  llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
  llama_sampler_apply(state_.get(), &array);
  std::vector<float> masked(logits.size());
  for (const llama_token_data& candidate : candidates) masked[candidate.id] = candidate.logit;
  if (std::ranges::none_of(masked, [](float logit) { return std::isfinite(logit); })) masked.clear();
  return masked;
}

void Grammar::accept(Token token) { llama_sampler_accept(state_.get(), token); }

}  // namespace hearth::engine
