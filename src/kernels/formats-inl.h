// ggml's quantised weight formats. Each has the size of its block, its Scheme and `zero`, and `unpack`, which reads one
// block from each of kLanes rows and emits its WeightGroups in order. A block of 256 also returns its scale.
// For ggml's compute threads.
#if defined(HEARTH_KERNELS_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_FORMATS_INL_H
#undef HEARTH_KERNELS_FORMATS_INL_H
#else
#define HEARTH_KERNELS_FORMATS_INL_H
#endif

#include "kernels/quant_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// The same block of kLanes rows. Offsets count bytes from its start.
struct Blocks {
  HWY_INLINE Quads load16(int offset) const { return load_quads(first + offset, stride); }
  HWY_INLINE std::array<VU, 8> load32(int offset) const { return load_eight_quads(first + offset, stride); }
  template <class T = uint8_t>
  HWY_INLINE size_t number(int64_t lane, int offset) const {
    T value;
    hwy::CopyBytes<sizeof(T)>(first + lane * stride + offset, &value);
    return value;
  }

  const uint8_t* first;
  size_t stride;
};

// `count` bits of each lane, from bit `from`.
HWY_INLINE VU bits(VU v, int from, int count) {
  return hn::And(hn::ShiftRightSame(v, from), hn::Set(du32, (1u << count) - 1));
}

// `count` bits of each byte, moved from bit `from` to bit `to`.
HWY_INLINE VU byte_bits(VU v, int from, int count, int to = 0) {
  const VU moved = from >= to ? hn::ShiftRightSame(v, from - to) : hn::ShiftLeftSame(v, to - from);
  return hn::And(moved, hn::Set(du32, (((1u << count) - 1) << to) * 0x01010101u));
}

// Byte b of a lane becomes the one that byte b of `pattern` names, or zero for 0x80.
HWY_INLINE VU shuffle_bytes(VU v, uint32_t pattern) {
  const VU lanes = hn::Dup128VecFromValues(du32, 0, 0x04040404, 0x08080808, 0x0c0c0c0c);
  const auto from = hn::BitCast(du8, hn::Add(lanes, hn::Set(du32, pattern)));
  return hn::BitCast(du32, hn::TableLookupBytesOr0(hn::BitCast(du8, v), from));
}

// One byte of each lane, read as a T.
template <class T>
HWY_INLINE VI byte_of(VU v, int byte) {
  if constexpr (hwy::IsSigned<T>()) return hn::ShiftRight<24>(hn::BitCast(di32, hn::ShiftLeftSame(v, 24 - 8 * byte)));
  return hn::BitCast(di32, kLanes == 8 ? shuffle_bytes(v, 0x80808000 + byte) : bits(v, 8 * byte, 8));
}

// The same as a Factor. AVX2, which is short of arithmetic, has a shorter way.
template <class T>
HWY_INLINE Factor byte_factor(VU v, int byte) {
  if constexpr (kLanes != 8) return to_factor(byte_of<T>(v, byte));
  const hn::DFromV<Factor> d;
  if constexpr (!hwy::IsSigned<T>()) return hn::BitCast(d, shuffle_bytes(v, 0x80008000 + 0x00010001 * byte));
  return hn::BitCast(d, hn::ShiftRight<8>(hn::BitCast(di16, shuffle_bytes(v, 0x01010101 * byte))));
}

HWY_INLINE VF byte_min(VF unit, VU v, int byte) { return hn::Mul(unit, hn::ConvertTo(df, byte_of<uint8_t>(v, byte))); }

HWY_INLINE VF low_half(VU v) {
  const hn::Rebind<uint16_t, DF> d16;
  return hn::PromoteTo(df, hn::BitCast(hn::Rebind<hwy::float16_t, DF>(), hn::TruncateTo(d16, v)));
}

HWY_INLINE VF high_half(VU v) { return low_half(hn::ShiftRight<16>(v)); }

// Sixteen bytes that hold weights 0 to 15 in their low nibbles and 16 to 31 in their high ones.
HWY_INLINE void split_nibbles(const Quads& packed, WeightGroup& group) {
  HWY_UNROLL(8)
  for (int i = 0; i < 8; ++i) group.codes[i] = byte_bits(packed[i % 4], i / 4 * 4, 4);
}

// Adds bit i of `fifth` to code i, as its fifth bit.
HWY_INLINE void add_fifth_bits(VU fifth, WeightGroup& group) {
  HWY_UNROLL(8)
  for (int i = 0; i < 8; ++i) {
    const VU spread = hn::Mul(bits(fifth, 4 * i, 4), hn::Set(du32, 0x02040810));  // bit b to bit 8b + 4
    group.codes[i] = hn::OrAnd(group.codes[i], spread, hn::Set(du32, 0x10101010));
  }
}

HWY_INLINE void look_up(VU table, WeightGroup& group) {
  HWY_UNROLL(8)
  for (VU& code : group.codes) {
    code = hn::BitCast(du32, hn::TableLookupBytes(hn::BitCast(du8, table), hn::BitCast(du8, code)));
  }
}

HWY_INLINE VU iq4_table() {
  return byte_codes(hn::BitCast(
      du32, hn::Dup128VecFromValues(di8, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)));
}

template <int Weights, int Bytes, int Zero, int Reach, int Span = kGroup, bool HasMin = false>
struct Format {
  static constexpr int kGroups = Weights / kGroup;
  static constexpr int kBytes = Bytes;
  static constexpr int kZero = Zero;
  using Arithmetic = Scheme<Reach, Weights == kGroup ? Scaling::group : Scaling::block, Span, HasMin>;
};

// f16 scale, 32 bytes
struct Q8_0 : Format<32, 34, kByteZero, 128> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    WeightGroup group{};
    const auto bytes = blocks.load32(2);
    HWY_UNROLL(8)
    for (int i = 0; i < 8; ++i) group.codes[i] = byte_codes(bytes[i]);
    group.scale = low_half(blocks.load16(0)[0]);
    emit(group);
  }
};

// f16 scale, 32 nibbles
struct Q4_0 : Format<32, 18, 8, 8> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    WeightGroup group{};
    split_nibbles(blocks.load16(2), group);
    group.scale = low_half(blocks.load16(0)[0]);
    emit(group);
  }
};

// f16 scale, f16 min, 32 nibbles
struct Q4_1 : Format<32, 20, 0, 15, 32, true> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    WeightGroup group{};
    const VU head = blocks.load16(0)[0];
    split_nibbles(blocks.load16(4), group);
    group.scale = low_half(head);
    group.min[0] = high_half(head);
    emit(group);
  }
};

// f16 scale, 32 fifth bits, 32 nibbles
struct Q5_0 : Format<32, 22, 16, 16> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    WeightGroup group{};
    const Quads head = blocks.load16(0);
    split_nibbles(blocks.load16(6), group);
    add_fifth_bits(hn::Or(hn::ShiftRight<16>(head[0]), hn::ShiftLeft<16>(head[1])), group);
    group.scale = low_half(head[0]);
    emit(group);
  }
};

// f16 scale, f16 min, 32 fifth bits, 32 nibbles
struct Q5_1 : Format<32, 24, 0, 31, 32, true> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    WeightGroup group{};
    const Quads head = blocks.load16(0);
    split_nibbles(blocks.load16(8), group);
    add_fifth_bits(head[1], group);
    group.scale = low_half(head[0]);
    group.min[0] = high_half(head[0]);
    emit(group);
  }
};

// f16 scale, 32 nibbles that index a table
struct IQ4_NL : Format<32, 18, kByteZero, 128> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    WeightGroup group{};
    split_nibbles(blocks.load16(2), group);
    look_up(iq4_table(), group);
    group.scale = low_half(blocks.load16(0)[0]);
    emit(group);
  }
};

// Exponent byte, 32 four-bit floats. The table holds twice their values, plus 12; the scale is 2^(exponent - 128).
struct MXFP4 : Format<32, 17, 12, 12> {
  static HWY_INLINE void unpack(Blocks blocks, auto& emit) {
    WeightGroup group{};
    split_nibbles(blocks.load16(1), group);
    const auto table = hn::Dup128VecFromValues(du8, 12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0);
    look_up(hn::BitCast(du32, table), group);
    const VU exponent = bits(blocks.load16(0)[0], 0, 8), one = hn::Set(du32, 1);
    const VU normal = hn::ShiftLeft<23>(hn::Sub(exponent, one)), subnormal = hn::ShiftLeft<21>(hn::Add(exponent, one));
    group.scale = hn::BitCast(df, hn::IfThenElse(hn::Gt(exponent, one), normal, subnormal));
    emit(group);
  }
};

// f16 scale, 8 x 2 high and 8 x 4 low bits of the group scales, 8 x 32 nibbles that index a table
struct IQ4_XS : Format<256, 136, kByteZero, 128> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Quads head = blocks.load16(0);
    for (int g = 0; g < 8; ++g) {
      WeightGroup group{};
      split_nibbles(blocks.load16(8 + 16 * g), group);
      look_up(iq4_table(), group);
      const VU factor = hn::Or(bits(head[1], 4 * g, 4), hn::ShiftLeft<4>(bits(head[0], 16 + 2 * g, 2)));
      group.factor[0] = to_factor(hn::Sub(factor, hn::Set(du32, 32)));
      emit(group);
    }
    return low_half(head[0]);
  }
};

// 16 x (4-bit scale, 4-bit min), 2 x 32 bytes of four bit pairs, f16 scale, f16 min
struct Q2_K : Format<256, 84, 0, 3, 16, true> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Quads factors = blocks.load16(0);
    const VU tail = blocks.load16(68)[3];
    const VF min = hn::Neg(high_half(tail));
    for (int half = 0; half < 2; ++half) {
      const auto packed = blocks.load32(16 + 32 * half);
      HWY_UNROLL(4)
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        HWY_UNROLL(8)
        for (int i = 0; i < 8; ++i) group.codes[i] = byte_bits(packed[i], 2 * g, 2);
        HWY_UNROLL(2)
        for (int span = 0; span < 2; ++span) {
          const VU packed_factors = factors[2 * half + g / 2];
          group.factor[span] = byte_factor<uint8_t>(byte_bits(packed_factors, 0, 4), g % 2 * 2 + span);
          group.min[span] = byte_min(min, byte_bits(packed_factors, 4, 4), g % 2 * 2 + span);
        }
        emit(group);
      }
    }
    return low_half(tail);
  }
};

// 32 bytes of third bits, 2 x 32 bytes of four bit pairs, 16 six-bit scales, f16 scale
struct Q3_K : Format<256, 110, 4, 4, 16> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const auto third = blocks.load32(0);
    const Quads tail = blocks.load16(92);  // the scales' low nibbles are in [1] and [2], their high bits in [3]
    for (int half = 0; half < 2; ++half) {
      const auto packed = blocks.load32(32 + 32 * half);
      HWY_UNROLL(4)
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        HWY_UNROLL(8)
        for (int i = 0; i < 8; ++i) {
          group.codes[i] =
              hn::Or(byte_bits(packed[i], 2 * g, 2), byte_bits(hn::ShiftRightSame(third[i], 4 * half), g, 1, 2));
        }
        const VU biased =
            hn::Or(byte_bits(tail[1 + g / 2], 4 * half, 4), byte_bits(tail[3], 4 * half + g / 2 * 2, 2, 4));
        const VU factors = hn::BitCast(du32, hn::Sub(hn::BitCast(di8, biased), hn::Set(di8, 32)));
        group.factor[0] = byte_factor<int8_t>(factors, g % 2 * 2);
        group.factor[1] = byte_factor<int8_t>(factors, g % 2 * 2 + 1);
        emit(group);
      }
    }
    return high_half(blocks.load16(94)[3]);
  }
};

// f16 scale, f16 min, 8 x (6-bit scale, 6-bit min), for Q5_K 32 bytes of fifth bits, 4 x 32 bytes of two nibbles
template <int Bits>
struct Q45_K : Format<256, Bits == 4 ? 144 : 176, 0, (1 << Bits) - 1, 32, true> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Quads head = blocks.load16(0);
    const VF min = hn::Neg(high_half(head[0]));
    const VU scales[2] = {byte_bits(head[1], 0, 6), hn::Or(byte_bits(head[3], 0, 4), byte_bits(head[1], 6, 2, 4))};
    const VU mins[2] = {byte_bits(head[2], 0, 6), hn::Or(byte_bits(head[3], 4, 4), byte_bits(head[2], 6, 2, 4))};
    [[maybe_unused]] const auto fifth = blocks.load32(16);
    HWY_UNROLL(4)
    for (int pair = 0; pair < 4; ++pair) {
      const auto packed = blocks.load32((Bits == 4 ? 16 : 48) + 32 * pair);
      HWY_UNROLL(2)
      for (int nibble = 0; nibble < 2; ++nibble) {
        const int g = 2 * pair + nibble;
        WeightGroup group{};
        HWY_UNROLL(8)
        for (int i = 0; i < 8; ++i) {
          group.codes[i] = byte_bits(packed[i], 4 * nibble, 4);
          if constexpr (Bits == 5) group.codes[i] = hn::Or(group.codes[i], byte_bits(fifth[i], g, 1, 4));
        }
        group.factor[0] = byte_factor<uint8_t>(scales[g / 4], g % 4);
        group.min[0] = byte_min(min, mins[g / 4], g % 4);
        emit(group);
      }
    }
    return low_half(head[0]);
  }
};
using Q4_K = Q45_K<4>;
using Q5_K = Q45_K<5>;

// 2 x 64 bytes of two nibbles, 2 x 32 bytes of four high bit pairs, 16 signed scale bytes, f16 scale
struct Q6_K : Format<256, 210, 32, 32, 16> {
  static HWY_INLINE VF unpack(Blocks blocks, auto& emit) {
    const Quads factors = blocks.load16(192);
    for (int half = 0; half < 2; ++half) {
      const std::array<VU, 8> low[2] = {blocks.load32(64 * half), blocks.load32(64 * half + 32)};
      const auto high = blocks.load32(128 + 32 * half);
      HWY_UNROLL(4)
      for (int g = 0; g < 4; ++g) {
        WeightGroup group{};
        HWY_UNROLL(8)
        for (int i = 0; i < 8; ++i) {
          group.codes[i] = hn::Or(byte_bits(low[g % 2][i], g / 2 * 4, 4), byte_bits(high[i], 2 * g, 2, 4));
        }
        group.factor[0] = byte_factor<int8_t>(factors[2 * half + g / 2], g % 2 * 2);
        group.factor[1] = byte_factor<int8_t>(factors[2 * half + g / 2], g % 2 * 2 + 1);
        emit(group);
      }
    }
    return high_half(blocks.load16(194)[3]);
  }
};

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
