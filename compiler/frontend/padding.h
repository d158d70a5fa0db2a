#pragma once

#include "compiler/frontend/op.h"

namespace onnxc::frontend {

// How an axis continues past its ends. kReflect mirrors it about its first and last elements, and
// kSymmetric about their outer edges.
enum class Border { kConstant, kReflect, kEdge, kWrap, kSymmetric };

// The position in [0, size) that stands for any other. For kConstant it is the nearest.
Expr fold_position(Expr position, Expr size, Border border);

// x as a tensor of `shape` that starts `before` elements earlier on each axis, which may be
// negative. `fill` stands wherever x does not.
Tensor pad_with(Tensor x, const Exprs& before, const Shape& shape, Expr fill);

}  // namespace onnxc::frontend
