#pragma once

#include <cstdint>

#include "onnxc/context.h"
#include "onnxc/cpu/epilogue.h"
#include "onnxc/strided.h"

// Convolutions of x[batch, height, width, channels] into a dense y[batch, height, width, filters].
// onnxc/cpu/packing.h describes panels.
namespace onnxc::cpu {

struct ConvAxis {
  int64_t input;
  int64_t output;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // before the input; `output` implies what follows it
};

struct ConvShape {
  int64_t batch;
  int64_t channels;
  int64_t filters;
  int64_t groups = 1;
};

// y = clamp(x * w + bias + addend, low, high), then the epilogue.
template <class Weight>
struct FloatConv {
  ConvShape shape;
  ConvAxis height;
  ConvAxis width;
  Strided<float, 4> x;  // only conv() takes channels that are not contiguous
  const Weight* w;
  const float* bias = nullptr;
  const float* addend = nullptr;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  float* y;
  Epilogue epilogue;
};

using Conv = FloatConv<float>;

// w holds each group's matrix [taps * channels, filters] in panels.
void conv(Context& host, const Conv& p);

// One filter per channel; w is [taps, channels].
void depthwise_conv(Context& host, const Conv& p);

// Winograd's algorithm, for one group with unit strides and dilations. w is the transformed
// filters: for each strip of kStrip filters and each point, a matrix [channels, kStrip] in panels;
// with fewer filters, the one strip has only the panels it needs.
void winograd_conv_2x2(Context& host, const Conv& p);  // a 3x3 kernel at 4x4 points
void winograd_conv_4x4(Context& host, const Conv& p);  // a 3x3 kernel at 6x6 points
void winograd_conv_1d(Context& host, const Conv& p);   // a 1x3, 1x5 or 1x7 kernel at 8 points

}  // namespace onnxc::cpu
