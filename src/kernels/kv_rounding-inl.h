// Rounds a tile of keys or values to 16-bit codes. For ggml's compute threads.
//
// For many query rows the codes are stored in panels, which gemm_pairs then uses again and again. For a few, as in
// decoding, they are multiplied as they are made. Sums of integers are exact in any order, so both give the same bits.
#if defined(HEARTH_KERNELS_KV_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_KERNELS_KV_ROUNDING_INL_H
#undef HEARTH_KERNELS_KV_ROUNDING_INL_H
#else
#define HEARTH_KERNELS_KV_ROUNDING_INL_H
#endif

#include "kernels/kv_formats-inl.h"
#include "kernels/kv_tile-inl.h"
#include "kernels/pair_gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::kernels::HWY_NAMESPACE {

// The largest code of a value. A tile's weights have length kCodeLength, so they sum to at most sqrt(kTileCells)
// times that, and this keeps the weighted sum below 2^31.
inline constexpr float kValueCodeLimit = 5780;
static_assert(1.001 * kCodeLength * kCodeLength * kTileCells * kValueCodeLimit * kValueCodeLimit < 0x1p62);

// One row more than a panel has. A value is spread over all the panels, which would otherwise share their cache sets.
inline constexpr int64_t kValuePanelStride = (kTileCells / 2 + 1) * kPanel;

// The work on one element of a key or a value, where its product with one query row is 1. It sets the Lookahead's pace.
inline constexpr int64_t kMeasureWork = 3, kRoundWork = 6;

// Up to this many query rows are multiplied directly.
inline constexpr int kMostDirectRows = 4;
// The integer sums that fit in registers beside their operands. On Arm each takes two.
inline constexpr int kMostSums = 2 * kPairGemmRows;

// Lane i: all the lanes of what `add` gathers from row `first` + i, folded by `join`.
template <class F, class V>
HWY_INLINE V measure(const TileRows& rows, int64_t first, const auto& add, const auto& join, Lookahead& lookahead) {
  V fours[kLanes / 4];
  for (V& four : fours) {
    lookahead.step(4 * rows.size * kMeasureWork);
    const uint8_t* row[4] = {rows[first], rows[first + 1], rows[first + 2], rows[first + 3]};
    const V zero = hn::Zero(hn::DFromV<V>());
    V each[4] = {zero, zero, zero, zero};
    for (int64_t i = 0; i < rows.size; i += F::kStep) {
      HWY_UNROLL(4)
      for (int c = 0; c < 4; ++c) each[c] = add(row[c], i, each[c]);
    }
    four = fold_four(join, each);
    first += 4;
  }
  return fold_blocks(join, fours);
}

// For kLanes keys: what one code of each is worth, and the factor that gives its codes.
template <class F>
HWY_NOINLINE void measure_keys(const TileRows& keys, int64_t first, float* units, float* factors,
                               Lookahead& lookahead) {
  const auto add = [](const uint8_t* row, int64_t i, VF sums) HWY_ATTR { return F::add_squares(row, i, sums); };
  const VF lengths = F::length(measure<F, VF>(keys, first, add, Sum(), lookahead));
  hn::Store(hn::Mul(lengths, hn::Set(df, 1 / kCodeLength)), df, units + first);
  hn::Store(code_factor(lengths, kCodeLength), df, factors + first);
}

// For kLanes values: the largest magnitude in each, and the factor that gives its codes.
template <class F>
HWY_NOINLINE void measure_values(const TileRows& values, int64_t first, float* sizes, float* factors,
                                 Lookahead& lookahead) {
  const auto raise = [](const uint8_t* row, int64_t i, VU largest) HWY_ATTR { return F::raise(row, i, largest); };
  const Largest<hwy::MakeSigned<typename F::Magnitude>> larger;
  VU bits = measure<F, VU>(values, first, raise, larger, lookahead);
  if constexpr (sizeof(typename F::Magnitude) == 2) bits = larger(bits, hn::ShiftLeft<16>(bits));
  hn::Store(F::magnitude(bits), df, sizes + first);
  hn::Store(code_factor(F::magnitude(bits), kValueCodeLimit), df, factors + first);
}

// The codes of kPanel elements of a key.
template <class F>
HWY_INLINE VU key_pairs(const uint8_t* key, int64_t i, VF factor) {
  factor = F::scaled(key, i, factor);
  return round_pairs(F::load(key, i), factor, F::load(key, i + kLanes), factor);
}

// The two cells whose values share pairs of codes, as their weights do.
template <class F>
struct ValuePair {
  HWY_INLINE ValuePair(const TileRows& values, const float* factors, uint64_t pair)
      : cell(pair / kLanes * kPanel + pair % kLanes),
        low(values[cell]),
        high(values[cell + kLanes]),
        low_factor(hn::Set(df, factors[cell])),
        high_factor(hn::Set(df, factors[cell + kLanes])) {}

  // Of elements [i, i + kPanel).
  HWY_INLINE std::array<VU, 2> codes(int64_t i) const {
    const VF a = F::scaled(low, i, low_factor), b = F::scaled(high, i, high_factor);
    return {round_pairs(F::load(low, i), a, F::load(high, i), b),
            round_pairs(F::load(low, i + kLanes), a, F::load(high, i + kLanes), b)};
  }

  int64_t cell;
  const uint8_t *low, *high;
  VF low_factor, high_factor;
};

// out[cell][size / 2], for kLanes keys.
template <class F>
void store_keys(const TileRows& keys, int64_t first, const float* factors, Pair* HWY_RESTRICT out,
                Lookahead& lookahead) {
  const int64_t size = keys.size;
  for (int64_t cell = first; cell < first + kLanes; ++cell) {
    lookahead.step(size * kRoundWork);
    const uint8_t* key = keys[cell];
    const VF factor = hn::Set(df, factors[cell]);
    HWY_UNROLL(4)
    for (int64_t i = 0; i < size; i += kPanel, out += kLanes) hn::Store(key_pairs<F>(key, i, factor), du32, out);
  }
}

// panels[size / kPanel][pair of cells][kPanel], for kPanel values.
template <class F>
void store_values(const TileRows& values, int64_t first, const float* factors, Pair* HWY_RESTRICT panels,
                  Lookahead& lookahead) {
  const int64_t size = values.size;
  for (int64_t pair = first / 2; pair < first / 2 + kLanes; ++pair) {
    lookahead.step(2 * size * kRoundWork);
    const ValuePair<F> cells(values, factors, pair);
    Pair* out = panels + pair * kPanel;
    for (int64_t i = 0; i < size; i += kPanel, out += kValuePanelStride) {
      const auto codes = cells.codes(i);
      hn::Store(codes[0], du32, out);
      hn::Store(codes[1], du32, out + kLanes);
    }
  }
}

// scores[row][kTileCells] = R queries x the codes of kLanes keys.
template <class F, int R>
void score_directly(const TileRows& keys, int64_t first, const float* factors, const PairRows& queries, float* scores,
                    Lookahead& lookahead) {
  constexpr int kCells = 4 * R <= kMostSums ? 4 : 2;
  const int64_t size = keys.size;
  VI fours[R][kLanes / 4];
  for (int four = 0; four < kLanes / 4; ++four) {
    lookahead.step(4 * size * (kRoundWork + R));
    VI dots[R][4];
    HWY_UNROLL(2)
    for (int done = 0; done < 4; done += kCells) {
      const int64_t cell = first + 4 * four + done;
      PairSum sums[R][kCells]{};
      clear(sums);
      for (int64_t i = 0; i < size; i += kPanel) {
        HWY_UNROLL(4)
        for (int c = 0; c < kCells; ++c) {
          const VU codes = key_pairs<F>(keys[cell + c], i, hn::Set(df, factors[cell + c]));
          HWY_UNROLL(4)
          for (int r = 0; r < R; ++r) sums[r][c].add(hn::Load(du32, queries.pairs + r * queries.stride + i / 2), codes);
        }
      }
      HWY_UNROLL(16)
      for (int i = 0; i < R * kCells; ++i) dots[i / kCells][done + i % kCells] = sums[i / kCells][i % kCells].total();
    }
    HWY_UNROLL(4)
    for (int r = 0; r < R; ++r) fours[r][four] = fold_four(Sum(), dots[r]);
  }
  HWY_UNROLL(4)
  for (int r = 0; r < R; ++r) {
    const VF dot = hn::ConvertTo(df, fold_blocks(Sum(), fours[r]));
    hn::Store(hn::Mul(dot, hn::Set(df, queries.units[r])), df, scores + r * kTileCells + first);
  }
}

// out[row][size] += R rows of weights x the codes of `count` values.
template <class F, int R>
void weigh_directly(const TileRows& values, int64_t count, const float* factors, const PairRows& weights, float* out,
                    Lookahead& lookahead) {
  // Panels of elements in one pass over the cells. Every size is a multiple of 32.
  constexpr int kPanels = std::bit_floor<unsigned>(std::min<int>({32 / kPanel, kMostSums / (2 * R), 2}));
  for (int64_t first = 0; first < values.size; first += kPanels * kPanel) {
    PairSum sums[R][2 * kPanels]{};
    clear(sums);
    for (int64_t run = 0; run < count / 2; run += kLanes) {
      lookahead.step(kPanel * kPanels * kPanel * (kRoundWork + R));
      for (int64_t pair = run; pair < run + kLanes; ++pair) {
        const ValuePair<F> cells(values, factors, pair);
        HWY_UNROLL(2)
        for (int p = 0; p < kPanels; ++p) {
          const auto codes = cells.codes(first + p * kPanel);
          HWY_UNROLL(4)
          for (int r = 0; r < R; ++r) {
            const VU weight = hn::Set(du32, weights.pairs[r * weights.stride + pair]);
            sums[r][2 * p].add(weight, codes[0]);
            sums[r][2 * p + 1].add(weight, codes[1]);
          }
        }
      }
    }
    HWY_UNROLL(16)
    for (int i = 0; i < R * 2 * kPanels; ++i) {
      const int r = i / (2 * kPanels), v = i % (2 * kPanels);
      float* sum = out + r * values.size + first + v * kLanes;
      const VF added = hn::ConvertTo(df, sums[r][v].total());
      hn::Store(hn::MulAdd(added, hn::Set(df, weights.units[r]), hn::Load(df, sum)), df, sum);
    }
  }
}

// The functions above for one type of cache. The direct ones are by the number of query rows, less one.
struct CacheOps {
  using Measure = void (*)(const TileRows&, int64_t, float*, float*, Lookahead&);
  using Store = void (*)(const TileRows&, int64_t, const float*, Pair*, Lookahead&);
  using Multiply = void (*)(const TileRows&, int64_t, const float*, const PairRows&, float*, Lookahead&);

  Measure measure_keys, measure_values;
  Store store_keys, store_values;
  Multiply score_directly[kMostDirectRows], weigh_directly[kMostDirectRows];
};

template <class F>
inline constexpr CacheOps kCacheOps{
    measure_keys<F>,
    measure_values<F>,
    store_keys<F>,
    store_values<F>,
    {score_directly<F, 1>, score_directly<F, 2>, score_directly<F, 3>, score_directly<F, 4>},
    {weigh_directly<F, 1>, weigh_directly<F, 2>, weigh_directly<F, 3>, weigh_directly<F, 4>}};

// Null for a type that has none.
inline const CacheOps* cache_ops(ggml_type type) {
  switch (type) {
    case GGML_TYPE_F32:
      return &kCacheOps<FloatCache<float>>;
    case GGML_TYPE_F16:
      return &kCacheOps<FloatCache<hwy::float16_t>>;
    case GGML_TYPE_BF16:
      return &kCacheOps<FloatCache<hwy::bfloat16_t>>;
    case GGML_TYPE_Q8_0:
      return &kCacheOps<QuantCache<8>>;
    case GGML_TYPE_Q4_0:
      return &kCacheOps<QuantCache<4>>;
    default:
      return nullptr;
  }
}

}  // namespace hearth::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
