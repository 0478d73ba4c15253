#include "engine/probe.h"

#include <llama.h>

#include <cmath>

#include "base/platform.h"

namespace hearth::engine {

class Prober {
 public:
  explicit Prober(Context& context) : context_(context), slot_(context.slots()[0]) {}

  Result<StateLayout> run() {
    const Tokens tokens = {42, 43, 44};
    const TokenSpan prefix = TokenSpan(tokens).first(2);
    const Append last{&slot_, TokenSpan(tokens).last(1), true};
    const Append first{&slot_, prefix};
    HEARTH_TRY(context_.decode({&first, 1}));

    StateLayout& layout = context_.layout_;
    layout.token_bytes = segment_bytes(2) - segment_bytes(1);
    layout.segment_overhead = segment_bytes(1) - layout.token_bytes;
    const uint64_t of_two = llama_state_seq_get_size_ext(context_.context_, 0, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
    if (context_.model_.has_recurrent_layers()) layout.snapshot_bytes = of_two;
    if (const size_t window = context_.model_.window()) {
      const uint64_t of_one = context_.blank_.size();
      layout.snapshot_bytes = sizeof(uint64_t) + of_one + (window - 1) * (of_two - of_one);
    }
    layout.snapshot_bytes += context_.head_snapshot_bytes();
    Buffer segments[] = {Buffer(layout.segment_bytes(1)), Buffer(layout.segment_bytes(1))};
    Buffer snapshot(layout.snapshot_bytes);
    for (size_t i = 0; i < 2; ++i) HEARTH_TRY(slot_.save_segment({i, i + 1}, segments[i].span()));
    HEARTH_TRY(slot_.save_snapshot(snapshot.span()));

    HEARTH_TRY(context_.decode({&last, 1}));
    const std::vector<float> live(context_.logits(0).begin(), context_.logits(0).end());

    slot_.clear();
    llama_memory_clear(llama_get_memory(context_.context_), true);
    HEARTH_TRY(slot_.begin_restore(prefix, slot_, 0));
    for (size_t i = 0; i < 2; ++i) HEARTH_TRY(slot_.load_segment({i, i + 1}, {i, i + 1}, segments[i].span()));
    HEARTH_TRY(slot_.load_snapshot(2, snapshot.span()));
    HEARTH_TRY(context_.decode({&last, 1}));
    if (std::ranges::any_of(live, [](float logit) { return std::isnan(logit); })) {
      return fail("its output is not a number, so the file is probably damaged");
    }
    // The batches were the same, so only a GPU's order of summation can move the logits.
    const auto close = [](float a, float b) { return a == b || std::abs(a - b) <= 0.05F; };
    if (!std::ranges::equal(live, context_.logits(0), close)) {
      return fail("its state cannot be cut into segments, since a restore changed its output");
    }
    // The first run had memory that was never used.
    slot_.clear();
    HEARTH_TRY(context_.decode({&first, 1}));
    HEARTH_TRY(context_.decode({&last, 1}));
    if (!std::ranges::equal(live, context_.logits(0), close)) {
      return fail("on this device a new conversation would inherit the state of the last one; try --gpu-layers 0");
    }
    if (context_.rewindable() == 0 || !context_.model_.has_recurrent_layers()) return layout;

    // The same again, from a snapshot that is taken just after a wrong draft.
    slot_.clear();
    const Append start{&slot_, prefix.first(1)};
    HEARTH_TRY(context_.decode({&start, 1}));
    HEARTH_TRY(context_.verify_draft(slot_, Tokens{prefix[1], prefix[0]}, 1));
    HEARTH_TRY(context_.settle_draft(slot_, 1));
    HEARTH_TRY(slot_.save_snapshot(snapshot.span()));
    HEARTH_TRY(slot_.begin_restore(prefix, slot_, 2));
    HEARTH_TRY(slot_.load_snapshot(2, snapshot.span()));
    HEARTH_TRY(context_.decode({&last, 1}));
    if (!std::ranges::equal(live, context_.logits(0), close))
      return fail("a draft that was taken back changed its state");
    return layout;
  }

  StateLayout own_layout() const { return context_.own_layout(); }

 private:
  uint64_t segment_bytes(size_t tokens) {
    const bool isolated = context_.isolate(slot_, {0, tokens});
    const size_t size = llama_state_seq_get_size_ext(context_.context_, context_.spare(), 0);
    context_.clear(context_.spare());
    return isolated ? size + context_.head_segment_bytes(tokens) : 0;
  }

  Context& context_;
  Slot& slot_;
};

Result<StateFormat> probe(const Model& model, const ContextOptions& options) {
  auto context = Context::create(
      model, {.tokens = 256, .threads = options.threads, .kv_type = options.kv_type, .mtp = options.mtp}, {});
  HEARTH_TRY(context);
  Prober prober(**context);
  const auto layout = prober.run();
  if (!layout) return fail("cannot serve this model: {}", layout.error().message);

  const auto fingerprint = [&](const StateLayout& sizes) {
    Hasher hasher;
    hasher.add(static_cast<uint64_t>(options.kv_type));
    hasher.add(sizes.segment_overhead).add(sizes.token_bytes).add(sizes.snapshot_bytes);
    // The state version is that of the header. The library that was loaded may be newer, so its build counts too.
    hasher.add(LLAMA_STATE_SEQ_VERSION).add(ggml_version()).add(ggml_commit());
    // Release 0.1 could save another conversation's state there. See start_runtime().
    if (model.gpu_share() > 0 && model.has_recurrent_layers() && has_vulkan_device()) hasher.add("in order");
    // libllama rotates quantised KV rows unless this is set.
    return hasher.add(env("LLAMA_ATTN_ROT_DISABLE").value_or("")).digest();
  };
  return StateFormat{*layout, fingerprint(prober.own_layout()),
                     (*context)->has_head() ? std::optional(fingerprint(*layout)) : std::nullopt};
}

}  // namespace hearth::engine
