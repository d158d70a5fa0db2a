// The register-tiled product behind each BlockKernel. Include it inside a section of each_isa.h.
//
// A `Math` says how one lane multiplies:
//   Word                        float or int32_t: the type of the sums, and of memory
//   kSteps                      words of a row of a that meet one row of b
//   unpack(b, step)             the part of b's words that meets one of them
//   multiply_add(a, b, sums)

namespace hn = simd::hn;

// A tile's sums, one row of b and one word of a must fit in the registers.
inline constexpr int kMaxRows = simd::kLanes == 4 && simd::kRegisters == 16 ? 2 : kTileRows;
constexpr int max_vectors(int64_t rows) { return simd::kRegisters == 32 || rows <= 2 ? 4 : 2; }

// A pass over this many rows of b keeps its strip in the second-level cache.
inline constexpr int64_t kPassDepth = 1024;

// Walks through the strip of b that comes next while the tiles of this one are computed.
struct Lookahead {
  uintptr_t address;
  int64_t step;  // for each row of b
};

template <class Math, int kRows, int kVectors>
class Tile {
 public:
  using Word = typename Math::Word;

  // Whole vectors of `strip`, for `count` tiles from `row`.
  static HWY_NOINLINE void run(const Block<Word>& strip, int64_t row, int64_t count,
                               Lookahead& lookahead) {
    for (; count > 0; --count, row += kRows) {
      Sums sums;
      start(strip.result.bias, sums);
      accumulate(strip, row, lookahead, sums);
      finish(strip.result, row * strip.result.stride, sums);
    }
  }

 private:
  using Tag = hn::ScalableTag<Word>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kSums = kRows * kVectors;
  // Small tiles split the depth between several sets of sums, to hide the latency of adding.
  static constexpr int kChains = kSums <= 2 ? 4 : kSums <= 6 ? 2 : 1;
  using Sums = Vector[kChains * kSums];

  static HWY_INLINE void start(const Word* bias, Sums& sums) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) sum = hn::Zero(Tag());
    if (bias == nullptr) return;
    HWY_UNROLL(24)
    for (int i = 0; i < kSums; ++i) sums[i] = hn::LoadU(Tag(), bias + i % kVectors * simd::kLanes);
  }

  static HWY_INLINE void add_row(const Word* const (&a)[kRows], int64_t k, const Word* b,
                                 int64_t panel_stride, Vector* sums) {
    HWY_UNROLL(2)
    for (int step = 0; step < Math::kSteps; ++step) {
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

  static HWY_INLINE void accumulate(const Block<Word>& strip, int64_t row, Lookahead& lookahead,
                                    Sums& sums) {
    const Word* a[kRows];
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      a[r] =
          strip.a.data + (strip.a.offsets ? strip.a.offsets[row + r] : (row + r) * strip.a.stride);
    }
    const Word* b = strip.b.data;
    uintptr_t ahead = lookahead.address;
    for (int64_t tap = 0; tap < strip.a.taps; ++tap) {
      int64_t k = strip.a.tap_offsets[tap];
      const int64_t end = k + strip.depth * Math::kSteps;
      if constexpr (kChains > 1) {
        while (k + kChains * Math::kSteps <= end) {
          __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
          ahead += kChains * lookahead.step;
          HWY_UNROLL(4)
          for (int chain = 0; chain < kChains; ++chain, k += Math::kSteps, b += strip.b.step) {
            add_row(a, k, b, strip.b.panel_stride, sums + chain * kSums);
          }
        }
      }
      HWY_UNROLL(1)
      for (; k != end; k += Math::kSteps, b += strip.b.step, ahead += lookahead.step) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
        add_row(a, k, b, strip.b.panel_stride, sums);
      }
    }
    lookahead.address = ahead;
    HWY_UNROLL(24)
    for (int i = kChains * kSums - 1; i >= kSums; --i) {
      sums[i % kSums] = hn::Add(sums[i % kSums], sums[i]);
    }
  }

  static HWY_INLINE void finish(const Result<Word>& result, int64_t offset, Sums& sums) {
    const int64_t stride = result.stride;
    if (result.addend != nullptr) {
      const Word* addend = result.addend + offset;
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) {
        sums[i] = hn::Add(sums[i], hn::LoadU(Tag(), addend + position(i, stride)));
      }
    }
    if constexpr (hwy::IsFloat<Word>()) {
      if (result.low != -INFINITY) {
        HWY_UNROLL(24)
        for (int i = 0; i < kSums; ++i) sums[i] = simd::at_least(sums[i], simd::splat(result.low));
      }
      if (result.high != INFINITY) {
        HWY_UNROLL(24)
        for (int i = 0; i < kSums; ++i) sums[i] = simd::at_most(sums[i], simd::splat(result.high));
      }
    }
    Word* y = result.y + offset;
    HWY_UNROLL(24)
    for (int i = 0; i < kSums; ++i) hn::StoreU(sums[i], Tag(), y + position(i, stride));
  }

  static HWY_INLINE int64_t position(int i, int64_t stride) {
    return i / kVectors * stride + i % kVectors * simd::kLanes;
  }
};

template <class Math>
class TiledProduct {
 public:
  using Word = typename Math::Word;

  static void run(const Block<Word>& block) {
    if (block.rows == 0) return;
    const Heights heights(block.rows);
    Block<Word> strip = block;
    for (int64_t column = 0; column < block.columns; column += strip.columns) {
      strip.columns = strip_width(block.columns - column, heights.tall);
      strip.b.data = block.b.data + column / kPanel * block.b.panel_stride;
      strip.result = block.result.at(0, column);
      Lookahead lookahead = look_past(strip, heights.count);
      if (block.depth * block.a.taps > kPassDepth + kPassDepth / 2 && heights.count > 1) {
        run_in_passes(strip, heights, lookahead);
      } else {
        run_strip(strip, heights, lookahead);
      }
    }
  }

 private:
  using Kernel = void (*)(const Block<Word>&, int64_t, int64_t, Lookahead&);

  // Rows are shared evenly between tiles, so that no tile is much shorter than the rest.
  struct Heights {
    explicit Heights(int64_t rows) : count(ceil_div(rows, kMaxRows)), tall(kMaxRows) {
      while (count * (tall - 1) >= rows) --tall;
      tall_count = rows - count * (tall - 1);
    }
    int64_t count;
    int64_t tall;
    int64_t tall_count;  // the others are one row shorter
  };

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

  static Lookahead look_past(const Block<Word>& strip, int64_t tiles) {
    const uintptr_t start = reinterpret_cast<uintptr_t>(strip.b.data);
    if (!strip.b.cold || tiles == 1) return {start, 0};
    const int64_t panels = ceil_div(strip.columns, kPanel);
    constexpr int64_t kLine = kPanel * sizeof(Word);
    return {start + panels * strip.b.panel_stride * sizeof(Word),
            std::min(kLine, ceil_div(panels * kLine, tiles))};
  }

  static HWY_INLINE void run_strip(const Block<Word>& strip, const Heights& heights,
                                   Lookahead& lookahead) {
    if (strip.columns % simd::kLanes != 0) return run_ragged(strip, heights, lookahead);
    kernel_for(heights.tall, strip.columns)(strip, 0, heights.tall_count, lookahead);
    if (heights.tall_count == heights.count) return;
    kernel_for(heights.tall - 1, strip.columns)(strip, heights.tall_count * heights.tall,
                                                heights.count - heights.tall_count, lookahead);
  }

  // Tiles store whole vectors, so these go by way of the stack.
  static HWY_NOINLINE void run_ragged(const Block<Word>& strip, const Heights& heights,
                                      Lookahead& lookahead) {
    alignas(64) Word sums[kMaxRows * kStrip];
    Block<Word> part = strip;
    part.result = {sums, kStrip};
    for (int64_t tile = 0, row = 0; tile < heights.count; ++tile) {
      const int64_t rows = heights.tall - (tile < heights.tall_count ? 0 : 1);
      kernel_for(rows, strip.columns)(part, 0, 1, lookahead);
      for (int64_t r = 0; r < rows; ++r) {
        finish_row(sums + r * kStrip, strip.columns, strip.result.at(row++, 0));
      }
      part.a.data += rows * part.a.stride;
      if (part.a.offsets != nullptr) part.a.offsets += rows;
    }
  }

  static HWY_INLINE void finish_row(const Word* sums, int64_t columns, const Result<Word>& result) {
    const hn::ScalableTag<Word> tag;
    for (int64_t i = 0; i < columns; i += simd::kLanes) {
      const size_t count = simd::lanes_in(columns - i);
      auto sum = hn::Load(tag, sums + i);
      for (const Word* term : {result.bias, result.addend}) {
        if (term != nullptr) sum = hn::Add(sum, hn::LoadN(tag, term + i, count));
      }
      if constexpr (hwy::IsFloat<Word>()) sum = simd::clamp(sum, result.low, result.high);
      hn::StoreN(sum, tag, result.y + i, count);
    }
  }

  // Later passes add to what the earlier ones left in y, and only the last one clamps.
  static HWY_NOINLINE void run_in_passes(const Block<Word>& strip, const Heights& heights,
                                         Lookahead& lookahead) {
    const int64_t depth = ceil_div(strip.depth, ceil_div(strip.depth, kPassDepth));
    const int64_t taps = depth < strip.depth ? 1 : kPassDepth / depth;
    Block<Word> pass = strip;
    for (int64_t tap = 0; tap < strip.a.taps; tap += taps) {
      for (int64_t k = 0; k < strip.depth; k += depth) {
        pass.a.data = strip.a.data + k * Math::kSteps;
        pass.a.tap_offsets = strip.a.tap_offsets + tap;
        pass.a.taps = std::min(taps, strip.a.taps - tap);
        pass.depth = std::min(depth, strip.depth - k);
        pass.b.data = strip.b.data + (tap * strip.depth + k) * strip.b.step;
        const bool last = tap + taps >= strip.a.taps && k + depth >= strip.depth;
        pass.result.low = last ? strip.result.low : -INFINITY;
        pass.result.high = last ? strip.result.high : INFINITY;
        run_strip(pass, heights, lookahead);
        pass.result.bias = nullptr;
        pass.result.addend = pass.result.y;
      }
    }
  }
};

struct FloatMath {
  using Word = float;
  static constexpr int kSteps = 1;
  static HWY_INLINE simd::Float unpack(simd::Float b, int) { return b; }
  static HWY_INLINE simd::Float multiply_add(simd::Float a, simd::Float b, simd::Float sums) {
    return simd::fma(a, b, sums);
  }
};
