// The tables of magnitudes that the IQ2 and IQ3 formats index. Safe from any thread.
#pragma once

#include <ggml.h>

#include <array>
#include <cstdint>

namespace hearth::kernels {

// An entry is the magnitudes of four or eight weights, a byte each. It takes one or two of these words.
using Codebook = std::array<uint32_t, 2048>;

// Asks ggml to decode each entry in turn, so the table is that of the library in use. `zero` is added to each byte.
Codebook read_codebook(ggml_type type, int zero);

}  // namespace hearth::kernels
