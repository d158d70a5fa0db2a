#pragma once

#include <cstdint>

#include "onnxc/scalar.h"

// Headers in this folder hold what the CPU and CUDA forms of a kernel share.
namespace onnxc::algorithms {

// A scan along the middle axis of x[outer, length, inner].
template <class T>
struct PrefixScan {
  int64_t outer;
  int64_t length;
  int64_t inner;
  bool exclusive;
  bool reverse;
  const T* x;
  T* y;

  // Of the element that the scan of a line reaches at `step`.
  ONNXC_HOST_DEVICE int64_t offset(int64_t block, int64_t step, int64_t column) const {
    return (block * length + (reverse ? length - 1 - step : step)) * inner + column;
  }
};

template <class T>
struct Sum {
  static constexpr T kIdentity = 0;
  ONNXC_HOST_DEVICE T operator()(T a, T b) const { return scalar::add(a, b); }
};

template <class T>
struct Product {
  static constexpr T kIdentity = 1;
  ONNXC_HOST_DEVICE T operator()(T a, T b) const { return scalar::mul(a, b); }
};

template <class T, class Combine>
struct ScanLine {
  PrefixScan<T> scan;

  ONNXC_HOST_DEVICE void operator()(int64_t block, int64_t column, int64_t) const {
    T total = Combine::kIdentity;
    for (int64_t step = 0; step < scan.length; ++step) {
      const int64_t at = scan.offset(block, step, column);
      const T term = scan.x[at];
      if (scan.exclusive) scan.y[at] = total;
      total = Combine()(total, term);
      if (!scan.exclusive) scan.y[at] = total;
    }
  }
};

}  // namespace onnxc::algorithms
