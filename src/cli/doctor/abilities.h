// The checks of what the weights themselves can do: answer, call a tool, and heed a stabiliser's note. For one thread.
#pragma once

#include "cli/doctor/findings.h"
#include "cli/doctor/turns.h"

namespace hearth::cli {

// What the checks need to know of the model.
struct ModelTraits {
  bool has_tools = false;  // its chat format has tool calls
  bool thinks = false;     // by default
  bool on_gpu = false;
  bool is_synthetic = false;
};

class Abilities {
 public:
  // `service` and `options` must outlive it.
  Abilities(service::Service& service, const service::Options& options, ModelTraits traits)
      : service_(service), options_(options), traits_(traits) {}

  // The model repeats a value from its system text. Unless it can, the other two checks prove nothing.
  Result<Finding> answer();
  // The model calls a tool with the right argument, and answers from its result.
  Result<Finding> tools();
  // After that value has changed, the model gives the new one, which it has only from a note.
  Result<Finding> note();

 private:
  // Each request has a seed of its own, which greedy decoding ignores and the tests' scripted sampler reads.
  Result<TurnResult> ask(const chat::Conversation& conversation, uint64_t seed);
  // What went wrong. Empty if nothing did.
  Result<std::string> try_tool(bool thinking, uint64_t seed);
  std::string suspects() const;

  service::Service& service_;
  const service::Options& options_;
  const ModelTraits traits_;
};

}  // namespace hearth::cli
