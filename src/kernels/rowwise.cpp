// The light ops on rows of floats: norms, activations, sums and products. A result may be in place of an operand.
#include <algorithm>
#include <cmath>

#include "kernels/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rowwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {
namespace {

// out[i] = op(in[i]...)
template <class Op, class... In>
HWY_INLINE void map_row(const Op& op, int64_t size, float* out, const In*... in) {
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) hn::StoreU(op(hn::LoadU(df, in + i)...), df, out + i);
  if (i < size) hn::StoreN(op(hn::LoadN(df, in + i, size - i)...), df, out + i, size - i);
}

HWY_INLINE VF one_plus_exp_minus(VF x) { return hn::Add(hn::Set(df, 1), exp(hn::Neg(x))); }

struct Sigmoid {
  HWY_INLINE VF operator()(VF x) const { return hn::Div(hn::Set(df, 1), one_plus_exp_minus(x)); }
};
struct Silu {
  HWY_INLINE VF operator()(VF x) const { return hn::Div(x, one_plus_exp_minus(x)); }
};
struct SwiGlu {
  HWY_INLINE VF operator()(VF x, VF gate) const { return hn::Mul(Silu()(x), gate); }
};
struct Times {
  HWY_INLINE VF operator()(VF a, VF b) const { return hn::Mul(a, b); }
};

template <class Op>
struct WithConstant {
  HWY_INLINE VF operator()(VF a) const { return Op()(a, hn::Set(df, b)); }
  float b;
};

template <class Op>
void unary(const ggml_tensor& node, const Worker& worker) {
  for (const RowIndex& row : RowShare(node, worker)) {
    map_row(Op(), node.ne[0], row.in<float>(node), row.in<float>(*node.src[0]));
  }
}

template <class Op>
void binary(const ggml_tensor& node, const Worker& worker) {
  ggml_tensor second = *node.src[1];
  for (int i = 1; i < GGML_MAX_DIMS; ++i) {
    if (second.ne[i] == 1) second.nb[i] = 0;
  }
  for (const RowIndex& row : RowShare(node, worker)) {
    const float *a = row.in<float>(*node.src[0]), *b = row.in<float>(second);
    if (second.ne[0] == 1) {
      map_row(WithConstant<Op>{*b}, node.ne[0], row.in<float>(node), a);
    } else {
      map_row(Op(), node.ne[0], row.in<float>(node), a, b);
    }
  }
}

float sum_of_squares(const float* in, int64_t size) {
  VF sum = hn::Zero(df);
  for (int64_t i = 0; i < size; i += kLanes) {
    const VF x = i + kLanes <= size ? hn::LoadU(df, in + i) : hn::LoadN(df, in + i, size - i);
    sum = hn::MulAdd(x, x, sum);
  }
  return hn::ReduceSum(df, sum);
}

void norm(ggml_op op, const ggml_tensor& node, float epsilon, const Worker& worker) {
  const int64_t size = node.ne[0];
  for (const RowIndex& row : RowShare(node, worker)) {
    const auto* in = row.in<float>(*node.src[0]);
    const float squares = sum_of_squares(in, size);
    const float length = op == GGML_OP_RMS_NORM ? std::sqrt(squares / static_cast<float>(size) + epsilon)
                                                : std::max(std::sqrt(squares), epsilon);
    map_row(WithConstant<Times>{1 / length}, size, row.in<float>(node), in);
  }
}

}  // namespace

void run_rowwise(ggml_op op, const ggml_tensor& node, const Params& params, const Worker& worker) {
  switch (op) {
    case GGML_OP_ADD:
      return binary<Sum>(node, worker);
    case GGML_OP_MUL:
      return binary<Times>(node, worker);
    case GGML_OP_GLU:
      return binary<SwiGlu>(node, worker);
    case GGML_OP_UNARY:
      return params[0] == GGML_UNARY_OP_SILU ? unary<Silu>(node, worker) : unary<Sigmoid>(node, worker);
    default:
      return norm(op, node, float_param(params.data(), 0), worker);
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::kernels {
namespace {

HWY_EXPORT(run_rowwise);

template <ggml_op Op>
void run(const ggml_tensor& node, const Params& params, Worker& worker) {
  HWY_DYNAMIC_DISPATCH(run_rowwise)(Op, node, params, worker);
}

bool accepts_one(const ggml_tensor& node) {
  return has_at_most_sources(node, 1) && has_float_rows(node) && has_float_rows(*node.src[0]);
}

// Along each dimension the second operand is either as long as the first, or a single element.
bool accepts_two(const ggml_tensor& node) {
  const ggml_tensor* second = node.src[1];
  return second && has_at_most_sources(node, 2) && has_float_rows(node) && has_float_rows(*node.src[0]) &&
         has_float_rows(*second) &&
         std::ranges::equal(second->ne, node.ne, [](int64_t own, int64_t full) { return own == full || own == 1; });
}

bool accepts_unary(const ggml_tensor& node) {
  const ggml_unary_op op = ggml_get_unary_op(&node);
  return (op == GGML_UNARY_OP_SILU || op == GGML_UNARY_OP_SIGMOID) && accepts_one(node);
}

bool accepts_glu(const ggml_tensor& node) { return ggml_get_glu_op(&node) == GGML_GLU_OP_SWIGLU && accepts_two(node); }

}  // namespace

const Kernel kAdd{accepts_two, run<GGML_OP_ADD>};
const Kernel kMul{accepts_two, run<GGML_OP_MUL>};
const Kernel kGlu{accepts_glu, run<GGML_OP_GLU>};
const Kernel kUnary{accepts_unary, run<GGML_OP_UNARY>};
const Kernel kRmsNorm{accepts_one, run<GGML_OP_RMS_NORM>};
const Kernel kL2Norm{accepts_one, run<GGML_OP_L2_NORM>};

}  // namespace hearth::kernels
#endif
