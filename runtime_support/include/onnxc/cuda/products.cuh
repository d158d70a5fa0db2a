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
// product. With `tf32`, w should be rounded already, or some GPUs will truncate it.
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
