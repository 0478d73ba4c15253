// The interface of a kernel, and helpers for a tensor's rows. For ggml's compute threads.
#pragma once

#include <ggml.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/worker.h"

namespace hearth::kernels {

// The first of a node's original op_params; the hook overwrites the node's own.
using Params = std::array<int32_t, 8>;

inline float float_param(const int32_t* params, int index) { return std::bit_cast<float>(params[index]); }

// Hearth's implementation of one ggml op.
struct Kernel {
  // Whether `run` knows the types, layouts and parameters of this still untouched node.
  bool (*accepts)(const ggml_tensor& node);
  // Called once by each of ggml's threads.
  void (*run)(const ggml_tensor& node, const Params& params, Worker& worker);
  // The memory that `run` needs from Worker::shared, if any.
  size_t (*shared_bytes)(const ggml_tensor& node) = nullptr;
};

extern const Kernel kMulMat;
extern const Kernel kMulMatId;
extern const Kernel kFlashAttention;
extern const Kernel kGatedDeltaNet;
extern const Kernel kSsmConv;
extern const Kernel kConcat;
extern const Kernel kGetRows;
extern const Kernel kPad;
extern const Kernel kCopy;
extern const Kernel kAdd;
extern const Kernel kMul;
extern const Kernel kGlu;
extern const Kernel kUnary;
extern const Kernel kRmsNorm;
extern const Kernel kL2Norm;

template <class T>
T* row_at(const ggml_tensor& tensor, int64_t i1, int64_t i2 = 0, int64_t i3 = 0) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(tensor.data) + i1 * tensor.nb[1] + i2 * tensor.nb[2] +
                              i3 * tensor.nb[3]);
}

struct RowIndex {
  template <class T>
  T* in(const ggml_tensor& tensor) const {
    return row_at<T>(tensor, i1, i2, i3);
  }

  int64_t flat;  // counts all three outer dimensions as one
  int64_t i1, i2, i3;
};

// One worker's share of the rows of a tensor, for a range-based loop. It is its own iterator.
class RowShare {
 public:
  RowShare(const ggml_tensor& tensor, const Worker& worker) : ne1_(tensor.ne[1]), ne2_(tensor.ne[2]) {
    const auto [begin, end] = worker.share(ne1_ * ne2_ * tensor.ne[3]);
    row_ = {begin, begin % ne1_, begin / ne1_ % ne2_, begin / ne1_ / ne2_};
    end_ = end;
  }

  RowShare begin() const { return *this; }
  int64_t end() const { return end_; }
  bool operator!=(int64_t end) const { return row_.flat != end; }
  const RowIndex& operator*() const { return row_; }
  void operator++() {
    ++row_.flat;
    if (++row_.i1 < ne1_) return;
    row_.i1 = 0;
    if (++row_.i2 < ne2_) return;
    row_.i2 = 0;
    ++row_.i3;
  }

 private:
  int64_t ne1_, ne2_, end_;
  RowIndex row_;
};

inline bool has_dense_rows(const ggml_tensor& tensor) { return tensor.nb[0] == ggml_type_size(tensor.type); }

inline bool has_float_rows(const ggml_tensor& tensor) {
  return tensor.type == GGML_TYPE_F32 && tensor.nb[0] == sizeof(float);
}

// A newer ggml may give an op further operands, which a kernel must not ignore.
inline bool has_at_most_sources(const ggml_tensor& node, int count) {
  for (int i = count; i < GGML_MAX_SRC; ++i) {
    if (node.src[i]) return false;
  }
  return true;
}

}  // namespace hearth::kernels
