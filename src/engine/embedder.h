// A model that turns a text into a vector. Safe from any thread: one text runs at a time.
#pragma once

#include <mutex>

#include "engine/model.h"

struct llama_context;

namespace hearth::kernels {
class Hook;
}

namespace hearth::engine {

class Embedder {
 public:
  static Result<std::unique_ptr<Embedder>> load(std::span<const std::filesystem::path> files,
                                                const ModelOptions& options, int threads);
  ~Embedder();

  size_t most_tokens() const { return most_tokens_; }
  size_t width() const { return model_->width(); }
  size_t vocabulary_size() const { return model_->vocabulary().size(); }
  // With the marks that the model wants round a text. Nothing if they would be more than most_tokens().
  std::optional<Tokens> tokenize(std::string_view text) const;
  // The first `size` of its numbers, scaled to a length of one.
  Result<std::vector<float>> embed(TokenSpan tokens, size_t size);

 private:
  explicit Embedder(std::unique_ptr<Model> model);

  const std::unique_ptr<Model> model_;
  const size_t most_tokens_;
  std::unique_ptr<kernels::Hook> hook_;
  std::mutex mutex_;
  llama_context* context_ = nullptr;
};

}  // namespace hearth::engine
