// Follows a reply through a GBNF grammar whose start rule is `root`. The vocabulary must outlive it. For one thread at
// a time.
#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "engine/vocabulary.h"

struct llama_sampler;

namespace hearth::engine {

class Grammar {
 public:
  static Result<Grammar> parse(const Vocabulary& vocabulary, const std::string& gbnf);

  bool allows(Token token) const;
  // The logits, with minus infinity for each token that is not allowed. Empty when none is.
  std::vector<float> mask(std::span<const float> logits) const;
  // Only for a token that is allowed.
  void accept(Token token);

 private:
  explicit Grammar(llama_sampler* state);

  std::unique_ptr<llama_sampler, void (*)(llama_sampler*)> state_;
};

}  // namespace hearth::engine
