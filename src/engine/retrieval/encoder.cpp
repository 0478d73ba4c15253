#include "engine/retrieval/encoder.h"

#include <llama.h>

#include <cmath>
#include <numeric>

#include "base/platform.h"
#include "kernels/hook.h"

namespace hearth::engine {
namespace {

// libllama keeps a row of logits for every token of a batch, though it never fills them: a megabyte each in a
// multilingual model. So the context that stays is short.
constexpr size_t kUsualTokens = 512;
// libllama pads a context to a multiple of this.
constexpr size_t kTokenStep = 256;

// The longest text that takes at most half of the machine's memory as one batch: its logits, and its attention mask
// twice.
size_t longest_batch(const Model& model) {
  const auto bytes = [&](uint64_t tokens) { return tokens * (model.vocabulary().size() + 2 * tokens) * sizeof(float); };
  const uint64_t room = usable_memory() / 2;
  size_t tokens = model.trained_context();
  while (tokens > kUsualTokens + kTokenStep && bytes(tokens) > room) tokens -= kTokenStep;
  return tokens;
}

}  // namespace

struct Encoder::Runner {
  std::unique_ptr<kernels::Hook> hook;
  std::unique_ptr<llama_context, void (*)(llama_context*)> context{nullptr, llama_free};
};

Encoder::Encoder(std::unique_ptr<Model> model, ModelKind kind, int threads)
    : model_(std::move(model)), kind_(kind), threads_(threads), text_(*model_) {}

Encoder::~Encoder() = default;

Result<std::unique_ptr<Encoder>> Encoder::load(std::span<const std::filesystem::path> files, ModelKind kind,
                                               const ModelOptions& options, int threads) {
  auto loaded = Model::load(files, options);
  HEARTH_TRY(loaded);
  std::unique_ptr<Encoder> encoder(new Encoder(std::move(*loaded), kind, threads));
  const Model& model = *encoder->model_;
  HEARTH_TRY(encoder->make_runner(std::min(model.trained_context(), kUsualTokens)).map([&](auto&& runner) {
    encoder->usual_ = std::forward<decltype(runner)>(runner);
  }));
  llama_context* context = encoder->usual_->context.get();
  const auto pooling = llama_pooling_type(context);
  const bool is_causal = llama_get_memory(context) != nullptr &&
                         model.metadata((model.architecture() + ".attention.causal").c_str()) != "false";
  encoder->reads_in_chunks_ = is_causal && (pooling == LLAMA_POOLING_TYPE_LAST || pooling == LLAMA_POOLING_TYPE_RANK);
  encoder->most_tokens_ = encoder->reads_in_chunks_ ? model.trained_context() : longest_batch(model);
  if (kind != ModelKind::ranking) return encoder;

  // A causal one has "yes" and "no".
  if (llama_model_n_cls_out(model.handle()) > (is_causal ? 2 : 1)) {
    return fail("cannot serve {}: it sorts texts into classes, and gives no score", files[0].string());
  }
  if (!encoder->text_.has_word_pieces()) return encoder;
  auto segments = SegmentRows::open(files[0]);
  if (!segments) return fail("cannot serve {}: {}", files[0].string(), segments.error().message);
  encoder->segments_ = std::move(*segments);
  return encoder;
}

Result<std::unique_ptr<Encoder::Runner>> Encoder::make_runner(size_t tokens) const {
  auto runner = std::make_unique<Runner>();
  llama_context_params params = llama_context_default_params();
  params.embeddings = true;
  // Older files of ranking models do not say.
  if (kind_ == ModelKind::ranking) params.pooling_type = LLAMA_POOLING_TYPE_RANK;
  params.n_ctx = tokens;
  params.n_batch = params.n_ubatch = reads_in_chunks_ ? kUsualTokens : tokens;
  params.n_threads = params.n_threads_batch = threads_;
  if (model_->uses_own_kernels()) {
    runner->hook = std::make_unique<kernels::Hook>();
    runner->hook->attach(params);
  }
  take_library_error();
  runner->context.reset(llama_init_from_model(model_->handle(), params));
  if (!runner->context) return fail("cannot make a context for {} tokens: {}", tokens, take_library_error());
  HEARTH_TRY(model_->adapt(runner->context.get()));
  return runner;
}

Result<std::vector<float>> Encoder::run(Tokens tokens, std::vector<float> rows, size_t size) {
  Result<std::unique_ptr<Runner>> own;
  if (tokens.size() > kUsualTokens) own = make_runner(tokens.size());
  HEARTH_TRY(own);
  const Runner& runner = *own ? **own : *usual_;
  llama_context* context = runner.context.get();
  if (llama_memory_t memory = llama_get_memory(context)) llama_memory_clear(memory, false);
  const size_t step = reads_in_chunks_ ? kUsualTokens : tokens.size();
  for (size_t at = 0; at < tokens.size(); at += step) {
    llama_batch batch = llama_batch_get_one(&tokens[at], static_cast<int32_t>(std::min(step, tokens.size() - at)));
    if (!rows.empty()) {
      batch.token = nullptr;
      batch.embd = &rows[at * width()];
    }
    if (const Result<> ran = run_batch(context, batch); !ran)
      return fail("the model failed to run: {}", ran.error().message);
  }
  if (runner.hook && runner.hook->out_of_memory()) return fail("the model ran out of memory");
  const float* pooled = llama_get_embeddings_seq(context, 0);
  if (pooled == nullptr || !std::all_of(pooled, pooled + size, [](float number) { return std::isfinite(number); })) {
    return fail("the model gave no usable result");
  }
  return std::vector<float>(pooled, pooled + size);
}

Result<std::vector<float>> Encoder::embed(TokenSpan tokens, size_t size) {
  const std::lock_guard lock(mutex_);
  auto vector = run({tokens.begin(), tokens.end()}, {}, size);
  if (!vector || model_->metadata("hearth.embedding.normalize") == "false") return vector;
  const double length = std::sqrt(std::inner_product(vector->begin(), vector->end(), vector->begin(), 0.0));
  if (length == 0) return fail("the model gave no usable result");
  for (float& number : *vector) number = static_cast<float>(number / length);
  return vector;
}

Result<double> Encoder::rank(TokenSpan query, TokenSpan document) {
  const Frame& frame = text_.pair_frame();
  Tokens tokens = frame.before;
  append(tokens, query);
  append(tokens, frame.between);
  const size_t second = tokens.size();
  append(tokens, document);
  append(tokens, frame.after);
  const std::lock_guard lock(mutex_);
  auto rows = segments_ ? segments_->rows_of(tokens, second) : std::vector<float>();
  HEARTH_TRY(rows);
  return run(std::move(tokens), std::move(*rows), 1).map([&](const std::vector<float>& out) -> double {
    // Of "yes" and "no", libllama gives chances already.
    return llama_model_n_cls_out(model_->handle()) == 2 ? out[0] : 1 / (1 + std::exp(-static_cast<double>(out[0])));
  });
}

}  // namespace hearth::engine
