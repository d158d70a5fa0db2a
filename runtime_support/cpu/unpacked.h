#pragma once

#include <optional>

#include "cpu/block.h"
#include "onnxc/strided.h"

// Right-hand matrices that exist only at run time.
namespace onnxc::cpu {

// Along an axis with more than one position, one of the strides is 1.
struct Matrix {
  const float* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;

  Matrix slice(int64_t column, int64_t count) const {
    return {data + column * column_stride, depth, count, depth_stride, column_stride};
  }
  int64_t packed_size() const { return depth * round_up(columns, kPanel); }
};

inline const float* matrix_at(const Strided<float, 4>& operand, int64_t outer, int64_t inner) {
  return operand.data + outer * operand.strides[0] + inner * operand.strides[1];
}

// The matrix b, readied for products with `rows` rows in all.
class RightOperand {
 public:
  // `scratch` has room for b.packed_size() floats.
  RightOperand(const Matrix& b, int64_t rows, float* scratch);

  void multiply(const float* a, int64_t a_stride, int64_t rows, const Result<float>& result) const;

 private:
  Matrix b_;
  std::optional<Panels<float>> panels_;  // none when b is used for dot products
};

}  // namespace onnxc::cpu
