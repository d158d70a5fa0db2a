#include "onnxc/cpu/attention.h"

#include "cpu/blocking.h"
#include "cpu/unpacked.h"
#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

using simd::Float;
using simd::kLanes;

// Scales a row of scores and adds its bias; the rest of its last vector becomes minus infinity.
// Returns the largest score. A NaN is passed over here, and reaches the result through the sum.
HWY_INLINE float adjust(float* scores, int64_t keys, float scale, const float* bias) {
  Float largest = simd::splat(-INFINITY);
  int64_t i = 0;
  for (; i + kLanes <= keys; i += kLanes) {
    const Float term = bias == nullptr ? simd::splat(0) : simd::load(bias + i);
    const Float score = simd::fma(simd::load(scores + i), simd::splat(scale), term);
    simd::store(scores + i, score);
    largest = simd::hn::Max(score, largest);
  }
  if (i < keys) {
    const Float term = bias == nullptr ? simd::splat(0) : simd::load(bias + i, keys - i);
    const Float score =
        simd::select(simd::first(keys - i),
                     simd::fma(simd::load(scores + i, keys - i), simd::splat(scale), term),
                     simd::splat(-INFINITY));
    simd::store(scores + i, score);
    largest = simd::hn::Max(score, largest);
  }
  return simd::hn::ReduceMax(simd::FloatTag(), largest);
}

// Turns scores into weights that sum to 1 / factors[row].
void exponentiate(const Attention& p, float* scores, int64_t stride, int64_t rows,
                  const float* bias, float* factors) {
  const int64_t keys = p.keys;
  for (int64_t row = 0; row < rows; ++row) {
    factors[row] = adjust(scores + row * stride, keys, p.scale,
                          bias == nullptr ? nullptr : bias + row * p.bias.strides[2]);
  }
  for (int64_t row = 0; row < rows; ++row, scores += stride) {
    const Float largest = simd::splat(factors[row]);
    Float sum = simd::splat(0);
    for (int64_t i = 0; i < keys; i += kLanes) {
      const Float weight = simd::exp_of_nonpositive(simd::sub(simd::load(scores + i), largest));
      simd::store(scores + i, weight);
      sum = simd::add(sum, weight);
    }
    factors[row] = keys == 0 ? 0 : 1 / simd::reduce_add(sum);
    if (p.zeroes_nan_rows && std::isnan(factors[row])) {
      std::fill_n(scores, keys, 0.0F);
      factors[row] = 0;
    }
  }
}

void scale_rows(float* y, int64_t stride, int64_t rows, int64_t columns, const float* factors) {
  for (int64_t row = 0; row < rows; ++row, y += stride) {
    const Float factor = simd::splat(factors[row]);
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes)
      simd::store(y + i, simd::mul(simd::load(y + i), factor));
    for (; i < columns; ++i) y[i] *= factors[row];
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

// Scores exist for this many queries at a time.
constexpr int64_t kQueryBlock = 6 * kTileRows;

int64_t score_stride(const Attention& p) { return round_up(p.keys, kPanel) + kPanel; }

Matrix keys_of(const Attention& p, int64_t item, int64_t head) {
  return {matrix_at(p.k, item, head), p.key_size, p.keys, p.k.strides[3], p.k.strides[2]};
}

Matrix values_of(const Attention& p, int64_t item, int64_t head) {
  return {matrix_at(p.v, item, head), p.keys, p.value_size, p.v.strides[2], p.v.strides[3]};
}

void attend(const Attention& p, int64_t item, int64_t head, int64_t begin, int64_t end,
            float* scratch) {
  const Matrix k = keys_of(p, item, head);
  const Matrix v = values_of(p, item, head);
  const RightOperand keys(k, end - begin, scratch);
  const RightOperand values(v, end - begin, scratch + k.packed_size());
  float* scores = scratch + k.packed_size() + v.packed_size();
  const int64_t y_stride = p.heads * p.value_size;
  const int64_t block = even_rows(end - begin, kQueryBlock);
  for (int64_t query = begin; query < end; query += block) {
    const int64_t rows = std::min(block, end - query);
    const float* bias = p.bias.data;
    if (bias != nullptr) bias = matrix_at(p.bias, item, head) + query * p.bias.strides[2];
    float* y = p.y + (item * p.queries + query) * y_stride + head * p.value_size;
    float factors[kQueryBlock];
    keys.multiply(matrix_at(p.q, item, head) + query * p.q.strides[2], p.q.strides[2], rows,
                  {scores, score_stride(p)});
    ONNXC_DISPATCH(exponentiate)(p, scores, score_stride(p), rows, bias, factors);
    values.multiply(scores, score_stride(p), rows, {y, y_stride});
    ONNXC_DISPATCH(scale_rows)(y, y_stride, rows, p.value_size, factors);
  }
}

}  // namespace

void attention(Context& host, const Attention& p) {
  const ThreadScratch scratch(host, keys_of(p, 0, 0).packed_size() +
                                        values_of(p, 0, 0).packed_size() +
                                        std::min(p.queries, kQueryBlock) * score_stride(p));
  const int64_t blocks = ceil_div(p.queries, kQueryBlock);
  const int64_t work =
      std::clamp(p.queries, kTileRows, kQueryBlock) * p.keys * (p.key_size + p.value_size);
  host.parallel_for(p.batch * p.heads * blocks, grain_for(work), [&](int64_t task, int64_t end) {
    while (task < end) {
      const int64_t head = task / blocks;
      const int64_t last = std::min(end - head * blocks, blocks);
      attend(p, head / p.heads, head % p.heads, task % blocks * kQueryBlock,
             std::min(last * kQueryBlock, p.queries), scratch.mine());
      task = head * blocks + last;
    }
  });
}

}  // namespace onnxc::cpu
#endif
