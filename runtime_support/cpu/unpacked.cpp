#include "cpu/unpacked.h"

#include <algorithm>

#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/four_totals.h"

using simd::kLanes;

void pack(const Matrix b, float* packed) {
  const int64_t whole = b.column_stride == 1 ? b.columns / kPanel * kPanel : 0;
  for (int64_t k = 0; k < b.depth; ++k) {
    for (int64_t n = 0; n < whole; n += kPanel) {
      HWY_UNROLL(4)
      for (int lane = 0; lane < kPanel; lane += kLanes) {
        simd::store(packed + n * b.depth + k * kPanel + lane,
                    simd::load(b.data + k * b.depth_stride + n + lane));
      }
    }
  }
  for (int64_t n = whole; n < round_up(b.columns, kPanel); n += kLanes) {
    float* to = packed + n / kPanel * kPanel * b.depth + n % kPanel;
    const int64_t count = b.columns - n;
    int64_t k = 0;
    for (; b.depth_stride == 1 && count >= kLanes && k + 4 <= b.depth; k += 4) {
      simd::transpose_four(to + k * kPanel, kPanel, b.data + n * b.column_stride + k,
                           b.column_stride);
    }
    for (; k < b.depth; ++k) {
      Float v = simd::splat(0);
      if (count > 0) {
        v = simd::load_strided(b.data + n * b.column_stride + k * b.depth_stride, b.column_stride,
                               count);
      }
      simd::store(to + k * kPanel, v);
    }
  }
}

// The dot products of `one` with kCount vectors that lie `stride` apart.
template <int kCount>
HWY_INLINE void dots(const float* one, const float* many, int64_t stride, int64_t depth,
                     float* results) {
  Float sums[2 * kCount];
  HWY_UNROLL(8)
  for (Float& sum : sums) sum = simd::splat(0);
  int64_t k = 0;
  for (; k + 2 * kLanes <= depth; k += 2 * kLanes) {
    HWY_UNROLL(8)
    for (int i = 0; i < 2 * kCount; ++i) {
      const int64_t at = k + i / kCount * kLanes;
      sums[i] =
          simd::fma(simd::load(one + at), simd::load(many + i % kCount * stride + at), sums[i]);
    }
  }
  for (; k < depth; k += kLanes) {
    const Float x = simd::load(one + k, depth - k);
    HWY_UNROLL(4)
    for (int i = 0; i < kCount; ++i) {
      sums[i] = simd::fma(x, simd::load(many + i * stride + k, depth - k), sums[i]);
    }
  }
  HWY_UNROLL(4)
  for (int i = 0; i < kCount; ++i) sums[i] = simd::add(sums[i], sums[kCount + i]);
  if constexpr (kCount == 4) {
    store_four_totals(sums, results);
  } else {
    results[0] = simd::reduce_add(sums[0]);
  }
}

// Streams the operand with more vectors once, four at a time.
void multiply_by_dots(const float* a, int64_t a_stride, int64_t rows, const Matrix b,
                      const Result<float> result) {
  const bool by_rows = rows > b.columns;
  const int64_t many = by_rows ? rows : b.columns;
  const int64_t few = by_rows ? b.columns : rows;
  const int64_t stride = by_rows ? a_stride : b.column_stride;
  for (int64_t i = 0, count = 0; i < many; i += count) {
    count = many - i >= 4 ? 4 : 1;
    const float* group = (by_rows ? a : b.data) + i * stride;
    for (int64_t j = 0; j < few; ++j) {
      const float* one = by_rows ? b.data + j * b.column_stride : a + j * a_stride;
      float products[4];
      if (count == 4) {
        dots<4>(one, group, stride, b.depth, products);
      } else {
        dots<1>(one, group, stride, b.depth, products);
      }
      for (int64_t n = 0; n < count; ++n) {
        const int64_t row = by_rows ? i + n : j;
        const int64_t column = by_rows ? j : i + n;
        result.y[row * result.stride + column] = result.finish(products[n], row, column);
      }
    }
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

RightOperand::RightOperand(const Matrix& b, int64_t rows, float* scratch) : b_(b) {
  constexpr int64_t kThin = 3;
  if (b.depth_stride == 1 && std::min(rows, b.columns) <= kThin) return;
  if (b.column_stride == 1 && b.columns % kPanel == 0 && rows <= 3 * kTileRows) {
    panels_ = {.data = b.data, .panel_stride = kPanel, .step = b.depth_stride};
    return;
  }
  ONNXC_DISPATCH(pack)(b, scratch);
  panels_ = {.data = scratch, .panel_stride = b.depth * kPanel};
}

void RightOperand::multiply(const float* a, int64_t a_stride, int64_t rows,
                            const Result<float>& result) const {
  if (panels_.data == nullptr) {
    ONNXC_DISPATCH(multiply_by_dots)(a, a_stride, rows, b_, result);
  } else {
    multiply_block({rows, b_.columns, b_.depth, {a, a_stride}, panels_, result});
  }
}

}  // namespace onnxc::cpu
#endif
