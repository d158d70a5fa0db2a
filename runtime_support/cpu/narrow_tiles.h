// AVX-512 tiles for products of few columns. Include it inside a section of each_isa.h, after
// tiles.h.
//
// Each column has two lanes, for the even and the odd steps along the depth. So half a panel fills
// a vector, and a row of a is loaded half as often.

inline constexpr int64_t kHalfPanel = kPanel / 2;

template <int kRows, int kHalves>
class NarrowTile {
 public:
  // `count` tiles from `row` on.
  static HWY_NOINLINE void run(const Block<float>& block, int64_t row, int64_t count) {
    const simd::FloatTag tag;
    const int64_t last_lanes = block.columns - (kVectors - 1) * kPanel;
    for (; count > 0; --count, row += kRows) {
      Float halves[kRows][kHalves];
      accumulate(block, row, halves);
      Float sums[kRows * kVectors];
      HWY_UNROLL(12)
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int v = i % kVectors;
        const Float low = halves[i / kVectors][2 * v];
        const Float high = halves[i / kVectors][std::min(2 * v + 1, kHalves - 1)];
        sums[i] = simd::add(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
        if (block.result.bias == nullptr || block.result.scales != nullptr) continue;
        sums[i] = simd::add(sums[i], simd::load(block.result.bias + v * kPanel,
                                                v + 1 < kVectors ? kPanel : last_lanes));
      }
      finish_tile<kRows, kVectors>(block.result, row, 0, sums, last_lanes);
    }
  }

 private:
  using Float = simd::Float;
  static constexpr int kVectors = (kHalves + 1) / 2;

  static HWY_INLINE void accumulate(const Block<float>& block, int64_t row,
                                    Float (&sums)[kRows][kHalves]) {
    const simd::FloatTag tag;
    const float* a[kRows];
    locate_rows(block.a, row, a);
    HWY_UNROLL(18)
    for (int i = 0; i < kRows * kHalves; ++i) sums[i / kHalves][i % kHalves] = simd::splat(0);
    const float* b = block.b.data;
    const int64_t step = block.b.step;
    const int64_t panel_stride = block.b.panel_stride;
    for (const int64_t tap : std::span(block.a.tap_offsets, block.a.taps)) {
      HWY_UNROLL(1)
      for (int64_t k = tap, end = tap + block.depth; k != end; k += 2, b = opaque(b + 2 * step)) {
        Float weights[kHalves];
        HWY_UNROLL(4)
        for (int h = 0; h < kHalves; ++h) {
          const Float even = simd::load(b + h / 2 * panel_stride);
          const Float odd = simd::load(b + h / 2 * panel_stride + step);
          weights[h] = h % 2 == 0 ? hn::InterleaveWholeLower(tag, even, odd)
                                  : hn::InterleaveWholeUpper(tag, even, odd);
        }
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r) {
          double two = 0;
          hwy::CopyBytes<sizeof(two)>(a[r] + k, &two);
          const Float x = hn::BitCast(tag, hn::Set(hn::ScalableTag<double>(), two));
          HWY_UNROLL(4)
          for (int h = 0; h < kHalves; ++h) sums[r][h] = simd::fma(x, weights[h], sums[r][h]);
        }
      }
    }
  }
};

template <int kHalves>
void run_narrow(const Block<float>& block) {
  const Heights heights(block.rows, kTileRows);
  const int64_t tall = heights.tall == kTileRows ? heights.tall_count : 0;
  NarrowTile<kTileRows, kHalves>::run(block, 0, tall);
  NarrowTile<kTileRows - 1, kHalves>::run(block, tall * kTileRows, heights.count - tall);
}

// False when plain tiles suit the block better.
inline bool multiply_narrow(const Block<float>& block) {
  constexpr int64_t kLeastRows = 20;   // from there on, tiles of five and six rows cover any number
  constexpr int64_t kLeastDepth = 16;  // which repays adding up each column's lanes
  const int64_t halves = ceil_div(block.columns, kHalfPanel);
  const int64_t depth = block.depth * block.a.taps;
  static constexpr BlockKernel<float> kKernels[] = {run_narrow<1>, run_narrow<2>, run_narrow<3>};
  if (halves == 0 || halves > std::ssize(kKernels) || block.rows < kLeastRows ||
      block.depth % 2 != 0 || depth < kLeastDepth || depth > 3 * kChainLength) {
    return false;
  }
  kKernels[halves - 1](block);
  return true;
}
