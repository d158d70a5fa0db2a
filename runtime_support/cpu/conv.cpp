#include "onnxc/cpu/conv.h"

#include "cpu/patches.h"

namespace onnxc::cpu {
namespace {

void copy_floats(const float* from, int64_t pixel_stride, int64_t channel_stride, int64_t pixels,
                 int64_t channels, float* to, int64_t to_stride) {
  const bool contiguous = channel_stride == 1 || channels == 1;
  if (contiguous && pixel_stride == channels && to_stride == channels) {
    std::copy_n(from, pixels * channels, to);
  } else if (channel_stride == 1) {
    for (int64_t x = 0; x < pixels; ++x) {
      std::copy_n(from + x * pixel_stride, channels, to + x * to_stride);
    }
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
  return {channels, channels, 0, copy_floats, true, multiply_block};
}

void conv(Context& host, const Conv& p) {
  if (has_no_output(p)) return;
  Patches(host, p, float_encoding(p.shape))
      .multiply(host, result_of(p, p.shape.filters), p.epilogue);
}

}  // namespace onnxc::cpu
