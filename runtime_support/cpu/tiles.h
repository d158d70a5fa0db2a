// The register-tiled product behind each BlockKernel. Include it inside a section of each_isa.h.
//
// A `Math` says how one lane multiplies:
//   Word                        float or int32_t: the type of the sums, and of memory
//   kSteps                      words of a row of a that meet one row of b
//   kShortChains                whether rounding errors in the sums matter
//   unpack(b, step)             the part of b's words that meets one of them
//   multiply_add(a, b, sums)

#include "cpu/tile_sums.h"

namespace hn = simd::hn;

// A tile's sums, one row of b and one word of a must fit in the registers.
inline constexpr int kMaxRows = simd::kLanes == 4 && simd::kRegisters == 16 ? 2 : kTileRows;
constexpr int max_vectors(int64_t rows) { return simd::kRegisters == 32 || rows <= 2 ? 4 : 2; }

// Whether a partial vector is loaded and stored as quickly as a whole one.
inline constexpr bool kHasMasks = simd::kLanes == 16;

// The columns that one kind of tile covers, and how far its tiles have come.
struct Strip {
  int64_t column;
  int64_t columns;
  int64_t row;
  // Walks through the next strip of b, by twice `ahead_step` for each row of this one.
  uintptr_t ahead;
  int64_t ahead_step;
};

template <class Word, int kRows>
HWY_INLINE void locate_rows(const Rows<Word>& rows, int64_t first, const Word* (&starts)[kRows]) {
  if (rows.offsets != nullptr) {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) starts[r] = rows.data + rows.offsets[first + r];
  } else {
    starts[0] = opaque(rows.data + first * rows.stride);
    HWY_UNROLL(6)
    for (int r = 1; r < kRows; ++r) starts[r] = opaque(starts[r - 1] + rows.stride);
  }
}

// Finishes a tile whose last vector is not full, without masks.
template <class Word>
HWY_NOINLINE void finish_ragged(const Word* sums, int64_t rows, const Strip& strip,
                                const Result<Word>& whole) {
  const hn::ScalableTag<Word> tag;
  const Result<Word> result = whole.at(strip.row, strip.column);
  for (int64_t i = 0; i < strip.columns; i += simd::kLanes) {
    const int64_t count = strip.columns - i;
    const auto bias = result.bias ? simd::load_lanes(tag, result.bias + i, count) : hn::Zero(tag);
    const auto scale =
        result.scales ? simd::load_lanes(tag, result.scales + i, count) : hn::Set(tag, 1);
    for (int64_t r = 0, at = i; r < rows; ++r, at += result.stride, sums += simd::kLanes) {
      auto sum = hn::MulAdd(hn::Load(tag, sums), scale, bias);
      if (result.addend != nullptr)
        sum = hn::Add(sum, simd::load_lanes(tag, result.addend + at, count));
      if constexpr (hwy::IsFloat<Word>()) sum = simd::clamp(sum, result.low, result.high);
      simd::store_lanes(tag, result.y + at, sum, count);
    }
  }
}

template <class Math, int kRows, int kVectors>
class Tile {
 public:
  using Word = typename Math::Word;

  // The next `count` tiles of the strip.
  static HWY_NOINLINE void run(const Block<Word>& block, Strip& strip, int64_t count) {
    const bool ragged = !kHasMasks && strip.columns < kVectors * simd::kLanes;
    const int64_t last_lanes =
        kHasMasks ? strip.columns - (kVectors - 1) * simd::kLanes : simd::kLanes;
    const bool starts_from_bias = !ragged && block.result.bias && !block.result.scales;
    const Word* bias = starts_from_bias ? block.result.bias + strip.column : nullptr;
    const Word* b = block.b.data + (strip.column >> kPanelBits) * block.b.panel_stride;
    for (; count > 0; --count, strip.row += kRows) {
      Sums sums;
      start(bias, last_lanes, sums);
      accumulate(block, strip, b, sums);
      if (HWY_LIKELY(!ragged)) {
        finish_tile<kRows, kVectors>(block.result, strip.row, strip.column, sums, last_lanes);
        continue;
      }
      alignas(64) Word spilled[kSums * simd::kLanes];
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) {
        hn::Store(sums[i % kRows * kVectors + i / kRows], Tag(), spilled + i * simd::kLanes);
      }
      finish_ragged(spilled, kRows, strip, block.result);
    }
  }

 private:
  using Tag = hn::ScalableTag<Word>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kPanelBits = std::countr_zero(uint64_t{kPanel});
  static constexpr int kSums = kRows * kVectors;
  // Small tiles split the depth between several sets of sums, to hide the latency of adding.
  static constexpr int kChains = kSums <= 2 ? 4 : kSums <= 6 ? 2 : 1;
  static constexpr bool kSetsAside = Math::kShortChains && kChains == 1;
  using Sums = Vector[kChains * kSums];

  static HWY_INLINE void start(const Word* bias, int64_t last_lanes, Sums& sums) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) sum = hn::Zero(Tag());
    if (bias == nullptr) return;
    HWY_UNROLL(24)
    for (int i = 0; i < kSums; ++i) {
      const int v = i % kVectors;
      sums[i] = simd::load_lanes(Tag(), bias + v * simd::kLanes,
                                 v + 1 < kVectors ? simd::kLanes : last_lanes);
    }
  }

  static HWY_INLINE void add_row(const Word* const (&a)[kRows], int64_t k, const Word* b,
                                 int64_t panel_stride, Vector* sums) {
    HWY_UNROLL(2)
    for (int step = 0; step < Math::kSteps; ++step) {
      if (step > 0) b = opaque(b);  // no register is free to keep its words
      Vector weights[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const int column = v * simd::kLanes;
        weights[v] = Math::unpack(
            hn::LoadU(Tag(), b + column / kPanel * panel_stride + column % kPanel), step);
      }
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        const Vector x = hn::Set(Tag(), a[r][k + step]);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          sums[r * kVectors + v] = Math::multiply_add(x, weights[v], sums[r * kVectors + v]);
        }
      }
    }
  }

  // The next row of b, and the next address to fetch.
  struct Cursor {
    const Word* b;
    int64_t step;
    int64_t panel_stride;
    uintptr_t ahead;
    int64_t ahead_step;
  };

  // Words [k, end) of each row of a.
  static HWY_INLINE void add_rows(const Word* const (&a)[kRows], int64_t k, int64_t end, Cursor& at,
                                  Sums& sums) {
    if constexpr (kChains > 1) {
      for (; k + kChains * Math::kSteps <= end;
           at.ahead = opaque(at.ahead + 2 * kChains * at.ahead_step)) {
        if constexpr (kRows > 2) prefetch(at.ahead);
        HWY_UNROLL(4)
        for (int set = 0; set < kChains;
             ++set, k = opaque(k + Math::kSteps), at.b = opaque(at.b + at.step)) {
          add_row(a, k, at.b, at.panel_stride, sums + set * kSums);
        }
      }
    }
    HWY_UNROLL(1)
    for (; k != end; k += Math::kSteps, at.b = opaque(at.b + at.step),
                                        at.ahead = opaque(at.ahead + 2 * at.ahead_step)) {
      prefetch(at.ahead);
      if constexpr (kSums >= 16) prefetch(at.ahead + at.ahead_step);
      add_row(a, k, at.b, at.panel_stride, sums);
    }
  }

  static HWY_INLINE void add_in_chains(const Word* const (&a)[kRows], std::span<const int64_t> taps,
                                       int64_t run, Cursor& cursor, Sums& sums) {
    Totals<Vector, kSums> totals;
    int64_t chain = 0;
    for (const int64_t tap : taps) {
      for (int64_t k = tap, count = 0; k != tap + run; k += count, chain += count) {
        if (chain >= kChainLength) {
          totals.set_aside(sums);
          chain = 0;
        }
        count = tap + run - k > 3 * kChainLength / 2 ? kChainLength : tap + run - k;
        add_rows(a, k, k + count, cursor, sums);
      }
    }
    totals.add_to(sums);
  }

  static HWY_INLINE void accumulate(const Block<Word>& block, Strip& strip, const Word* b,
                                    Sums& sums) {
    const Word* a[kRows];
    locate_rows(block.a, strip.row, a);
    Cursor cursor{b, block.b.step, block.b.panel_stride, strip.ahead, strip.ahead_step};
    const int64_t run = block.depth * Math::kSteps;
    const std::span taps(block.a.tap_offsets, block.a.taps);
    if (kSetsAside && run * block.a.taps > 3 * kChainLength / 2) {
      add_in_chains(a, taps, run, cursor, sums);
    } else {
      for (const int64_t tap : taps) add_rows(a, tap, tap + run, cursor, sums);
    }
    strip.ahead = cursor.ahead;
    HWY_UNROLL(24)
    for (int i = kChains * kSums - 1; i >= kSums; --i) {
      sums[i % kSums] = hn::Add(sums[i % kSums], sums[i]);
    }
  }
};

template <class Math>
class TiledProduct {
 public:
  using Word = typename Math::Word;

  static void run(const Block<Word>& block) {
    if (block.rows > kMaxRows) return run_tall(block);
    for (Strip strip{}; block.rows > 0 && strip.column < block.columns;
         strip.column += strip.columns) {
      strip.columns = strip_width(block.columns - strip.column, block.rows);
      strip.row = 0;
      strip.ahead = reinterpret_cast<uintptr_t>(block.b.data);
      kernel_for(block.rows, strip.columns)(block, strip, 1);
    }
  }

 private:
  using Kernel = void (*)(const Block<Word>&, Strip&, int64_t);

  template <int kRows, int kVectors>
  static constexpr Kernel tile_or_null() {
    if constexpr (kRows <= kMaxRows && kVectors <= max_vectors(kRows)) {
      return &Tile<Math, kRows, kVectors>::run;
    } else {
      return nullptr;
    }
  }

  template <int... kIndex>
  static Kernel kernel_at(int64_t index, std::integer_sequence<int, kIndex...>) {
    static constexpr Kernel kKernels[] = {tile_or_null<kIndex / 4 + 1, kIndex % 4 + 1>()...};
    return kKernels[index];
  }

  static Kernel kernel_for(int64_t rows, int64_t columns) {
    return kernel_at((rows - 1) * 4 + (columns - 1) / simd::kLanes,
                     std::make_integer_sequence<int, kTileRows * 4>());
  }

  static int64_t strip_width(int64_t remaining, int64_t rows) {
    const int64_t widest = max_vectors(rows) * simd::kLanes;
    if (remaining <= widest) return remaining;
    // Three panels and two are quicker than four and one.
    return widest == kStrip && remaining <= kStrip + kPanel ? kStrip - kPanel : widest;
  }

  static HWY_NOINLINE void run_tall(const Block<Word>& block) {
    constexpr int64_t kLine = kPanel * sizeof(Word);
    const Heights heights(block.rows, kMaxRows);
    const int64_t panel_step = block.b.cold ? ceil_div(kLine, 2 * heights.count) : 0;
    for (Strip strip{}; strip.column < block.columns; strip.column += strip.columns) {
      strip.columns = strip_width(block.columns - strip.column, heights.tall);
      const int64_t panels = ceil_div(strip.columns, kPanel);
      strip.ahead = reinterpret_cast<uintptr_t>(block.b.data) +
                    (strip.column / kPanel + panels) * block.b.panel_stride * sizeof(Word);
      strip.ahead_step = std::min(kLine, panels * panel_step);
      if (block.depth * block.a.taps > kPassDepth + kPassDepth / 2) {
        run_in_passes(block, strip, heights);
      } else {
        run_strip(block, strip, heights);
      }
    }
  }

  static HWY_INLINE void run_strip(const Block<Word>& block, Strip& strip, const Heights& heights) {
    strip.row = 0;
    kernel_for(heights.tall, strip.columns)(block, strip, heights.tall_count);
    if (heights.tall_count == heights.count) return;
    kernel_for(heights.tall - 1, strip.columns)(block, strip, heights.count - heights.tall_count);
  }

  // Later passes add to what the earlier ones left in y, and only the last one clamps.
  static HWY_NOINLINE void run_in_passes(const Block<Word>& block, Strip& strip,
                                         const Heights& heights) {
    const int64_t depth = ceil_div(block.depth, ceil_div(block.depth, kPassDepth));
    const int64_t taps = depth < block.depth ? 1 : kPassDepth / depth;
    Block<Word> pass = block;
    for (int64_t tap = 0; tap < block.a.taps; tap += taps) {
      for (int64_t k = 0; k < block.depth; k += depth) {
        pass.a.data = block.a.data + k * Math::kSteps;
        pass.a.tap_offsets = block.a.tap_offsets + tap;
        pass.a.taps = std::min(taps, block.a.taps - tap);
        pass.depth = std::min(depth, block.depth - k);
        pass.b.data = block.b.data + (tap * block.depth + k) * block.b.step;
        const bool last = tap + taps >= block.a.taps && k + depth >= block.depth;
        pass.result.low = last ? block.result.low : -INFINITY;
        pass.result.high = last ? block.result.high : INFINITY;
        run_strip(pass, strip, heights);
        pass.result.bias = nullptr;
        pass.result.addend = pass.result.y;
      }
    }
  }
};

struct FloatMath {
  using Word = float;
  static constexpr int kSteps = 1;
  static constexpr bool kShortChains = true;
  static HWY_INLINE simd::Float unpack(simd::Float b, int) { return b; }
  static HWY_INLINE simd::Float multiply_add(simd::Float a, simd::Float b, simd::Float sums) {
    return simd::fma(a, b, sums);
  }
};
