// What the matrix product shares with its vectorised inner loops. For ggml's compute threads.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/worker.h"

namespace hearth::kernels {

// Products walk the shared dimension in chunks: whole blocks of every format, and small enough that a panel of
// unpacked weights stays in L1 while all the columns pass it.
inline constexpr int64_t kChunk = 256;

// The rows of a panel on the widest target. Work is divided in multiples of it.
inline constexpr int64_t kMaxPanelRows = 32;

// One token's packed activations, and its row of the result.
struct Column {
  const std::byte* in;
  float* out;
};

// out[row] = weights[row] . in, for the rows in [first_row, end_row) and every column.
struct ProductJob {
  const uint8_t* weights;  // row 0
  size_t row_stride;
  int64_t first_row, end_row;
  int64_t depth;  // the shared dimension
  std::span<const Column> columns;
  size_t chunk_stride;  // from one chunk of a column to its next
  bool in_one_stream;   // see reads_one_stream_best()
};

// A product for one or two columns reads its weights as one stream, or as one for each lane. The bits are the same.
bool reads_one_stream_best();

// The arithmetic for one weight format. Each output is summed in an order that depends on `depth` alone.
struct Product {
  size_t chunk_bytes;  // of a packed column
  void (*pack)(const float* in, int64_t depth, std::byte* out, size_t chunk_stride);
  void (*multiply)(const ProductJob& job, const Worker& worker);
};

// For the current Highway target. Null where the type is not one of theirs.
const Product* quant_product(ggml_type type);
const Product* float_product(ggml_type type);

}  // namespace hearth::kernels
