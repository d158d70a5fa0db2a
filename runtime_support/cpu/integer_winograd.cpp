#include <bit>
#include <utility>

#include "cpu/winograd_tiles.h"
#include "onnxc/cpu/each_isa.h"

// F(4x4, 3x3) in whole numbers, as kIntegerWinogradFactors describes. A transformed input is at
// most 100 times a byte, so 16 bits hold it.

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/integer_math.h"
#include "cpu/tiles.h"

using Halves = HalvesMath::Halves;
using Half = hn::Vec<Halves>;

#ifdef ONNXC_ISA_IS_AVX512
struct VnniMath : HalvesMath {
  // As assembly, to spare every file a fourth instruction set.
  static HWY_INLINE Int multiply_add(Int a, Int b, Int sums) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  }
};
#endif

BlockKernel<int32_t> product_kernel() {
#ifdef ONNXC_ISA_IS_AVX512
  if (__builtin_cpu_supports("avx512vnni")) return TiledProduct<VnniMath>::run;
#endif
  return TiledProduct<HalvesMath>::run;
}

HWY_INLINE void transform_input(const Half* in, Half* out) {
  const Half even = hn::Sub(in[4], in[2]);
  const Half odd = hn::Sub(in[3], in[1]);
  const Half even_at_one = hn::Sub(in[4], hn::ShiftLeft<2>(in[2]));
  const Half odd_at_one = hn::Sub(in[3], hn::ShiftLeft<2>(in[1]));
  const Half twice_odd = hn::Add(odd, odd);
  out[0] = hn::Add(hn::ShiftLeft<2>(hn::Sub(in[0], in[2])), even);
  out[1] = hn::Add(even_at_one, odd_at_one);
  out[2] = hn::Sub(even_at_one, odd_at_one);
  out[3] = hn::Add(even, twice_odd);
  out[4] = hn::Sub(even, twice_odd);
  out[5] = hn::Sub(hn::Sub(in[5], in[3]), hn::ShiftLeft<2>(odd));
}

HWY_INLINE void transform_output(const Int* in, Int* out) {
  const Int even_at_one = hn::Add(in[1], in[2]);
  const Int odd_at_one = hn::Sub(in[1], in[2]);
  const Int even_at_two = hn::Add(in[3], in[4]);
  const Int odd_at_two = hn::Sub(in[3], in[4]);
  out[0] = hn::Add(hn::Add(in[0], even_at_one), even_at_two);
  out[1] = hn::Add(odd_at_one, hn::Add(odd_at_two, odd_at_two));
  out[2] = hn::Add(even_at_one, hn::ShiftLeft<2>(even_at_two));
  out[3] = hn::Add(hn::Add(odd_at_one, hn::ShiftLeft<3>(odd_at_two)), hn::Add(in[5], in[5]));
}

// The tile whose first output is `top`, `left`. Its last vector overlaps the one before it.
template <class T>
void gather(const IntegerConv<T, int16_t>& p, int64_t image, int64_t top, int64_t left, int32_t* to,
            int64_t plane) {
  constexpr int kCount = 2 * simd::kLanes;
  const hn::Rebind<uint8_t, Halves> bytes;
  top -= p.height.pad;
  left -= p.width.pad;
  const auto* x = reinterpret_cast<const uint8_t*>(p.x.data);
  const int64_t line_stride = p.x.strides[1];
  const int64_t pixel_stride = p.x.strides[2];
  const int64_t corner = image * p.x.strides[0] + top * line_stride + left * pixel_stride;
  const int64_t channels = p.shape.channels;
  const uint64_t height = p.height.input;
  const uint64_t width = p.width.input;
  const auto padding = hn::Set(bytes, static_cast<uint8_t>(*p.padding));
  for (int64_t next = 0; next < channels; next += kCount) {
    const int64_t c = std::min(next, channels - kCount);
    Half across[6][6];
    for (int y = 0; y < 6; ++y) {
      const uint64_t usable = static_cast<uint64_t>(top + y) < height ? width : 0;
      const int64_t start = corner + y * line_stride + c;
      Half in[6];
      HWY_UNROLL(6)
      for (int i = 0; i < 6; ++i) {
        const bool inside = static_cast<uint64_t>(left + i) < usable;
        const auto values =
            HWY_LIKELY(inside) ? hn::LoadU(bytes, x + (start + i * pixel_stride)) : padding;
        in[i] = hn::PromoteTo(Halves(), hn::Xor(values, hn::Set(bytes, kSignFlip<T>)));
      }
      transform_input(in, across[y]);
    }
    int32_t* point = to + c / 2;
    HWY_UNROLL(6)
    for (int i = 0; i < 6; ++i) {
      Half in[6], out[6];
      HWY_UNROLL(6)
      for (int y = 0; y < 6; ++y) in[y] = across[y][i];
      transform_input(in, out);
      HWY_UNROLL(6)
      for (int y = 0; y < 6; ++y, point = opaque(point + plane)) {
        hn::StoreU(hn::BitCast(simd::IntTag(), out[y]), simd::IntTag(), point);
      }
    }
  }
}

// Writes all 4 by 4 outputs of a tile in whole vectors, with kStrip words for each pixel.
void scatter(const int32_t* from, int64_t plane, int64_t filters, const int32_t* bias,
             int32_t* sums, int64_t line_stride) {
  constexpr int32_t kInverseOfNine = 0x38e38e39;
  const simd::IntTag tag;
  for (int64_t c = 0; c < filters; c += simd::kLanes) {
    Int down[4][6];
    const int32_t* point = from + c;
    HWY_UNROLL(6)
    for (int x = 0; x < 6; ++x) {
      Int in[6], out[4];
      HWY_UNROLL(6)
      for (int y = 0; y < 6; ++y, point = opaque(point + plane)) in[y] = hn::LoadU(tag, point);
      transform_output(in, out);
      HWY_UNROLL(4)
      for (int y = 0; y < 4; ++y) down[y][x] = out[y];
    }
    const Int offset = bias ? simd::load_lanes(tag, bias + c, filters - c) : hn::Zero(tag);
    HWY_UNROLL(4)
    for (int y = 0; y < 4; ++y) {
      Int out[4];
      transform_output(down[y], out);
      HWY_UNROLL(4)
      for (int x = 0; x < 4; ++x) {
        const Int sum = hn::ShiftRight<6>(hn::Mul(out[x], hn::Set(tag, kInverseOfNine)));
        hn::StoreU(hn::Add(sum, offset), tag, sums + y * line_stride + x * kStrip + c);
      }
    }
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

// The sums of so many tiles stay in the first-level cache for the epilogue.
constexpr int64_t kRunTiles = 4;

template <class T>
void finish_run(const IntegerConv<T, int16_t>& p, const WinogradTiles& tiles, const TileRun& run,
                int64_t filter, const int32_t* outputs) {
  constexpr int64_t kLine = 4 * kRunTiles * kStrip;
  alignas(64) int32_t sums[4 * kLine];
  const int64_t filters = std::min(kStrip, p.shape.filters - filter);
  for (int64_t i = 0; i < run.count; ++i) {
    ONNXC_DISPATCH(scatter)(outputs + (run.row + i) * tiles.strip, tiles.output_plane, filters,
                            p.bias != nullptr ? p.bias + filter : nullptr, sums + 4 * i * kStrip,
                            kLine);
  }
  const int64_t pixels = std::min(4 * run.count, p.width.output - run.left);
  for (int64_t y = 0; y < tiles.down.outputs(run.top); ++y) {
    const int32_t* line = sums + y * kLine;
    const int64_t row = (run.image * p.height.output + run.top + y) * p.width.output + run.left;
    p.epilogue(opaque(line) - (row * kStrip + filter), row, row + pixels, filter, filter + filters);
    for (int64_t x = 0; p.epilogue.apply == nullptr && x < pixels; ++x) {
      std::copy_n(line + x * kStrip, filters,
                  static_cast<int32_t*>(p.y) + (row + x) * p.shape.filters + filter);
    }
  }
}

}  // namespace

template <class T>
void integer_winograd_conv(Context& host, const IntegerConv<T, int16_t>& p) {
  const int64_t depth = p.shape.channels / 2;
  const WinogradTiles tiles(p.shape, {p.height, 4}, {p.width, 4}, 6 * 6, depth);
  const ThreadScratch scratch(host, tiles.scratch_words());
  const BlockKernel<int32_t> kernel = ONNXC_DISPATCH(product_kernel)();
  for_each_part(host, tiles.partition(), [&](const Part& part) {
    auto* inputs = reinterpret_cast<int32_t*>(scratch.mine());
    int32_t* outputs = inputs + tiles.points * tiles.input_plane;
    tiles.for_each_run(part, [&](const TileRun& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        ONNXC_DISPATCH(gather<T>)(p, run.image, run.top, run.left + 4 * i,
                                  inputs + (run.row + i) * tiles.input_stride, tiles.input_plane);
      }
    });
    for (int64_t filter = part.column; filter < part.column + part.columns; filter += kStrip) {
      tiles.multiply(kernel, part, {inputs, tiles.input_stride},
                     reinterpret_cast<const int32_t*>(p.w), depth, filter, outputs);
      tiles.for_each_run(
          part, [&](const TileRun& run) { finish_run(p, tiles, run, filter, outputs); }, kRunTiles);
    }
  });
}

template void integer_winograd_conv(Context&, const IntegerConv<uint8_t, int16_t>&);
template void integer_winograd_conv(Context&, const IntegerConv<int8_t, int16_t>&);

}  // namespace onnxc::cpu
#endif
