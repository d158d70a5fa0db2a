#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "onnxc/cpu/packing.h"

// The matrix product that every dense kernel is built from, on one thread.
namespace onnxc::cpu {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// Hides where a pointer or index came from. Otherwise GCC gives each address of an unrolled loop a
// counter of its own, and keeps them all on the stack.
template <class T>
[[gnu::always_inline]] inline T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Into the second-level cache. Any address will do.
[[gnu::always_inline]] inline void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0,
                     2);  // NOLINT(performance-no-int-to-ptr)
}

// Blocks whose row count is a multiple of this waste nothing on any instruction set.
inline constexpr int64_t kTileRows = 6;

// A pass over this many rows of b keeps its strip in the second-level cache.
inline constexpr int64_t kPassDepth = 1024;

// Rounding errors grow with the length of a chain of float additions. So after about this many, a
// tile sets its sums aside and starts again from zero.
inline constexpr int64_t kChainLength = 96;

// Rows are shared evenly between tiles, so that no tile is much shorter than the rest.
struct Heights {
  Heights(int64_t rows, int64_t most) : count(ceil_div(rows, most)), tall(most) {
    while (count * (tall - 1) >= rows) --tall;
    tall_count = rows - count * (tall - 1);
  }

  int64_t count;
  int64_t tall;
  int64_t tall_count;  // the others are one row shorter
};

inline constexpr int64_t kOneTap[] = {0};

// Rows of a matrix in 32-bit words. Each row is `taps` runs, all equally long, which is how a
// convolution reads its windows in place.
template <class T>
struct Rows {
  const T* data = nullptr;
  int64_t stride = 0;
  const int64_t* offsets = nullptr;  // of each row, in place of the stride
  int64_t taps = 1;
  const int64_t* tap_offsets = kOneTap;
};

// A matrix whose element [k, n] is data[k * step + n / kPanel * panel_stride + n % kPanel]. Every
// panel can be read whole.
template <class T>
struct Panels {
  const T* data = nullptr;
  int64_t panel_stride = 0;
  int64_t step = kPanel;
  bool cold = false;  // packed weights, worth fetching a strip ahead
};

// y = clamp(product * scales + bias + addend, low, high). Only floats are scaled and clamped.
template <class T>
struct Result {
  T* y = nullptr;
  int64_t stride = 0;  // of y and the addend
  const T* bias = nullptr;
  const T* addend = nullptr;
  float low = -INFINITY;
  float high = INFINITY;
  const T* scales = nullptr;

  Result at(int64_t row, int64_t column) const {
    Result part = *this;
    part.y += row * stride + column;
    if (bias != nullptr) part.bias += column;
    if (scales != nullptr) part.scales += column;
    if (addend != nullptr) part.addend += row * stride + column;
    return part;
  }

  // For y[at], which is in `column`.
  T finish(T product, int64_t at, int64_t column) const {
    if (bias != nullptr) product += bias[column];
    if (addend != nullptr) product += addend[at];
    return product < low ? low : product > high ? high : product;
  }
};

// The Result that a kernel's parameter struct describes.
template <class Parameters>
Result<float> result_of(const Parameters& p, int64_t stride) {
  return {p.y, stride, p.bias, p.addend, p.low, p.high};
}

template <class T>
struct Block {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;  // rows of b for each tap
  Rows<T> a;
  Panels<T> b;
  Result<T> result;

  // At most `height` by `width` of it, without a result. `column` is a multiple of kPanel.
  Block part(int64_t row, int64_t height, int64_t column, int64_t width) const {
    Block piece{std::min(height, rows - row), std::min(width, columns - column), depth, a, b, {}};
    piece.a.data += row * a.stride;
    if (a.offsets != nullptr) piece.a.offsets += row;
    piece.b.data += column / kPanel * b.panel_stride;
    piece.b.cold = b.cold && row == 0;
    return piece;
  }

  // Becomes each such part in turn, and calls body(row, column). A copy would read fields that were
  // just written, and so wait until all earlier stores have reached the cache.
  template <class Body>
  void for_each_part(int64_t height, int64_t width, const Body& body) {
    const int64_t all_rows = rows;
    const int64_t all_columns = columns;
    const T* const data = a.data;
    const int64_t* const offsets = a.offsets;
    const bool cold = b.cold;
    for (int64_t column = 0; column < all_columns; column += width) {
      columns = std::min(width, all_columns - column);
      for (int64_t row = 0; row < all_rows; row += height) {
        rows = std::min(height, all_rows - row);
        a.data = data + row * a.stride;
        a.offsets = offsets != nullptr ? offsets + row : nullptr;
        b.cold = cold && row == 0;
        body(row, column);
      }
      b.data += width / kPanel * b.panel_stride;
    }
  }
};

template <class T>
using BlockKernel = void (*)(const Block<T>&);

void multiply_block(const Block<float>& block);

}  // namespace onnxc::cpu
