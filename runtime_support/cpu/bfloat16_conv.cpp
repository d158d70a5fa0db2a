#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/patches.h"
#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/tiles.h"

using simd::Float;

// Without a dot product, the weights are widened in registers and meet floats.
struct WidenedMath : FloatMath {
  static constexpr bool kShortChains = false;
  static constexpr int kSteps = 2;

  static HWY_INLINE Float unpack(Float b, int step) {
    const simd::Int pairs = hn::BitCast(simd::IntTag(), b);
    return hn::BitCast(simd::FloatTag(),
                       hn::ShiftLeft<16>(step == 0 ? pairs : hn::ShiftRight<16>(pairs)));
  }

  static HWY_INLINE void store(float* to, int64_t c, Float v, int64_t count) {
    simd::store(to + c, v, count);
  }
};

#ifdef ONNXC_ISA_IS_AVX512
// As assembly, to spare every file a fourth instruction set.
struct DotMath : FloatMath {
  static constexpr bool kShortChains = false;
  static HWY_INLINE Float multiply_add(Float a, Float b, Float sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  }

  static HWY_INLINE void store(float* to, int64_t c, Float v, int64_t count) {
    const hn::Half<simd::FloatTag> half;
    hn::Vec<decltype(half)> pairs;
    asm("vcvtneps2bf16 %1, %0" : "=v"(pairs.raw) : "v"(v.raw));
    simd::store_lanes(half, to + c / 2, pairs, count / 2);
  }
};
#endif

// The three or four planes of a colour image. Returns how many pixels it has done.
template <class Math>
int64_t interleave_planes(const float* from, int64_t plane, int64_t pixels, int64_t channels,
                          float* to) {
  int64_t x = 0;
  for (; x + simd::kLanes <= pixels; x += simd::kLanes) {
    const float* at = from + x;
    float mixed[4 * simd::kLanes];
    hn::StoreInterleaved4(simd::load(at), simd::load(at + plane), simd::load(at + 2 * plane),
                          channels == 4 ? simd::load(at + 3 * plane) : simd::splat(0),
                          simd::FloatTag(), mixed);
    for (int i = 0; i < 4 * simd::kLanes; i += simd::kLanes) {
      Math::store(to, 4 * x + i, simd::load(mixed + i), simd::kLanes);
    }
  }
  return x;
}

// An odd number of channels ends with a zero.
template <class Math>
void convert(const float* from, int64_t pixel_stride, int64_t channel_stride, int64_t pixels,
             int64_t channels, float* to, int64_t to_stride) {
  if (pixel_stride == 1 && ceil_div(channels, 2) == 2 && to_stride == 2 * Math::kSteps) {
    const int64_t done = interleave_planes<Math>(from, channel_stride, pixels, channels, to);
    from += done;
    to += done * to_stride;
    pixels -= done;
  }
  for (; pixels > 0; --pixels, from += pixel_stride, to += to_stride) {
    int64_t c = 0;
    for (; channel_stride == 1 && c + simd::kLanes <= channels; c += simd::kLanes) {
      Math::store(to, c, simd::load(from + c), simd::kLanes);
    }
    for (; c < channels; c += simd::kLanes) {
      const Float v = simd::load_strided(from + c * channel_stride, channel_stride, channels - c);
      Math::store(to, c, hn::IfThenElseZero(simd::first(channels - c), v),
                  round_up(channels - c, 2));
    }
  }
}

template <class Math>
Encoding<float, float> encoding_for(int64_t channels) {
  const int64_t pairs = ceil_div(channels, 2);
  return {pairs, pairs * Math::kSteps,   0, convert<Math>, channels % 2 == 0,
          false, TiledProduct<Math>::run};
}

Encoding<float, float> encoding(int64_t channels) {
#ifdef ONNXC_ISA_IS_AVX512
  if (__builtin_cpu_supports("avx512bf16")) return encoding_for<DotMath>(channels);
#endif
  return encoding_for<WidenedMath>(channels);
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

Encoding<float, float> bfloat16_encoding(const ConvShape& shape) {
  return ONNXC_DISPATCH(encoding)(shape.channels / shape.groups);
}

void bfloat16_conv(Context& host, const FloatConv<BFloat16>& p) {
  if (has_no_output(p)) return;
  const auto words = bfloat16_encoding(p.shape);
  Patches(host, p, words)
      .for_each_block(host, [&](Block<float>& block, int64_t row, int64_t column) {
        block.result = result_of(p, p.shape.filters).at(row, column);
        multiply_and_finish(words.kernel, block, p.epilogue, row, column);
      });
}

}  // namespace onnxc::cpu
#endif
