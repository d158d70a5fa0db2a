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

// Vectors along the depth, and how far apart their results lie in y.
struct Vectors {
  const float* data;
  int64_t count;
  int64_t stride;
  int64_t y_stride;
  int64_t bias_stride;
};

template <int kFew>
HWY_INLINE void add_terms(const Vectors& few, const float* const (&many)[4], int64_t k,
                          int64_t count, Float* sums) {
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i) {
    const Float x = simd::load(many[i] + k, count);
    HWY_UNROLL(3)
    for (int j = 0; j < kFew; ++j) {
      sums[4 * j + i] =
          simd::fma(simd::load(few.data + j * few.stride + k, count), x, sums[4 * j + i]);
    }
  }
}

// The dot products of kFew vectors with four others.
template <int kFew>
HWY_INLINE void dots(const Vectors& few, const float* const (&many)[4], int64_t depth,
                     float (&totals)[kFew][4]) {
  constexpr int kChains = kFew == 1 ? 2 : 1;
  Float sums[kChains * kFew * 4];
  HWY_UNROLL(12)
  for (Float& sum : sums) sum = simd::splat(0);
  int64_t k = 0;
  for (; k + kChains * kLanes <= depth; k += kChains * kLanes) {
    add_terms<kFew>(few, many, k, kLanes, sums);
    if constexpr (kChains == 2) add_terms<kFew>(few, many, k + kLanes, kLanes, sums + 4);
  }
  for (; k < depth; k += kLanes) add_terms<kFew>(few, many, k, depth - k, sums);
  HWY_UNROLL(4)
  for (int i = 0; kChains == 2 && i < 4; ++i) sums[i] = simd::add(sums[i], sums[4 + i]);
  HWY_UNROLL(3)
  for (int j = 0; j < kFew; ++j) store_four_totals(sums + 4 * j, totals[j]);
}

// Streams the many once, four at a time.
template <int kFew>
void multiply_vectors(const Vectors few, const Vectors many, int64_t depth,
                      const Result<float> result) {
  const bool plain = result.bias == nullptr && result.addend == nullptr &&
                     result.low == -INFINITY && result.high == INFINITY;
  for (int64_t first = 0; first < many.count; first += 4) {
    const float* four[4];
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i)
      four[i] = many.data + std::min(first + i, many.count - 1) * many.stride;
    float totals[kFew][4];
    dots<kFew>(few, four, depth, totals);
    for (int64_t i = first; i < std::min(first + 4, many.count); ++i) {
      HWY_UNROLL(3)
      for (int j = 0; j < kFew; ++j) {
        const int64_t at = i * many.y_stride + j * few.y_stride;
        const float total = totals[j][i - first];
        result.y[at] =
            plain ? total : result.finish(total, at, i * many.bias_stride + j * few.bias_stride);
      }
    }
  }
}

// There are at most three rows, or at most three columns.
void multiply_by_dots(const float* a, int64_t a_stride, int64_t rows, const Matrix b,
                      const Result<float> result) {
  Vectors few{a, rows, a_stride, result.stride, 0};
  Vectors many{b.data, b.columns, b.column_stride, 1, 1};
  if (few.count > many.count) std::swap(few, many);
  if (few.count == 1) multiply_vectors<1>(few, many, b.depth, result);
  if (few.count == 2) multiply_vectors<2>(few, many, b.depth, result);
  if (few.count == 3) multiply_vectors<3>(few, many, b.depth, result);
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

RightOperand::RightOperand(const Matrix& b, int64_t rows, float* scratch) : b_(b) {
  if (b.depth_stride == 1 && std::min(rows, b.columns) <= kThin) return;
  if (b.columns <= kThin && b.depth >= kLeastDepthPerDot * b.columns) {
    for (int64_t n = 0; n < b.columns; ++n) {
      for (int64_t k = 0; k < b.depth; ++k) {
        scratch[n * b.depth + k] = b.data[k * b.depth_stride + n * b.column_stride];
      }
    }
    b_ = {scratch, b.depth, b.columns, 1, b.depth};
    return;
  }
  if (b.column_stride == 1 && b.columns % kPanel == 0 && rows <= 3 * kTileRows) {
    panels_ = Panels<float>{.data = b.data, .panel_stride = kPanel, .step = b.depth_stride};
    return;
  }
  ONNXC_DISPATCH(pack)(b, scratch);
  panels_ = Panels<float>{.data = scratch, .panel_stride = b.depth * kPanel};
}

void RightOperand::multiply(const float* a, int64_t a_stride, int64_t rows,
                            const Result<float>& result) const {
  if (!panels_) {
    ONNXC_DISPATCH(multiply_by_dots)(a, a_stride, rows, b_, result);
  } else {
    multiply_block({rows, b_.columns, b_.depth, {a, a_stride}, *panels_, result});
  }
}

}  // namespace onnxc::cpu
#endif
