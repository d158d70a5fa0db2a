#pragma once

#include "compiler/ir/expr.h"

namespace onnxc::ir {

// The simplest form of `primitive` on two operands for which is_index() holds, or null where
// nothing is known.
Expr simplify_index(Primitive primitive, Expr a, Expr b);

}  // namespace onnxc::ir
