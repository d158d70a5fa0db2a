#include "onnxc/cpu/conv.h"

#include "cpu/paired.h"
#include "cpu/patches.h"
#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

// Colour images usually arrive as three planes.
void interleave_three(const float* from, int64_t plane, int64_t pixels, float* to) {
  int64_t x = 0;
  for (; x + simd::kLanes <= pixels; x += simd::kLanes) {
    simd::hn::StoreInterleaved3(simd::load(from + x), simd::load(from + plane + x),
                                simd::load(from + 2 * plane + x), simd::FloatTag(), to + 3 * x);
  }
  for (int64_t i = 3 * x; i < 3 * pixels; ++i) to[i] = from[i % 3 * plane + i / 3];
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

void copy_floats(const float* from, int64_t pixel_stride, int64_t channel_stride, int64_t pixels,
                 int64_t channels, float* to, int64_t to_stride) {
  if (channels == 1 && pixel_stride == 1 && to_stride == 1) {
    std::copy_n(from, pixels, to);
  } else if (channel_stride == 1) {
    for (int64_t x = 0; x < pixels; ++x) {
      std::copy_n(from + x * pixel_stride, channels, to + x * to_stride);
    }
  } else if (channels == 3 && pixel_stride == 1 && to_stride == 3) {
    ONNXC_DISPATCH(interleave_three)(from, channel_stride, pixels, to);
  } else {
    for (int64_t c = 0; c < channels; ++c) {
#pragma GCC unroll 4
      for (int64_t x = 0; x < pixels; ++x) {
        to[x * to_stride + c] = from[x * pixel_stride + c * channel_stride];
      }
    }
  }
}

}  // namespace

Encoding<float, float> float_encoding(const ConvShape& shape) {
  const int64_t channels = shape.channels / shape.groups;
  return {channels, channels, 0, copy_floats, true, true, multiply_block};
}

void conv(Context& host, const Conv& p) {
  if (has_no_output(p)) return;
  const auto encoding = float_encoding(p.shape);
  const int64_t depth = p.height.kernel * p.width.kernel * encoding.rows_of_b;
  const int64_t scratch = pairing_scratch(p.balance, rows_per_block(p, encoding.rows_of_b), depth);
  const Patches patches(host, p, encoding, checked_bytes(sizeof(float), {host.threads(), scratch}));
  patches.for_each_block(host, [&](Block<float>& block, int64_t row, int64_t column) {
    block.result = result_of(p, p.shape.filters).at(row, column);
    multiply_floats(block, {p.balance, p.shape.filters, depth, column},
                    static_cast<float*>(patches.extra()) + worker_of(host) * scratch, p.epilogue,
                    row, column);
  });
}

}  // namespace onnxc::cpu
#endif
