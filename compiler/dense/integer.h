#pragma once

#include "compiler/dense/dense.h"

// Exact products of 8-bit integers, less their zero points, which wrap at 32 bits.
namespace onnxc::dense {

// x and w are int8 or uint8, and the epilogue has at most an int32 bias. x_zero is a scalar of x's
// type, which the padding holds too; w_zero has one element per filter.
ir::Tensor integer_conv(const Conv& conv, ir::Tensor x_zero, ir::Tensor w_zero);

// Each zero point broadcasts to its operand, and is the same along the axis that is summed.
ir::Tensor integer_matmul(ir::Tensor a, ir::Tensor a_zero, ir::Tensor b, ir::Tensor b_zero);

// x - zero in `type`.
ir::Tensor centered(ir::Tensor x, ir::Tensor zero, ir::Type type);

}  // namespace onnxc::dense
