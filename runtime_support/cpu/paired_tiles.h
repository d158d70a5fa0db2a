// The AVX-512 kernels of paired.h. Include it inside a section of each_isa.h.
//
// Of each three steps along the depth, two are paired and the third is a plain multiply-add: two
// additions and two multiply-adds, which fill four pipes. Every other pair is subtracted instead,
// as (a0 - b1)(b0 - a1), or else the terms a0 a1 would pile up where a is never negative.

#include "cpu/four_totals.h"
#include "cpu/tile_sums.h"
using simd::kLanes;

inline constexpr auto kPairSigns = [] {
  std::array<float, kPairPeriod + kLanes> signs{};
  for (size_t k = 0; k < signs.size(); k += 3) signs[k] = k % kPairPeriod == 0 ? 1 : -1;
  return signs;
}();

struct RowSums {
  Float squares;
  Float weighted;  // the squares, each times its weights' energy
  Float products;

  HWY_INLINE void add(Float a, Float next, Float energy, Float sign) {
    const Float square = simd::mul(a, a);
    squares = simd::add(squares, square);
    weighted = simd::fma(square, energy, weighted);
    products = simd::fma(simd::mul(a, sign), next, products);
  }
};

HWY_INLINE RowSums sum_row(const float* a, const float* energies, int64_t depth) {
  const RowSums zeros = {simd::splat(0), simd::splat(0), simd::splat(0)};
  RowSums sums = zeros;
  const int64_t paired = depth / kPairPeriod * kPairPeriod;
  int64_t k = 0;
  for (; k + 3 * kLanes < depth; k += 3 * kLanes) {
    RowSums part = zeros;
    HWY_UNROLL(3)
    for (int i = 0; i < 3 * kLanes; i += kLanes) {
      part.add(simd::load(a + k + i), simd::load(a + k + i + 1), simd::load(energies + k + i),
               simd::load(kPairSigns.data() + i % kPairPeriod));
    }
    sums = {simd::add(sums.squares, part.squares), simd::add(sums.weighted, part.weighted),
            simd::add(sums.products, part.products)};
  }
  for (int i = 0; k < depth; k += kLanes, i = (i + kLanes) % kPairPeriod) {
    sums.add(simd::load(a + k, depth - k),
             simd::load(a + k + 1, std::max<int64_t>(paired - k - 1, 0)),
             simd::load(energies + k, depth - k), simd::load(kPairSigns.data() + i));
  }
  return sums;
}

HWY_INLINE void copy_scaled(const float* from, int64_t count, float scale, float* to) {
  int64_t k = 0;
  for (; k + kLanes <= count; k += kLanes) {
    simd::store(to + k, simd::mul(simd::load(from + k), simd::splat(scale)));
  }
  if (k == count) return;
  simd::store(to + k, simd::mul(simd::load(from + k, count - k), simd::splat(scale)), count - k);
}

// False when a row is not finite, is extremely large or small, or has its large values where the
// weights are small: rounding those would swamp the terms that matter.
bool scale_rows(const Block<float>& block, const Pairing& pairing, const ScaledRows scaled) {
  constexpr float kLeastSquare = 0x1p-80f;
  constexpr float kLeastEnergy = 0.125f;
  const Rows<float> rows = block.a;
  const int64_t depth = pairing.depth;
  const float per_element = 1 / static_cast<float>(depth);
  for (int64_t r = 0; r < block.rows; ++r) {
    const float* a = rows.data + (rows.offsets != nullptr ? rows.offsets[r] : r * rows.stride);
    float* copy = scaled.data + r * scaled.stride;
    for (int64_t tap = 0; rows.taps > 1 && tap < rows.taps; ++tap) {
      copy_scaled(a + rows.tap_offsets[tap], block.depth, 1, copy + tap * block.depth);
    }
    a = rows.taps > 1 ? copy : a + rows.tap_offsets[0];
    const RowSums sums = sum_row(a, pairing.energies, depth);
    const Float parts[] = {sums.squares, sums.weighted, sums.products, sums.products};
    float totals[4];
    store_four_totals(parts, totals);
    const auto [squares, weighted, products, unused] = totals;
    const float mean = squares * per_element;
    float scale = 0;
    scaled.scales[r] = 0;
    if (HWY_LIKELY(mean >= kLeastSquare && mean <= 1 / kLeastSquare &&
                   weighted >= kLeastEnergy * squares)) {
      // Powers of two, which lose nothing: the nearest to the root of the mean.
      const uint32_t exponent = (std::bit_cast<uint32_t>(mean) + (128U << 23)) >> 24;
      scale = std::bit_cast<float>((254 - exponent) << 23) * kBalancedSize;
      scaled.scales[r] = std::bit_cast<float>(exponent << 23) / kBalancedSize;
    } else if (std::any_of(a, a + depth, [](float x) { return x != 0; })) {
      return false;
    }
    scaled.offsets[r] = -products * scale;
    copy_scaled(a, depth, scale, copy);
  }
  return true;
}

// Some steps along the depth of one strip of b, and how far its tiles have come.
struct PairedPass {
  ScaledRows a;
  int64_t first_step;
  int64_t steps;
  const float* b;
  int64_t panel_stride;
  const float* products;  // of b's columns; null after the first pass
  Result<float> result;
  int64_t row;
  // Walks through what is needed next, by three times `ahead_step` in each period.
  uintptr_t ahead;
  int64_t ahead_step;
};

template <int kRows, int kVectors>
class PairedTile {
 public:
  // The next `count` tiles.
  static HWY_NOINLINE void run(PairedPass& pass, int64_t count) {
    static constexpr float kZeros[kMaxBlockRows] = {};
    const float* offsets = pass.products != nullptr ? pass.a.offsets : kZeros;
    for (; count > 0; --count, pass.row += kRows) {
      Sums sums;
      start(pass, sums);
      accumulate(pass, sums);
      HWY_UNROLL(18)
      for (int i = 0; i < kSums; ++i) {
        const int64_t row = pass.row + i / kVectors;
        sums[i] = simd::fma(sums[i], simd::splat(pass.a.scales[row]), simd::splat(offsets[row]));
      }
      finish_tile<kRows, kVectors>(pass.result, pass.row, 0, sums);
    }
  }

 private:
  static constexpr int kSums = kRows * kVectors;
  using Sums = Float[kSums];
  using Pointers = const float* [kRows];
  using PanelPointers = const float* [kVectors];

  static HWY_INLINE void start(const PairedPass& pass, Sums& sums) {
    HWY_UNROLL(18)
    for (Float& sum : sums) sum = simd::splat(0);
    if (pass.products == nullptr) return;
    HWY_UNROLL(18)
    for (int i = 0; i < kSums; ++i) {
      sums[i] = simd::load(pass.products + i % kVectors * kLanes);
    }
  }

  // As assembly, since the compiler's own order would need more registers than there are.
  template <bool kSubtracts>
  static HWY_INLINE void add_pair(Float a0, Float a1, Float b0, Float b1, Float& sum) {
    Float left, right;
    if constexpr (kSubtracts) {
      asm volatile("vsubps %6, %3, %1; vsubps %4, %5, %2; vfmadd231ps %1, %2, %0"
                   : "+v"(sum.raw), "=&v"(left.raw), "=&v"(right.raw)
                   : "v"(a0.raw), "v"(a1.raw), "v"(b0.raw), "v"(b1.raw));
    } else {
      asm volatile("vaddps %6, %3, %1; vaddps %4, %5, %2; vfmadd231ps %1, %2, %0"
                   : "+v"(sum.raw), "=&v"(left.raw), "=&v"(right.raw)
                   : "v"(a0.raw), "v"(a1.raw), "v"(b0.raw), "v"(b1.raw));
    }
  }

  static HWY_INLINE void add_plain(float a, const Float* b, Float* sums) {
    HWY_UNROLL(3)
    for (int v = 0; v < kVectors; ++v) {
      asm volatile("vfmadd231ps %1, %2, %0"
                   : "+v"(sums[v].raw)
                   : "v"(simd::splat(a).raw), "v"(b[v].raw));
    }
  }

  template <bool kSubtracts>
  static HWY_INLINE void add_three(const Pointers& a, int64_t k, const PanelPointers& b,
                                   Sums& sums) {
    constexpr int kFirst = kSubtracts ? 3 : 0;
    k += kFirst;
    Float rows[3][kVectors];
    HWY_UNROLL(9)
    for (int i = 0; i < 3 * kVectors; ++i) {
      rows[i / kVectors][i % kVectors] =
          simd::load(b[i % kVectors] + (kFirst + i / kVectors) * kPanel);
    }
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      const Float first = simd::splat(a[r][k]);
      const Float second = simd::splat(a[r][k + 1]);
      HWY_UNROLL(3)
      for (int v = 0; v < kVectors; ++v) {
        add_pair<kSubtracts>(first, second, rows[0][v], rows[1][v], sums[r * kVectors + v]);
      }
      // A distant row's, whose sums are not still on their way.
      const int other = (r + kRows / 2) % kRows;
      add_plain(a[other][k + 2], rows[2], sums + other * kVectors);
    }
  }

  static HWY_INLINE void accumulate(PairedPass& pass, Sums& sums) {
    const int64_t paired = pass.steps / kPairPeriod * kPairPeriod;
    const int64_t unpaired = pass.steps - paired;

    Pointers a;
    a[0] = opaque(pass.a.data + pass.row * pass.a.stride + pass.first_step + paired);
    HWY_UNROLL(8)
    for (int r = 1; r < kRows; ++r) a[r] = opaque(a[r - 1] + pass.a.stride);
    PanelPointers b;
    HWY_UNROLL(3)
    for (int v = 0; v < kVectors; ++v) b[v] = pass.b + v * pass.panel_stride;
    const auto advance = [&](int64_t steps) {
      HWY_UNROLL(3)
      for (const float*& panel : b) panel = opaque(panel + steps * kPanel);
    };
    const int64_t step = pass.ahead_step;
    uintptr_t ahead = pass.ahead;
    int64_t k = -paired;
    Totals<Float, kSums> totals;
    while (true) {
      // A pair is one addition.
      constexpr int64_t kSteps = 3 * kChainLength / 2;
      static_assert(kSteps % kPairPeriod == 0);
      const int64_t stop = -k > 3 * kSteps / 2 ? k + kSteps : 0;
      HWY_UNROLL(1)
      for (; k != stop; k = opaque(k + kPairPeriod), advance(kPairPeriod)) {
        HWY_UNROLL(3)
        for (int i = 0; i < 3; ++i, ahead = opaque(ahead + step)) prefetch(ahead);
        add_three<false>(a, k, b, sums);
        add_three<true>(a, k, b, sums);
      }
      if (k == 0) break;
      totals.set_aside(sums);
    }
    totals.add_to(sums);
    pass.ahead = ahead;
    HWY_UNROLL(1)
    for (; k != unpaired; ++k, advance(1)) {
      Float row[kVectors];
      HWY_UNROLL(3)
      for (int v = 0; v < kVectors; ++v) row[v] = simd::load(b[v]);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) add_plain(a[r][k], row, sums + r * kVectors);
    }
  }
};

// Tiles of four to six rows by three panels, or of five to eight by two.
inline auto paired_tile(int64_t rows, int64_t panels) {
  static constexpr std::array kWide = {PairedTile<4, 3>::run, PairedTile<5, 3>::run,
                                       PairedTile<6, 3>::run};
  static constexpr std::array kNarrow = {PairedTile<5, 2>::run, PairedTile<6, 2>::run,
                                         PairedTile<7, 2>::run, PairedTile<8, 2>::run};
  return panels == 3 ? kWide[rows - 4] : kNarrow[rows - 5];
}

// Small weights stay in cache, so the tiles can fetch the next block's addend, or else its rows.
inline std::span<const float> next_rows(const Block<float>& block, int64_t depth) {
  const Result<float>& result = block.result;
  const Rows<float>& a = block.a;
  if (block.columns * depth > kSmallWeights) return {};
  if (result.addend != nullptr && result.stride > depth) {
    return {result.addend + block.rows * result.stride,
            static_cast<size_t>(block.rows * result.stride)};
  }
  const int64_t first = a.offsets != nullptr ? a.offsets[0] : 0;
  const int64_t last =
      a.offsets != nullptr ? a.offsets[block.rows - 1] : (block.rows - 1) * a.stride;
  return {a.data + last + depth, static_cast<size_t>(last + depth - first)};
}

// The first `columns` of the block: two or more whole panels.
void multiply_pairs(const Block<float>& block, int64_t columns, const Pairing& pairing,
                    const ScaledRows& a, const Epilogue& epilogue, int64_t row, int64_t column) {
  constexpr int64_t kLine = kPanel * sizeof(float);
  const int64_t depth = pairing.depth;
  const int64_t steps = round_up(ceil_div(depth, ceil_div(depth, 3 * kPassDepth / 2)), kPairPeriod);
  const Heights heights_by_panels[] = {{block.rows, 8}, {block.rows, 6}};
  const std::span<const float> next = next_rows(block, depth);
  const int64_t periods =
      ceil_div(columns, 3 * kPanel) * (block.rows / 8) * ceil_div(depth, kPairPeriod);
  PairedPass pass{.a = a,
                  .panel_stride = block.b.panel_stride,
                  .ahead = reinterpret_cast<uintptr_t>(next.data()),
                  .ahead_step = std::min(kLine, std::ssize(next) * kLine / kPanel / (3 * periods))};
  for (int64_t done = 0, panels = 0; done < columns; done += panels * kPanel) {
    const int64_t left = (columns - done) / kPanel;
    panels = left == 2 || left == 4 ? 2 : 3;
    const Heights& heights = heights_by_panels[panels - 2];
    const float* b = block.b.data + done / kPanel * block.b.panel_stride;
    pass.products = pairing.products + done;
    pass.result = block.result.at(0, done);
    if (next.empty()) {
      pass.ahead = reinterpret_cast<uintptr_t>(b) + panels * depth * kLine;
      pass.ahead_step = std::min(kLine, ceil_div(kPairPeriod * kLine, heights.count));
    }
    // Later passes add to what the earlier ones left in y, and only the last one clamps.
    for (pass.first_step = 0; pass.first_step < depth; pass.first_step += steps) {
      const bool last = pass.first_step + steps >= depth;
      pass.steps = std::min(steps, depth - pass.first_step);
      pass.b = b + pass.first_step * kPanel;
      pass.result.low = last ? block.result.low : -INFINITY;
      pass.result.high = last ? block.result.high : INFINITY;
      pass.row = 0;
      paired_tile(heights.tall, panels)(pass, heights.tall_count);
      if (heights.tall_count < heights.count) {
        paired_tile(heights.tall - 1, panels)(pass, heights.count - heights.tall_count);
      }
      pass.products = nullptr;
      pass.result.bias = nullptr;
      pass.result.addend = pass.result.y;
    }
    epilogue(row, row + block.rows, column + done, column + done + panels * kPanel);
  }
}
