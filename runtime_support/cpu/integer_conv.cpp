#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/patches.h"
#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/integer_math.h"
#include "cpu/tiles.h"

// Widens to 16 bits, since the 8-bit multiply-add before VNNI saturates. Four bytes of a row of a
// become two words: the even ones, then the odd ones.
struct WidenedMath : HalvesMath {
  static constexpr int kSteps = 2;

  static HWY_INLINE Int unpack(Int b, int step) {
    const auto halves = hn::BitCast(Halves(), b);
    return hn::BitCast(simd::IntTag(),
                       hn::ShiftRight<8>(step == 0 ? hn::ShiftLeft<8>(halves) : halves));
  }
};

#ifdef ONNXC_ISA_IS_AVX512
struct VnniMath : HalvesMath {
  // As assembly, to spare every file a fourth instruction set.
  static HWY_INLINE Int multiply_add(Int a, Int b, Int sums) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  }
};
#endif

// The channels of a colour image, each a plane of its own, as one word for each pixel. Returns how
// many pixels it has done.
template <class T>
int64_t interleave_planes(const T* from, int64_t plane, int64_t pixels, int64_t channels,
                          int32_t* to) {
  const simd::IntTag tag;
  const hn::Rebind<uint8_t, simd::IntTag> bytes;
  int64_t x = 0;
  for (; x + simd::kLanes <= pixels; x += simd::kLanes) {
    Int word = hn::Zero(tag);
    for (int64_t c = channels - 1; c >= 0; --c) {
      const auto values = hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from + c * plane + x));
      word = hn::Or(hn::ShiftLeft<8>(word),
                    hn::Xor(hn::PromoteTo(tag, values), hn::Set(tag, kSignFlip<T>)));
    }
    hn::StoreU(word, tag, to + x);
  }
  return x;
}

// Each four channels become kSteps words. Channels past the last are zero.
template <class T, int kSteps>
void convert(const T* from, int64_t pixel_stride, int64_t channel_stride, int64_t pixels,
             int64_t channels, int32_t* to, int64_t to_stride) {
  constexpr int32_t kEvenBytes = 0x00ff00ff;
  const simd::IntTag tag;
  const Int flips = hn::BitCast(tag, hn::Set(hn::ScalableTag<uint8_t>(), kSignFlip<T>));
  if (pixel_stride == 1 && to_stride == 1) {
    const int64_t done = interleave_planes(from, channel_stride, pixels, channels, to);
    from += done;
    to += done;
    pixels -= done;
  }
  for (; pixels > 0; --pixels, from += pixel_stride, to += to_stride) {
    int64_t c = 0;
    for (int64_t count = 0; channel_stride == 1 && c + 4 <= channels; c += 4 * count) {
      count = std::min<int64_t>((channels - c) / 4, simd::kLanes);
      const auto bytes = hn::LoadN(hn::ScalableTag<T>(), from + c, static_cast<size_t>(4 * count));
      const Int four = hn::Xor(hn::BitCast(tag, bytes), flips);
      if constexpr (kSteps == 1) {
        simd::store_lanes(tag, to + c / 4, four, count);
      } else {
        const Int even = hn::And(four, hn::Set(tag, kEvenBytes));
        const Int odd = hn::And(hn::ShiftRight<8>(four), hn::Set(tag, kEvenBytes));
        simd::store_lanes(tag, to + c / 2, hn::InterleaveWholeLower(tag, even, odd), 2 * count);
        simd::store_lanes(tag, to + c / 2 + simd::kLanes, hn::InterleaveWholeUpper(tag, even, odd),
                          std::max<int64_t>(2 * count - simd::kLanes, 0));
      }
    }
    for (; c < channels; c += 4) {
      int32_t four = 0;
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        if (c + i >= channels) break;
        four |= static_cast<uint8_t>(from[(c + i) * channel_stride] ^ kSignFlip<T>) << 8 * i;
      }
      to[c / 4 * kSteps] = kSteps == 1 ? four : four & kEvenBytes;
      if (kSteps == 2) to[c / 2 + 1] = four >> 8 & kEvenBytes;
    }
  }
}

template <class Math, class T>
Encoding<T, int32_t> encoding_for(int64_t channels, T padding) {
  const int64_t fours = ceil_div(channels, 4);
  const uint8_t byte = padding ^ kSignFlip<T>;
  const auto word = static_cast<int32_t>(byte * (Math::kSteps == 1 ? 0x01010101u : 0x00010001u));
  const bool gapless = channels % 4 == 0;
  return {.rows_of_b = fours,
          .words = fours * Math::kSteps,
          .padding = word,
          .convert = convert<T, Math::kSteps>,
          .gapless = gapless,
          .in_place = gapless && Math::kSteps == 1 && kSignFlip<T> == 0,
          .kernel = TiledProduct<Math>::run};
}

template <class T>
Encoding<T, int32_t> encoding(int64_t channels, T padding) {
#ifdef ONNXC_ISA_IS_AVX512
  if (__builtin_cpu_supports("avx512vnni")) return encoding_for<VnniMath>(channels, padding);
#endif
  return encoding_for<WidenedMath>(channels, padding);
}

void subtract_scaled(int32_t* y, const int32_t* values, int32_t factor, int64_t count) {
  const simd::IntTag tag;
  for (int64_t i = 0; i < count; i += simd::kLanes) {
    const Int scaled = hn::Mul(simd::load_lanes(tag, values + i, count - i), hn::Set(tag, factor));
    simd::store_lanes(tag, y + i, hn::Sub(simd::load_lanes(tag, y + i, count - i), scaled),
                      count - i);
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

namespace {

// So many rows of a strip's sums stay in the first-level cache for the epilogue.
constexpr int64_t kSumRows = 11 * kTileRows;

// A block of at most kSumRows by kStrip, whose place in the output is `row` and `column`.
template <class T>
void finish_block(const IntegerConv<T>& p, BlockKernel<int32_t> kernel, Block<int32_t>& block,
                  int64_t row, int64_t column) {
  const ConvShape& shape = p.shape;
  alignas(64) int32_t sums[kSumRows * kStrip];
  block.result = {sums, kStrip, p.bias != nullptr ? p.bias + column : nullptr};
  if (p.epilogue.apply == nullptr) {
    block.result.y = static_cast<int32_t*>(p.y) + row * shape.filters + column;
    block.result.stride = shape.filters;
  }
  kernel(block);
  for (int64_t r = 0; p.w_zero != nullptr && r < block.rows; ++r) {
    const int64_t group = column / (shape.filters / shape.groups);
    ONNXC_DISPATCH(subtract_scaled)(block.result.y + r * block.result.stride, p.w_zero + column,
                                    p.window_sums[(row + r) * shape.groups + group], block.columns);
  }
  p.epilogue(opaque(sums) - (row * kStrip + column), row, row + block.rows, column,
             column + block.columns);
}

}  // namespace

template <class T>
void integer_conv(Context& host, const IntegerConv<T>& p) {
  if (has_no_output(p)) return;
  const auto words = ONNXC_DISPATCH(encoding<T>)(p.shape.channels / p.shape.groups, *p.padding);
  Patches(host, p, words)
      .for_each_block(host, [&](Block<int32_t>& block, int64_t row, int64_t column) {
        block.for_each_part(even_rows(block.rows, kSumRows), kStrip,
                            [&](int64_t top, int64_t left) {
                              finish_block(p, words.kernel, block, row + top, column + left);
                            });
      });
}

template void integer_conv(Context&, const IntegerConv<uint8_t>&);
template void integer_conv(Context&, const IntegerConv<int8_t>&);

}  // namespace onnxc::cpu
#endif
