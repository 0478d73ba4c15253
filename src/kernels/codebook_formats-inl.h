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

// Each byte has seven sign bits. Adds the eighth, which makes the number of negative weights even.
HWY_INLINE VU with_parity(VU sevens) {
  constexpr uint8_t kOdd = 0x80;
  const auto parities =
      hn::Dup128VecFromValues(du8, 0, kOdd, kOdd, 0, kOdd, 0, 0, kOdd, kOdd, 0, 0, kOdd, 0, kOdd, kOdd, 0);
  const VU folded = byte_bits(hn::Xor(sevens, hn::ShiftRight<4>(sevens)), 0, 4);
  return hn::Or(sevens, hn::BitCast(du32, hn::TableLookupBytes(parities, hn::BitCast(du8, folded))));
}

// Four bytes of signs from the low 4 x 7 bits.
HWY_INLINE VU unpack_signs(VU packed) {
  const VU halves = hn::BitwiseIfThenElse(hn::Set(du32, 0xffff), packed, hn::ShiftLeft<2>(packed));
  const VU bytes = hn::BitwiseIfThenElse(hn::Set(du32, 0x00ff00ff), halves, hn::ShiftLeft<1>(halves));
  return with_parity(byte_bits(bytes, 0, 7));
}

// The eight signs in one byte of each lane, each at the top of its weight's nibble in a codebook's entry.
HWY_INLINE VU sign_nibbles(VU signs, int byte) {
  // Each half of the lane keeps the four signs of its nibbles, and one product shifts them all into place.
  const auto own = hn::BitCast(di16, hn::And(shuffle_bytes(signs, 0x01010101 * byte), hn::Set(du32, 0x00cc0033)));
  const auto shifted = hn::Mul(own, hn::BitCast(di16, hn::Set(du32, 0x01020408)));
  return hn::And(hn::BitCast(du32, shifted), hn::Set(du32, 0x88888888));
}

// table[index(lane)], by plain loads. The indexes come straight from the weights: to move them out of a vector takes as
// long again, and AVX2's instruction for a gather is microcode on AMD's processors.
template <class D = std::remove_const_t<decltype(du32)>>
HWY_INLINE hn::Vec<D> gather(const uint32_t* table, const auto& index, int64_t lane = 0) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::Dup128VecFromValues(D(), table[index(lane)], table[index(lane + 1)], table[index(lane + 2)],
                                   table[index(lane + 3)]);
  } else {
    using Half = hn::Half<D>;
    return hn::Combine(D(), gather<Half>(table, index, lane + hn::MaxLanes(Half())), gather<Half>(table, index, lane));
  }
}

// The largest magnitude is the codes' zero.
template <ggml_type Type, int Bytes, int Largest, int Span>
struct CodebookFormat : Format<256, Bytes, Largest, Largest, Span> {
  static HWY_NOINLINE const Codebook& codebook() {
    static const Codebook book = read_codebook(Type, Largest);
    return book;
  }

  // The entry that the byte at `offset` names.
  static HWY_INLINE VU entry(const Codebook& book, Blocks blocks, int offset) {
    return gather(book.entries.data(), [&](int64_t lane) { return blocks.number(lane, offset); });
  }

  // Weights 8 * part to 8 * part + 7.
  static HWY_INLINE void eight_codes(const Codebook& book, VU entry, VU signs, int part, WeightGroup& group) {
    const auto codes = hn::LoadDup128(du8, book.codes.data());
    HWY_UNROLL(2)
    for (int i = 0; i < 2; ++i) {
      const VU nibbles = byte_bits(hn::Or(entry, signs), 4 * i, 4);
      group.codes[2 * part + i] = hn::BitCast(du32, hn::TableLookupBytes(codes, hn::BitCast(du8, nibbles)));
    }
  }

  // A four-bit group scale s stands for 2s + 1 units.
  static HWY_INLINE Factor group_factor(VU packed, int from) {
    return to_factor(hn::Or(hn::ShiftLeft<1>(bits(packed, from, 4)), hn::Set(du32, 1)));
  }

  static HWY_INLINE VF unit_of(Blocks blocks, float share) {
    return hn::Mul(low_half(blocks.load16(0)[0]), hn::Set(df, share));
  }
};

// f16 scale, 8 x (4 index bytes, 4 x 7 signs, 4-bit scale)
struct IQ2_XXS : CodebookFormat<GGML_TYPE_IQ2_XXS, 66, 43, 32> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Codebook& book = codebook();
    for (int half = 0; half < 2; ++half) {
      const auto words = blocks.load32(2 + 32 * half);
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        const VU rest = words[2 * g + 1], signs = unpack_signs(rest);
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i)
          eight_codes(book, entry(book, blocks, 2 + 32 * half + 8 * g + i), sign_nibbles(signs, i), i, group);
        group.factor[0] = group_factor(rest, 28);
        emit(group);
      }
    }
    return unit_of(blocks, 0.125f);
  }
};

// f16 scale, 32 x (9-bit index, 7 signs), 16 four-bit scales
struct IQ2_XS : CodebookFormat<GGML_TYPE_IQ2_XS, 74, 43, 16> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Codebook& book = codebook();
    const Quads tail = blocks.load16(58);
    for (int half = 0; half < 2; ++half) {
      const auto words = blocks.load32(2 + 32 * half);
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        // Those of parts 0, 2, 1 and 3.
        const VU high_bytes =
            hn::BitwiseIfThenElse(hn::Set(du32, 0xff00ff00), words[2 * g + 1], hn::ShiftRight<8>(words[2 * g]));
        const VU signs = with_parity(byte_bits(high_bytes, 1, 7));
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i) {
          const auto index = [&](int64_t lane) {
            return blocks.number<uint16_t>(lane, 2 + 32 * half + 8 * g + 2 * i) % 512;
          };
          eight_codes(book, gather(book.entries.data(), index), sign_nibbles(signs, i % 2 * 2 + i / 2), i, group);
        }
        group.factor[0] = group_factor(tail[2 + half], 8 * g);
        group.factor[1] = group_factor(tail[2 + half], 8 * g + 4);
        emit(group);
      }
    }
    return unit_of(blocks, 0.125f);
  }
};

// f16 scale, 32 index bytes, 32 sign bytes, 32 x 2 high bits of the indexes, 16 four-bit scales
struct IQ2_S : CodebookFormat<GGML_TYPE_IQ2_S, 82, 43, 16> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Codebook& book = codebook();
    [[maybe_unused]] const auto low = blocks.load32(2);
    const auto signs = blocks.load32(34);
    const Quads tail = blocks.load16(66);
    for (int g = 0; g < 8; ++g) {
      WeightGroup group{};
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
#if HWY_MAX_BYTES == 64
        // To join the two parts of sixteen indexes one by one takes longer than AVX-512's gather.
        const VU index = hn::Or(bits(low[g], 8 * i, 8), hn::ShiftLeft<8>(bits(tail[g / 4], g % 4 * 8 + 2 * i, 2)));
        const VU entries = hn::GatherIndex(du32, book.entries.data(), hn::BitCast(di32, index));
#else
        const VU entries = gather(book.entries.data(), [&](int64_t lane) {
          return blocks.number(lane, 2 + 4 * g + i) | (blocks.number(lane, 66 + g) << (8 - 2 * i) & 0x300);
        });
#endif
        eight_codes(book, entries, sign_nibbles(signs[g], i), i, group);
      }
      group.factor[0] = group_factor(tail[2 + g / 4], g % 4 * 8);
      group.factor[1] = group_factor(tail[2 + g / 4], g % 4 * 8 + 4);
      emit(group);
    }
    return unit_of(blocks, 0.125f);
  }
};

// f16 scale, 64 index bytes, 8 x (4 x 7 signs, 4-bit scale)
struct IQ3_XXS : CodebookFormat<GGML_TYPE_IQ3_XXS, 98, 62, 32> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Codebook& book = codebook();
    const auto rest = blocks.load32(66);
    for (int g = 0; g < 8; ++g) {
      WeightGroup group{};
      const VU signs = unpack_signs(rest[g]);
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        const int offset = 2 + 8 * g + 2 * i;
        const VU entries = hn::Or(entry(book, blocks, offset), hn::ShiftLeft<4>(entry(book, blocks, offset + 1)));
        eight_codes(book, entries, sign_nibbles(signs, i), i, group);
      }
      group.factor[0] = group_factor(rest[g], 28);
      emit(group);
    }
    return unit_of(blocks, 0.25f);
  }
};

// f16 scale, 64 index bytes, their 64 ninth bits, 32 sign bytes, 8 four-bit scales
struct IQ3_S : CodebookFormat<GGML_TYPE_IQ3_S, 110, 15, 32> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Codebook& book = codebook();
    const Quads ninth = blocks.load16(66);
    const auto signs = blocks.load32(74);
    const VU scales = blocks.load16(94)[3];
    for (int g = 0; g < 8; ++g) {
      WeightGroup group{};
      const VU ninths = hn::ShiftRightSame(ninth[g / 4], g % 4 * 8);
      // An entry has the weights for both values of the ninth bit, in its low nibbles and its high ones.
      const auto four = [&](int i) HWY_ATTR {
        return hn::Shr(entry(book, blocks, 2 + 8 * g + i),
                       hn::And(hn::ShiftRightSame(hn::ShiftLeft<2>(ninths), i), hn::Set(du32, 4)));
      };
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        const VU entries =
            hn::BitwiseIfThenElse(hn::Set(du32, 0x0f0f0f0f), four(2 * i), hn::ShiftLeft<4>(four(2 * i + 1)));
        eight_codes(book, entries, sign_nibbles(signs[g], i), i, group);
      }
      group.factor[0] = group_factor(scales, 4 * g);
      emit(group);
    }
    return unit_of(blocks, 1);
  }
};

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
