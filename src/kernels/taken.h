// How a node that the hook has taken remembers what it was. For ggml's compute threads.
#pragma once

#include <ggml.h>

#include <array>
#include <cstring>

#include "kernels/kernel.h"

namespace hearth::kernels {

// ggml's own parameters of a custom node: the callback, its task count and its user data. They identify a hook.
using CustomParams = std::array<int32_t, 7>;

// The op_params of a taken node. All that a kernel needs is in the node, so no table has to follow libllama as it
// reuses, frees and rebuilds graphs.
struct TakenParams {
  static TakenParams of(const ggml_tensor& node) {
    TakenParams params;
    std::memcpy(&params, node.op_params, sizeof(params));
    return params;
  }
  void store_in(ggml_tensor& node) const { std::memcpy(node.op_params, this, sizeof(*this)); }

  CustomParams custom;
  ggml_op op;
  Params original;
};
static_assert(sizeof(TakenParams) <= GGML_MAX_OP_PARAMS);

// The op that a node had before the hook with these parameters took it, or GGML_OP_NONE if it did not.
inline ggml_op taken_op(const ggml_tensor& node, const CustomParams& hook) {
  if (node.op != GGML_OP_CUSTOM) return GGML_OP_NONE;
  const TakenParams params = TakenParams::of(node);
  return params.custom == hook ? params.op : GGML_OP_NONE;
}

}  // namespace hearth::kernels
