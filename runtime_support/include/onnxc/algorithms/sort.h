#pragma once

#include <cstdint>
#include <type_traits>

#include "onnxc/scalar.h"

namespace onnxc::algorithms {

// The k best of each row of x[rows, length], best first.
template <class T>
struct TopK {
  int64_t rows;
  int64_t length;
  int64_t k;
  bool largest;
  const T* x;
  T* values;
  int64_t* indices;
};

// The stable order that sorts the rows of x[rows, width] lexicographically.
template <class T>
struct SortRows {
  int64_t rows;
  int64_t width;
  const T* x;
  int64_t* order;
};

// A strict weak order on all values, with NaN last.
template <class T>
ONNXC_HOST_DEVICE bool sorts_before(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a < b || (b != b && a == a);
  } else {
    return a < b;
  }
}

ONNXC_HOST_DEVICE inline bool sorts_before(String a, String b) {
  for (int64_t i = 0; i < a.size && i < b.size; ++i) {
    if (a.data[i] == b.data[i]) continue;
    return static_cast<unsigned char>(a.data[i]) < static_cast<unsigned char>(b.data[i]);
  }
  return a.size < b.size;
}

template <class T>
struct Candidate {
  T value;
  int64_t index;
};

// Of two equal values, the one with the lower index is better.
struct IsBetter {
  bool largest;

  template <class T>
  ONNXC_HOST_DEVICE bool operator()(const Candidate<T>& a, const Candidate<T>& b) const {
    if (sorts_before(a.value, b.value)) return !largest;
    if (sorts_before(b.value, a.value)) return largest;
    return a.index < b.index;
  }
};

template <class T>
struct RowSortsBefore {
  const T* x;
  int64_t width;

  ONNXC_HOST_DEVICE bool operator()(int64_t a, int64_t b) const {
    for (int64_t k = 0; k < width; ++k) {
      if (sorts_before(x[a * width + k], x[b * width + k])) return true;
      if (sorts_before(x[b * width + k], x[a * width + k])) return false;
    }
    return a < b;
  }
};

}  // namespace onnxc::algorithms
