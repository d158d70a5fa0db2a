#pragma once

#include "compiler/frontend/op.h"

namespace onnxc::frontend {

// QuantizeLinear to bytes of a product, a sum or a mean of dequantised integers, with the constant
// scales combined first. That takes fewer steps than the formula, and rounds as onnxruntime's
// integer kernels do, where one step of difference would spread through every later layer. Null for
// any other x.
Tensor requantize(Tensor x, Expr scale, Expr zero_point, Type type);

}  // namespace onnxc::frontend
