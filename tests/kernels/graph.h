#pragma once

#include <ggml-backend.h>
#include <ggml-cpp.h>
#include <ggml.h>

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "kernels/hook.h"

namespace hearth::kernels {

using Floats = std::vector<float>;

// A ggml graph over seeded random inputs, computed through ggml's scheduler as libllama does it.
class Graph {
 public:
  using Shape = std::array<int64_t, 4>;  // dimensions left out are 1
  using Build = std::function<ggml_tensor*(Graph&)>;

  explicit Graph(const Build& build);

  operator ggml_context*() const { return context_.get(); }

  // An input holding `values`, converted to `type`.
  ggml_tensor* input(ggml_type type, Shape shape, const Floats& values);
  ggml_tensor* random(ggml_type type, Shape shape, float low = -1, float high = 1);
  // For an input too large to make value by value: its first rows are random, and the rest repeat them.
  ggml_tensor* repeating(ggml_type type, Shape shape);
  Floats uniform(int64_t count, float low, float high);

  // Computes `node` before whatever is added or returned later, though nothing may read it.
  void add(ggml_tensor* node) { ggml_build_forward_expand(graph_, node); }

  // Makes each matrix product read its F16 weights as F32. Call it before the first run.
  void widen_f16_weights();

  ggml_tensor* result() const { return result_; }

  // Without a hook, ggml's own kernels run. A second call reuses the graph.
  Floats compute(Hook* hook, int threads);
  // The same, but leaves the result where it is.
  void run(Hook* hook, int threads);

 private:
  ggml_tensor* allocate(ggml_type type, Shape shape);
  void allocate_results();

  uint64_t inputs_ = 0;
  ggml_context_ptr context_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
  ggml_backend_ptr backend_;
  ggml_backend_sched_ptr scheduler_;
  ggml_tensor* result_;
  ggml_cgraph* graph_;
  bool allocated_ = false;
};

// Build 9222 takes the number of states to keep from the state's shape, and later versions from an argument.
template <class Tensor>
ggml_tensor* gated_delta_net(Graph& g, Tensor q, Tensor k, Tensor v, Tensor gate, Tensor beta, const Floats& state,
                             int64_t kept) {
  const int64_t size = v->ne[0], heads = v->ne[1], seqs = v->ne[3], values = size * size * heads;
  if constexpr (requires { ggml_gated_delta_net(g, q, k, v, gate, beta, q, kept); }) {
    return ggml_gated_delta_net(g, q, k, v, gate, beta, g.input(GGML_TYPE_F32, {size, size, heads, seqs}, state), kept);
  } else {
    Floats padded(values * kept * seqs);
    for (int64_t seq = 0; seq < seqs; ++seq) std::copy_n(&state[seq * values], values, &padded[seq * kept * values]);
    return ggml_gated_delta_net(g, q, k, v, gate, beta, g.input(GGML_TYPE_F32, {values, kept, seqs}, padded));
  }
}

}  // namespace hearth::kernels
