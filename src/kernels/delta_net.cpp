// GATED_DELTA_NET. For each head and token, with a state S [value][key]:
//   S *= exp(g);  S += beta * (v - S k) k^T;  out = S q / sqrt(size)
//
// q and k [size, key heads, tokens, seqs], v [size, heads, tokens, seqs], g and beta [1, heads, tokens, seqs]
// -> the outputs [size, heads, tokens, seqs], followed by the states after the last tokens [size, size, heads, seqs,
// kept]
#include <cmath>

#include "kernels/in_place.h"
#include "kernels/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/delta_net.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {
namespace {

// Where the states lie. After build 9222 a parameter says how many are kept, and the newest comes first. Before, the
// newest comes last, and each sequence's initial state is padded to the size of those kept.
struct States {
  States(const ggml_tensor& node, const Params& params)
      : tokens(node.src[2]->ne[2]),
        per_seq(node.src[2]->ne[0] * node.src[2]->ne[0] * node.src[2]->ne[1]),
        per_slot(per_seq * node.src[2]->ne[3]),
        newest_first(params[0] > 0),
        kept((ggml_nelements(&node) - ggml_nelements(node.src[2])) / per_slot),
        in(static_cast<const float*>(node.src[5]->data)),
        out(static_cast<float*>(node.data) + ggml_nelements(node.src[2])) {
    if (float* rows = states_in_place(params)) {
      in = out = rows;
      kept = 1;
    }
  }

  const float* initial(int64_t seq) const { return in + seq * per_seq * (newest_first ? 1 : kept); }
  bool keeps(int64_t token) const { return tokens - token <= kept; }
  float* after(int64_t token, int64_t seq) const {
    return out + (newest_first ? tokens - 1 - token : kept - tokens + token) * per_slot + seq * per_seq;
  }

  int64_t tokens, per_seq, per_slot;
  bool newest_first;
  int64_t kept;
  const float* in;
  float* out;
};

// The rows of S are independent. kPanel of them, one in each lane, stay in L1 for the whole batch.
struct Strip {
  Strip(Arena& arena, int64_t size) : state(arena.take<float>(size * kPanel)) {}

  float* state;  // [key][kPanel values]
};

// Successive tokens of a head lie too far apart for the hardware to prefetch them.
constexpr int64_t kTokensAhead = 3;

void advance_strip(const ggml_tensor& node, const States& states, int64_t seq, int64_t head, int64_t first,
                   float* HWY_RESTRICT state) {
  const ggml_tensor &q = *node.src[0], &k = *node.src[1], &v = *node.src[2], &g = *node.src[3], &beta = *node.src[4];
  const int64_t size = v.ne[0], heads = v.ne[1], tokens = v.ne[2];
  const int64_t q_head = head % q.ne[1], k_head = head % k.ne[1];
  const VF scale = hn::Set(df, 1 / std::sqrt(static_cast<float>(size)));
  float* out = static_cast<float*>(node.data) + (seq * tokens * heads + head) * size + first;

  // A single token waits for memory, so the next strip is requested at an even pace: half here, half on the way out.
  constexpr size_t kHalfRow = kPanel * sizeof(float) / 2;
  const auto ahead = reinterpret_cast<uintptr_t>(states.initial(seq) + (head * size + first + kPanel) * size);

  // S k for the coming token. After the first, it is summed in the same pass that updates S.
  VF recalled[2] = {hn::Zero(df), hn::Zero(df)};
  const auto* key = row_at<float>(k, k_head, 0, seq);
  for (int64_t i = 0; i < size; ++i) {
    prefetch(ahead + i * kHalfRow, kHalfRow);
    HWY_UNROLL(2)
    for (int h = 0; h < 2; ++h) {
      recalled[h] = hn::MulAdd(hn::Load(df, state + i * kPanel + h * kLanes), hn::Set(df, key[i]), recalled[h]);
    }
  }

  for (int64_t t = 0; t < tokens; ++t, out += heads * size) {
    const auto* query = row_at<float>(q, q_head, t, seq);
    const auto* next_key = row_at<float>(k, k_head, std::min(t + 1, tokens - 1), seq);
    const float* value = row_at<float>(v, head, t, seq) + first;
    if (t + kTokensAhead < tokens) {
      prefetch(reinterpret_cast<uintptr_t>(query) + kTokensAhead * q.nb[2], size * sizeof(float));
      prefetch(reinterpret_cast<uintptr_t>(key) + kTokensAhead * k.nb[2], size * sizeof(float));
      prefetch(reinterpret_cast<uintptr_t>(value) + kTokensAhead * v.nb[2], kPanel * sizeof(float));
    }
    const VF decay = hn::Set(df, std::exp(*row_at<float>(g, head, t, seq)));
    const VF rate = hn::Set(df, *row_at<float>(beta, head, t, seq));
    VF delta[2], result[2];
    HWY_UNROLL(2)
    for (int h = 0; h < 2; ++h) {
      delta[h] = hn::Mul(hn::NegMulAdd(decay, recalled[h], hn::LoadU(df, value + h * kLanes)), rate);
      recalled[h] = result[h] = hn::Zero(df);
    }
    for (int64_t i = 0; i < size; ++i) {
      const VF key_i = hn::Set(df, key[i]), query_i = hn::Set(df, query[i]), next_key_i = hn::Set(df, next_key[i]);
      HWY_UNROLL(2)
      for (int h = 0; h < 2; ++h) {
        float* cell = state + i * kPanel + h * kLanes;
        const VF updated = hn::MulAdd(key_i, delta[h], hn::Mul(hn::Load(df, cell), decay));
        hn::Store(updated, df, cell);
        result[h] = hn::MulAdd(updated, query_i, result[h]);
        recalled[h] = hn::MulAdd(updated, next_key_i, recalled[h]);
      }
    }
    HWY_UNROLL(2)
    for (int h = 0; h < 2; ++h) hn::StoreU(hn::Mul(result[h], scale), df, out + h * kLanes);
    key = next_key;
    if (!states.keeps(t)) continue;
    float* saved = states.after(t, seq) + (head * size + first) * size;
    for (int64_t i = 0; i < size; i += kLanes) {
      prefetch(ahead + (size + i) * kHalfRow, kLanes * kHalfRow);
      transpose(state + i * kPanel, kPanel, kPanel, saved + i, size);
    }
  }
}

}  // namespace

void run_delta_net(const ggml_tensor& node, const Params& params, Worker& worker) {
  const ggml_tensor& v = *node.src[2];
  const int64_t size = v.ne[0], strips = size / kPanel, per_seq = v.ne[1] * strips, strip_values = kPanel * size;
  const States states(node, params);
  float* state = worker.local<Strip>(size).state;
  const auto [begin, end] = worker.share(v.ne[3] * per_seq);
  for (int64_t strip = begin; strip < end; ++strip) {
    const int64_t seq = strip / per_seq, offset = strip % per_seq * strip_values;
    const float* initial = states.initial(seq) + offset;
    for (int64_t row = 0; row < kPanel; row += kLanes) transpose(initial + row * size, size, size, state + row, kPanel);
    if (states.in != states.out) {
      prefetch(reinterpret_cast<uintptr_t>(states.after(states.tokens - 1, seq) + offset),
               strip_values * sizeof(float));
    }
    advance_strip(node, states, seq, strip % per_seq / strips, strip % strips * kPanel, state);
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::kernels {
namespace {

HWY_EXPORT(run_delta_net);

bool accepts(const ggml_tensor& node) {
  if (!has_at_most_sources(node, 6)) return false;
  for (int i = 0; i < 6; ++i) {
    if (!node.src[i] || !has_float_rows(*node.src[i])) return false;
  }
  const ggml_tensor &v = *node.src[2], &state = *node.src[5];
  const int64_t size = v.ne[0], state_values = size * size * v.ne[1] * v.ne[3];
  const auto is_like_v = [&](const ggml_tensor* t) {
    return t->ne[0] == size && t->ne[2] == v.ne[2] && t->ne[3] == v.ne[3];
  };
  const auto is_scalar_gate = [&](const ggml_tensor* t) {
    return t->ne[0] == 1 && ggml_nrows(t) == ggml_nrows(&v) && t->ne[1] == v.ne[1];
  };
  const bool is_padded = node.op_params[0] == 0;  // see States
  const int64_t kept = is_padded ? state.ne[1] : node.op_params[0];
  return size % 32 == 0 && !ggml_is_empty(&v) && is_like_v(node.src[0]) && is_like_v(node.src[1]) &&
         is_scalar_gate(node.src[3]) && is_scalar_gate(node.src[4]) && ggml_is_contiguous(&state) &&
         ggml_nelements(&state) == (is_padded ? kept : 1) * state_values &&
         ggml_nelements(&node) == ggml_nelements(&v) + kept * state_values;
}

void run(const ggml_tensor& node, const Params& params, Worker& worker) {
  HWY_DYNAMIC_DISPATCH(run_delta_net)(node, params, worker);
}

}  // namespace

const Kernel kGatedDeltaNet{accepts, run};

}  // namespace hearth::kernels
#endif
