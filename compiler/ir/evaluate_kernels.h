#pragma once

#include "compiler/ir/expr.h"

// The functions of onnxc/scalar.h over arrays, for the evaluator.
namespace onnxc::ir::evaluation {

// result[i] = f(a[i], b[i]) for i in [0, count). Unary kernels ignore b. The result may be a.
using Kernel = void (*)(void* result, const void* a, const void* b, int64_t count);

// Kernels exist for a few wide types only, which keeps their number small. A type's wide type holds
// all of its values, and a result computed there and converted back is the same.
constexpr Type wide_type(Type type) {
  if (is_float(type)) return arithmetic_type(type);
  return is_integer(type) && type != kUInt64 ? kInt64 : type;
}

Kernel primitive_kernel(Primitive primitive, Type wide);
// Converts to the wide type of `from`, or from any wide type.
Kernel cast_kernel(Type from, Type to);
Kernel bit_cast_kernel(Type to);

// Writes one element in the layout of its type.
void store(Scalar value, void* element);

}  // namespace onnxc::ir::evaluation
