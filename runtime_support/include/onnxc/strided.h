#pragma once

#include <cstdint>

namespace onnxc {

// A kernel operand read in place. Strides count elements, and 0 repeats along an axis.
template <class T, int kRank>
struct Strided {
  const T* data = nullptr;
  int64_t strides[kRank] = {};
};

}  // namespace onnxc
