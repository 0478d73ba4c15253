#include "cli/doctor/restore_trial.h"

#include <random>

#include "store/store.h"

namespace hearth::cli {
namespace {

constexpr size_t kPromptTokens = 300;
constexpr size_t kFurtherTokens = 4;
constexpr Range kSegments[] = {{0, 200}, {200, kPromptTokens}};

// Written by one store and read by another, as across a restart.
Result<> pass_through_disk(std::span<std::shared_ptr<Buffer>> blobs, const std::filesystem::path& folder) {
  const store::Options options{.cache_dir = folder, .min_free = 0};
  const auto name_of = [](size_t index) { return store::Name{.id = {.low = index}}; };
  {
    store::Store store(options);
    for (size_t i = 0; i < blobs.size(); ++i) {
      if (!store.write(name_of(i), {}, blobs[i]).get()) return fail("the state could not be written");
    }
  }
  store::Store store(options);
  for (size_t i = 0; i < blobs.size(); ++i) {
    blobs[i] = std::make_shared<Buffer>(blobs[i]->size());
    if (!store.read(name_of(i), blobs[i]->span())) return fail("the state did not come back from the disk intact");
  }
  store.clear();
  return {};
}

}  // namespace

Result<RestoreTrial> RestoreTrial::begin(const engine::Model& model, engine::ContextOptions options,
                                         const StateLayout& layout) {
  options.tokens = 1024;
  options.slots = 1;
  RestoreTrial trial(model, options, layout);
  trial.prompt_ = trial.random_tokens(kPromptTokens, 1);
  const Stopwatch clock;
  const auto context = trial.context_after(trial.prompt_);
  HEARTH_TRY(context);
  auto cold = trial.go_on(**context);
  HEARTH_TRY(cold);
  trial.prefill_rate_ = (kPromptTokens + kFurtherTokens) / clock.seconds();
  trial.cold_ = std::move(*cold);
  trial.device_ = (*context)->describe_device();
  trial.left_to_ggml_ = (*context)->left_to_ggml();
  return trial;
}

Result<Restores> RestoreTrial::finish(const std::optional<std::filesystem::path>& folder) const {
  auto right = save(prompt_);
  HEARTH_TRY(right);
  if (folder) HEARTH_TRY(pass_through_disk(*right, *folder));
  const auto warm = distance_after_restoring(*right);
  HEARTH_TRY(warm);

  // Where there is a recurrent state, it alone is wrong: that is the fault that would be hardest to see.
  auto wrong = save(random_tokens(kPromptTokens, 2));
  HEARTH_TRY(wrong);
  if (model_->has_recurrent_layers()) std::copy_n(right->begin(), std::size(kSegments), wrong->begin());
  const auto control = distance_after_restoring(*wrong);
  HEARTH_TRY(control);
  return Restores{*warm, *control, folder.has_value(), model_->gpu_share() > 0};
}

Tokens RestoreTrial::random_tokens(size_t count, unsigned seed) const {
  std::minstd_rand random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % model_->vocabulary().size());
  return tokens;
}

Result<std::unique_ptr<engine::Context>> RestoreTrial::context_after(TokenSpan tokens) const {
  auto context = engine::Context::create(*model_, options_, layout_);
  HEARTH_TRY(context);
  const engine::Append append{(*context)->slots().data(), tokens};
  if (!tokens.empty()) HEARTH_TRY((*context)->decode({&append, 1}));
  return context;
}

Result<RestoreTrial::Logits> RestoreTrial::go_on(engine::Context& context) const {
  const Tokens tokens = random_tokens(kFurtherTokens, 3);
  const engine::Append append{context.slots().data(), tokens, true};
  HEARTH_TRY(context.decode({&append, 1}));
  const auto logits = context.logits(0);
  return Logits(logits.begin(), logits.end());
}

Result<RestoreTrial::Blobs> RestoreTrial::save(TokenSpan tokens) const {
  const auto context = context_after(tokens);
  HEARTH_TRY(context);
  engine::Slot& slot = (*context)->slots().front();
  Blobs blobs;
  const auto next = [&](size_t bytes) { return blobs.emplace_back(std::make_shared<Buffer>(bytes))->span(); };
  for (const Range range : kSegments) HEARTH_TRY(slot.save_segment(range, next(layout_.segment_bytes(range.size()))));
  HEARTH_TRY(slot.save_snapshot(next(layout_.snapshot_bytes)));
  return blobs;
}

Result<double> RestoreTrial::distance_after_restoring(const Blobs& blobs) const {
  const auto context = context_after({});
  HEARTH_TRY(context);
  engine::Slot& slot = (*context)->slots().front();
  HEARTH_TRY(slot.begin_restore(prompt_, slot, 0));
  for (size_t i = 0; i < std::size(kSegments); ++i) {
    HEARTH_TRY(slot.load_segment(kSegments[i], kSegments[i], blobs[i]->span()));
  }
  HEARTH_TRY(slot.load_snapshot(prompt_.size(), blobs.back()->span()));
  return go_on(**context).map([&](const Logits& logits) { return distance(cold_, logits); });
}

}  // namespace hearth::cli
