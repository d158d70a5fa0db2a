#pragma once

#include "cuda/capability.h"
#include "onnxc/cuda/threads.cuh"
#include "onnxc/strided.h"

namespace onnxc::cuda {

// A dense copy of an operand whose strides or address a kernel cannot use. Zeros pad its last axis.
template <class T>
struct DenseCopy {
  Strided<T, 4> from;
  int64_t sizes[4];
  int64_t padded_width;

  // A multiple of the workspace's alignment.
  size_t bytes() const {
    return ceil_div(checked_bytes(sizeof(T), {sizes[0], sizes[1], sizes[2], padded_width}), 256) *
           256;
  }

  Strided<T, 4> make(Context& device, void* room) const;
};

template <class T>
__global__ void copy_densely(DenseCopy<T> copy, int64_t count, T* to) {
  for_each_thread(count, [&](int64_t item) {
    const int64_t position = item % copy.padded_width;
    int64_t offset = position * copy.from.strides[3];
    int64_t rest = item / copy.padded_width;
    for (int axis = 2; axis >= 0; --axis) {
      offset += rest % copy.sizes[axis] * copy.from.strides[axis];
      rest /= copy.sizes[axis];
    }
    to[item] = position < copy.sizes[3] ? copy.from.data[offset] : T{};
  });
}

template <class T>
Strided<T, 4> DenseCopy<T>::make(Context& device, void* room) const {
  T* const to = static_cast<T*>(room);
  const int64_t matrix = sizes[2] * padded_width;
  const int64_t count = sizes[0] * sizes[1] * matrix;
  device.launch(copy_densely<T>, device.threads_for(count), *this, count, to);
  return {to, {sizes[1] * matrix, matrix, padded_width, 1}};
}

}  // namespace onnxc::cuda
