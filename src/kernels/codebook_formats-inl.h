// ggml's IQ2 and IQ3 formats, in the form of those in formats-inl.h. A weight is a magnitude from a codebook, a sign
// and a scale. For ggml's compute threads.
#if defined(HEARTH_KERNELS_CODEBOOK_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_CODEBOOK_FORMATS_INL_H
#undef HEARTH_KERNELS_CODEBOOK_FORMATS_INL_H
#else
#define HEARTH_KERNELS_CODEBOOK_FORMATS_INL_H
#endif

#include "kernels/codebook.h"
#include "kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// Seven sign bits, with the eighth that makes the number of negative weights even.
HWY_INLINE VU with_parity(VU seven) {
  VU parity = hn::Xor(seven, hn::ShiftRight<4>(seven));
  parity = hn::Xor(parity, hn::ShiftRight<2>(parity));
  return hn::Or(seven, hn::ShiftLeft<7>(hn::Xor(parity, hn::ShiftRight<1>(parity))));
}

// Magnitudes are below 2^(Bits - 1), which is the codes' zero.
template <ggml_type Type, int Bytes, int Bits, int Span>
struct CodebookFormat : Format<256, Bytes, 1 << (Bits - 1), Scheme<Bits, Span, false>> {
  static HWY_NOINLINE const uint32_t* codebook() {
    static const Codebook book = read_codebook(Type, 1 << (Bits - 1));
    return book.data();
  }

  // The codes of one word of the book, under the low four bits of `signs`.
  static HWY_INLINE VU four_codes(const uint32_t* book, VU word, VU signs) {
    const VU positive = hn::GatherIndex(du32, book, hn::BitCast(di32, word));
    const VU spread = hn::Mul(bits(signs, 0, 4), hn::Set(du32, 0x00204081));  // bit b to bit 8b
    const VU negative = hn::And(spread, hn::Set(du32, 0x01010101));
    // zero - m is the two's complement of zero + m, in Bits bits.
    return hn::Add(hn::Xor(positive, hn::Sub(hn::ShiftLeft<Bits>(negative), negative)), negative);
  }

  // Weights 8 * part to 8 * part + 7, from one entry of eight.
  static HWY_INLINE void eight_codes(const uint32_t* book, VU index, VU signs, int part, WeightGroup& group) {
    const VU word = hn::Add(index, index);
    group.codes[2 * part] = four_codes(book, word, signs);
    group.codes[2 * part + 1] = four_codes(book + 1, word, hn::ShiftRight<4>(signs));
  }

  // A four-bit group scale s stands for 2s + 1 units.
  static HWY_INLINE VF group_scale(VF unit, VU packed, int from) {
    return hn::Mul(unit, to_float(hn::ShiftLeft<1>(bits(packed, from, 4)), -1));
  }

  static HWY_INLINE VF unit_of(Blocks blocks, float share) {
    return hn::Mul(low_half(blocks.load16(0)[0]), hn::Set(df, share));
  }
};

// f16 scale, 8 x (4 index bytes, 4 x 7 signs, 4-bit scale)
struct IQ2_XXS : CodebookFormat<GGML_TYPE_IQ2_XXS, 66, 7, 32> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    const uint32_t* book = codebook();
    const VF unit = unit_of(blocks, 0.125f);
    for (int half = 0; half < 2; ++half) {
      const auto words = blocks.load32(2 + 32 * half);
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        const VU indexes = words[2 * g], rest = words[2 * g + 1];
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i)
          eight_codes(book, bits(indexes, 8 * i, 8), with_parity(bits(rest, 7 * i, 7)), i, group);
        group.scale[0] = group_scale(unit, rest, 28);
        emit(group);
      }
    }
  }
};

// f16 scale, 32 x (9-bit index, 7 signs), 16 four-bit scales
struct IQ2_XS : CodebookFormat<GGML_TYPE_IQ2_XS, 74, 7, 16> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    const uint32_t* book = codebook();
    const VF unit = unit_of(blocks, 0.125f);
    const Quads tail = blocks.load16(58);
    for (int half = 0; half < 2; ++half) {
      const auto words = blocks.load32(2 + 32 * half);
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i) {
          const VU word = words[2 * g + i / 2];
          eight_codes(book, bits(word, i % 2 * 16, 9), with_parity(bits(word, i % 2 * 16 + 9, 7)), i, group);
        }
        group.scale[0] = group_scale(unit, tail[2 + half], 8 * g);
        group.scale[1] = group_scale(unit, tail[2 + half], 8 * g + 4);
        emit(group);
      }
    }
  }
};

// f16 scale, 32 index bytes, 32 sign bytes, 32 x 2 high bits of the indexes, 16 four-bit scales
struct IQ2_S : CodebookFormat<GGML_TYPE_IQ2_S, 82, 7, 16> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    const uint32_t* book = codebook();
    const VF unit = unit_of(blocks, 0.125f);
    const auto low = blocks.load32(2), signs = blocks.load32(34);
    const Quads tail = blocks.load16(66);
    for (int g = 0; g < 8; ++g) {
      WeightGroup group{};
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        const VU index = hn::Or(bits(low[g], 8 * i, 8), hn::ShiftLeft<8>(bits(tail[g / 4], g % 4 * 8 + 2 * i, 2)));
        eight_codes(book, index, hn::ShiftRightSame(signs[g], 8 * i), i, group);
      }
      group.scale[0] = group_scale(unit, tail[2 + g / 4], g % 4 * 8);
      group.scale[1] = group_scale(unit, tail[2 + g / 4], g % 4 * 8 + 4);
      emit(group);
    }
  }
};

// f16 scale, 64 index bytes, 8 x (4 x 7 signs, 4-bit scale)
struct IQ3_XXS : CodebookFormat<GGML_TYPE_IQ3_XXS, 98, 7, 32> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    const uint32_t* book = codebook();
    const VF unit = unit_of(blocks, 0.25f);
    const auto rest = blocks.load32(66);
    for (int half = 0; half < 2; ++half) {
      const auto indexes = blocks.load32(2 + 32 * half);
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        HWY_UNROLL(8)
        for (int i = 0; i < 8; ++i) {
          const VU signs = with_parity(bits(rest[4 * half + g], i / 2 * 7, 7));
          group.codes[i] =
              four_codes(book, bits(indexes[2 * g + i / 4], i % 4 * 8, 8), hn::ShiftRightSame(signs, i % 2 * 4));
        }
        group.scale[0] = group_scale(unit, rest[4 * half + g], 28);
        emit(group);
      }
    }
  }
};

// f16 scale, 64 index bytes, their 64 ninth bits, 32 sign bytes, 8 four-bit scales
struct IQ3_S : CodebookFormat<GGML_TYPE_IQ3_S, 110, 5, 32> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    const uint32_t* book = codebook();
    const VF unit = unit_of(blocks, 1);
    const Quads ninth = blocks.load16(66);
    const auto signs = blocks.load32(74);
    const VU scales = blocks.load16(94)[3];
    for (int half = 0; half < 2; ++half) {
      const auto low = blocks.load32(2 + 32 * half);
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        HWY_UNROLL(8)
        for (int i = 0; i < 8; ++i) {
          const VU index =
              hn::Or(bits(low[2 * g + i / 4], i % 4 * 8, 8), hn::ShiftLeft<8>(bits(ninth[half], 8 * g + i, 1)));
          group.codes[i] = four_codes(book, index, hn::ShiftRightSame(signs[4 * half + g], 4 * i));
        }
        group.scale[0] = group_scale(unit, scales, 16 * half + 4 * g);
        emit(group);
      }
    }
  }
};

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
