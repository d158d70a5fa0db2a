#pragma once

#include "compiler/ir/constant.h"
#include "compiler/ir/expr.h"

// Compile-time evaluation, with the scalar functions that generated code uses.
namespace onnxc::ir {

// The operands share one arithmetic type in the primitive's domain.
Scalar evaluate(Primitive primitive, Scalar operand);
Scalar evaluate(Primitive primitive, Scalar a, Scalar b);
Scalar convert(Scalar value, Type type);

// Not for strings.
Scalar element_of(const Constant& tensor, int64_t offset);

// The tensor whose element at `variables` is `body`. Extents are constants, and `body` holds no
// symbol and loads only values that have a `constant`. Refuses a checked index that is out of
// range.
Constant evaluate(const Index& variables, Expr body);

}  // namespace onnxc::ir
