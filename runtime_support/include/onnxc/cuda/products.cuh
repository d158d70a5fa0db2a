#pragma once

#include <cstdint>

#include "onnxc/cuda/context.h"
#include "onnxc/narrow_types.h"
#include "onnxc/strided.h"

// Matrix products, convolutions and attention. T is float, Float16 or BFloat16, and sums are kept
// in float. `tf32` permits rounding float operands to TF32; without it they keep their accuracy.
namespace onnxc::cuda {

// The channels of a group fill a whole number of chunks of this size.
inline constexpr int kChunkBytes = 16;

enum class Curve : uint8_t { kNone, kGelu, kSilu, kHardSwish };

// y = curve(clamp(x * w + bias + addend, low, high)), channels last. With the defaults, a matrix
// product. Tensor cores may truncate a float w, so its NaNs should be quiet, and with `tf32` it
// should be rounded already.
template <class T>
struct Convolution {
  int64_t batch;
  int64_t inputs;  // channels per group
  int64_t outputs;
  int64_t groups = 1;
  int64_t size[2] = {1, 1};
  int64_t output_size[2] = {1, 1};
  int64_t window[2] = {1, 1};
  int64_t strides[2] = {1, 1};
  int64_t dilations[2] = {1, 1};
  int64_t pads_before[2] = {0, 0};
  float low;
  float high;
  bool tf32;
  const T* x;                 // [batch, size..., groups * inputs]
  const T* w;                 // [groups * outputs, window..., inputs]
  const T* bias = nullptr;    // [groups * outputs]
  const T* addend = nullptr;  // like y
  T* y;                       // [batch, output_size..., groups * outputs]
  Curve curve = Curve::kNone;
};

template <class T>
void convolve(Context& device, const Convolution<T>& convolution);

// Each channel by its own window. It is given as one group, and w as [window..., channels].
template <class T>
void convolve_depthwise(Context& device, const Convolution<T>& convolution);

// convolve() for a matrix product with no curve or clamp. Large ones go to cuBLASLt.
template <class T>
void project(Context& device, const Convolution<T>& convolution);

// To a byte: clamp(round(x) + zero, low, high), where all three are whole numbers.
struct Rounding {
  bool applies = false;
  float zero;
  float low;
  float high;
};

// An exact convolution of bytes, whose sizes are as in Convolution. Its sums wrap at 32 bits, and
// go through those of the steps after y that are given, which decide y's type: int32, float or a
// byte.
struct ByteConvolution {
  int64_t batch;
  int64_t inputs;
  int64_t outputs;
  int64_t groups = 1;
  int64_t size[2] = {1, 1};
  int64_t output_size[2] = {1, 1};
  int64_t window[2] = {1, 1};
  int64_t strides[2] = {1, 1};
  int64_t dilations[2] = {1, 1};
  int64_t pads_before[2] = {0, 0};
  bool x_is_signed;  // then it is read with 128 added, as x_zero is
  const void* x;
  const void* w;                         // int8
  const void* x_zero;                    // one element
  const void* padding = nullptr;         // an aligned chunk of x_zero, if not of zeros
  const int32_t* filter_sums = nullptr;  // x_zero times these is subtracted
  void* y;

  const int32_t* bias = nullptr;  // [groups * outputs], as are the other terms and factors
  bool to_float = false;
  const float* scales = nullptr;
  const float* shared_scale = nullptr;  // multiplies each of those first
  const float* offsets = nullptr;
  Curve curve = Curve::kNone;
  Rounding rounding;

  // a * ratios[0] + (b * ratios[1] + shift) is rounded again. One of a and b is the byte so far.
  const void* addend = nullptr;  // bytes, like y
  bool addend_is_signed = false;
  bool addend_is_first = false;
  float ratios[2];
  float shift;
  Rounding sum_rounding;
};

void convolve_bytes(Context& device, const ByteConvolution& convolution);

// As convolve_depthwise(). w is int32, and the kernel needs no `padding`.
void convolve_bytes_depthwise(Context& device, const ByteConvolution& convolution);

// y = a b + bias + addend through cuBLASLt. T may also be double, which takes no bias.
template <class T>
struct MatMul {
  int64_t batches[2];
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool tf32;
  Strided<T, 4> a;            // [batches..., rows, depth]
  Strided<T, 4> b;            // [batches..., depth, columns]
  const T* bias = nullptr;    // [columns]
  const T* addend = nullptr;  // like y
  T* y;                       // [batches..., rows, columns]
};

template <class T>
void matmul(Context& device, const MatMul<T>& product);

// y = softmax(scale q k' + bias) v. Every last axis is contiguous, and the widths are at most 128.
template <class T>
struct Attention {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;
  float scale;
  bool zeroes_nan_rows;  // of the softmax, as when every key is masked
  bool tf32;
  Strided<T, 4> q;              // [batch, heads, queries, key_width]
  Strided<T, 4> k;              // [batch, heads, keys, key_width]
  Strided<T, 4> v;              // [batch, heads, keys, value_width]
  Strided<float, 4> bias = {};  // [batch, heads, queries, keys]
  T* y;                         // [batch, queries, heads, value_width]
  // On the GPU: how many of the keys to attend to, if not all. The others have no effect.
  const int64_t* valid_keys = nullptr;
};

template <class T>
void attend(Context& device, const Attention<T>& attention);

}  // namespace onnxc::cuda
