// The tables of magnitudes that the IQ2 and IQ3 formats index. Safe from any thread.
#pragma once

#include <ggml.h>

#include <array>
#include <cstdint>

namespace hearth::kernels {

// A format has at most eight magnitudes, so a nibble can stand for a weight: a sign above a magnitude's number.
struct Codebook {
  // The numbers of four or eight weights. Byte b has that of weight b in its low nibble, and of weight 4 + b in its
  // high. With four, the high nibbles hold the entry that is 256 further on.
  std::array<uint32_t, 1024> entries;
  std::array<uint8_t, 16> codes;  // by nibble: the weight plus the format's zero
};

// Asks ggml to decode each entry in turn, so the table is that of the library in use.
Codebook read_codebook(ggml_type type, int zero);

}  // namespace hearth::kernels
