#include "engine/embedder.h"

#include <llama.h>

#include <cmath>
#include <numeric>

#include "kernels/hook.h"

namespace hearth::engine {
namespace {

// A text must fit in one batch, whose buffers grow with it.
constexpr size_t kLongestEmbedded = 2048;
// Beyond this many bytes for each token, a text is refused without the work of tokenising it.
constexpr size_t kMostBytesAToken = 64;

}  // namespace

Embedder::Embedder(std::unique_ptr<Model> model)
    : model_(std::move(model)), most_tokens_(std::min(model_->trained_context(), kLongestEmbedded)) {}

Embedder::~Embedder() { llama_free(context_); }

Result<std::unique_ptr<Embedder>> Embedder::load(std::span<const std::filesystem::path> files,
                                                 const ModelOptions& options, int threads) {
  auto model = Model::load(files, options);
  HEARTH_TRY(model);
  std::unique_ptr<Embedder> embedder(new Embedder(std::move(*model)));
  llama_context_params params = llama_context_default_params();
  params.embeddings = true;
  params.n_ctx = params.n_batch = params.n_ubatch = embedder->most_tokens_;
  params.n_threads = params.n_threads_batch = threads;
  if (embedder->model_->uses_own_kernels()) {
    embedder->hook_ = std::make_unique<kernels::Hook>();
    embedder->hook_->attach(params);
  }
  embedder->context_ = llama_init_from_model(embedder->model_->handle(), params);
  if (embedder->context_ == nullptr) return fail("cannot make a context for embeddings: {}", take_library_error());
  const auto pooling = llama_pooling_type(embedder->context_);
  if (pooling == LLAMA_POOLING_TYPE_NONE || pooling == LLAMA_POOLING_TYPE_RANK)
    return fail("it gives no vector for a whole text");
  return embedder;
}

std::optional<Tokens> Embedder::tokenize(std::string_view text) const {
  if (text.size() > kMostBytesAToken * most_tokens_) return std::nullopt;
  Tokens tokens(most_tokens_);
  const int32_t count =
      llama_tokenize(model_->vocabulary().handle(), text.data(), static_cast<int32_t>(text.size()), tokens.data(),
                     static_cast<int32_t>(tokens.size()), /*add_special=*/true, /*parse_special=*/false);
  if (count < 0) return std::nullopt;
  tokens.resize(count);
  return tokens;
}

Result<std::vector<float>> Embedder::embed(TokenSpan tokens, size_t size) {
  Tokens input(tokens.begin(), tokens.end());
  const std::lock_guard lock(mutex_);
  if (llama_memory_t memory = llama_get_memory(context_)) llama_memory_clear(memory, false);
  const Result<> ran = run_batch(context_, llama_batch_get_one(input.data(), static_cast<int32_t>(input.size())));
  const float* pooled = ran ? llama_get_embeddings_seq(context_, 0) : nullptr;
  if (pooled == nullptr) return fail("the model failed to run: {}", ran ? take_library_error() : ran.error().message);
  std::vector<float> vector(pooled, pooled + size);
  const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  if (!std::isfinite(length) || length == 0) return fail("the model gave no usable vector");
  for (float& number : vector) number = static_cast<float>(number / length);
  return vector;
}

}  // namespace hearth::engine
