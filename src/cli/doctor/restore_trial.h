// Compares a cold run with runs that go on from saved state. For the main thread.
#pragma once

#include <filesystem>
#include <optional>

#include "cli/doctor/findings.h"
#include "engine/context.h"

namespace hearth::cli {

class RestoreTrial {
 public:
  // Makes the cold run. `model` must outlive the trial.
  static Result<RestoreTrial> begin(const engine::Model& model, engine::ContextOptions options,
                                    const StateLayout& layout);

  const std::string& device() const { return device_; }
  const std::vector<std::string>& left_to_ggml() const { return left_to_ggml_; }
  double prefill_rate() const { return prefill_rate_; }

  // Each state is saved from one context and restored into a new one, by way of a store in `folder` if there is one.
  Result<Restores> finish(const std::optional<std::filesystem::path>& folder) const;

 private:
  using Logits = std::vector<float>;
  using Blobs = std::vector<std::shared_ptr<Buffer>>;  // the segments, and then the snapshot

  RestoreTrial(const engine::Model& model, const engine::ContextOptions& options, const StateLayout& layout)
      : model_(&model), options_(options), layout_(layout) {}
  Tokens random_tokens(size_t count, unsigned seed) const;
  Result<std::unique_ptr<engine::Context>> context_after(TokenSpan tokens) const;
  Result<Logits> go_on(engine::Context& context) const;
  Result<Blobs> save(TokenSpan tokens) const;
  Result<double> distance_after_restoring(const Blobs& blobs) const;

  const engine::Model* model_;
  engine::ContextOptions options_;
  StateLayout layout_;
  Tokens prompt_;
  Logits cold_;
  std::string device_;
  std::vector<std::string> left_to_ggml_;
  double prefill_rate_ = 0;
};

}  // namespace hearth::cli
