#pragma once

#include <cstdint>

#include "onnxc/context.h"
#include "onnxc/cpu/epilogue.h"
#include "onnxc/strided.h"

// Convolutions of x[batch, height, width, channels] into a dense y[batch, height, width, filters].
// onnxc/cpu/packing.h describes panels and balances.
namespace onnxc {
struct BFloat16;
}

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
  Strided<float, 4> x;  // depthwise_conv() and Winograd's algorithm need contiguous channels
  const Weight* w;
  const float* balance = nullptr;  // only for conv(), with one group
  const int8_t* signs = nullptr;   // only for Winograd's algorithm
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

// As conv(), with pairs of bfloat16 weights. Where the CPU has a dot product for them, x is rounded
// to bfloat16 too. Sums are floats.
void bfloat16_conv(Context& host, const FloatConv<BFloat16>& p);

// One filter per channel; w is [taps, channels].
void depthwise_conv(Context& host, const Conv& p);

// Groups of a few channels and filters each; w is [taps, channels of a group, filters].
void narrow_groups_conv(Context& host, const Conv& p);

// Winograd's algorithm, for unit strides. w is the transformed filters: for each group, each strip
// of kStrip filters and each point, a matrix [channels, kStrip] in panels; with fewer filters, the
// one strip has only the panels it needs. `signs` has -1, 0 or 1 for each of the plain weights
// [filters, taps, channels], which decide what an infinite input gives.
void winograd_conv_2x2(Context& host, const Conv& p);  // a 3x3 kernel at 4x4 points
void winograd_conv_4x4(Context& host, const Conv& p);  // a 3x3 kernel at 6x6 points
void bfloat16_winograd_conv(Context& host, const FloatConv<BFloat16>& p);  // as the first
// Any kernel, transformed along its lines. The channels of w are [lines, pieces, channels]: see
// winograd_line_taps().
void winograd_conv_1d(Context& host, const Conv& p);

// Three convolutions in a row, a few lines at a time, so that the wide tensors between them never
// leave the cache: any with one group, a depthwise one, and a pointwise one.
struct BottleneckConv {
  ConvShape shape;  // these describe the first
  ConvAxis height;
  ConvAxis width;
  Strided<float, 4> x;
  const float* w;
  const float* first_balance = nullptr;
  const float* first_bias = nullptr;
  float first_low = -__builtin_inff();
  float first_high = __builtin_inff();

  ConvAxis depthwise_height;
  ConvAxis depthwise_width;
  const float* depthwise_w;
  const float* depthwise_bias = nullptr;
  float depthwise_low = -__builtin_inff();
  float depthwise_high = __builtin_inff();

  int64_t filters;
  const float* pointwise_w;
  const float* balance = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  float* y;
  Epilogue epilogue;
};

void bottleneck_conv(Context& host, const BottleneckConv& p);

// y = x * w + bias - w_zero * window_sums exactly, wrapping at 32 bits. w is as for conv(), in
// fours. T is uint8_t, or int8_t, whose values count as 128 more than they are.
template <class T, class Weight = int8_t>
struct IntegerConv {
  ConvShape shape;
  ConvAxis height;
  ConvAxis width;
  Strided<T, 4> x;
  const T* padding;  // the one value that surrounds x
  const Weight* w;
  const int32_t* bias = nullptr;
  const int32_t* w_zero = nullptr;       // [filters]
  const int32_t* window_sums = nullptr;  // [pixels, groups], with w_zero
  void* y;                               // of int32_t, unless an epilogue writes it
  IntegerEpilogue epilogue;
};

template <class T>
void integer_conv(Context& host, const IntegerConv<T>& p);

// The same sums for a 3x3 kernel with one group and neither stride nor dilation, by Winograd's
// algorithm at 6x6 points. w is laid out as for winograd_conv_4x4(), in pairs, and transformed by
// kIntegerWinogradFactors. There are at least kIntegerWinogradChannels, and an even number.
template <class T>
void integer_winograd_conv(Context& host, const IntegerConv<T, int16_t>& p);

}  // namespace onnxc::cpu
