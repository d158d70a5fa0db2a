#pragma once

#include <vector>

#include "compiler/ir/builder.h"

// Tensor operations that many lowerings share. Axes are in [0, rank).
namespace onnxc::ir {

// Multidirectional (numpy) broadcasting; what cannot be proved is checked at run time.
Shape broadcast_shapes(const std::vector<Shape>& shapes);
// Requires unidirectional broadcasting of `shape` to `target`.
void require_broadcast(const Shape& shape, const Shape& target, const std::string& what);
// The element of `tensor` that broadcasting puts at `index` of a tensor of shape `target`.
Expr broadcast_load(Tensor tensor, const Index& index, const Shape& target);
Tensor broadcast_to(Tensor tensor, const Shape& target);

Tensor map(Tensor x, Type type, FunctionRef<Expr(Expr)> formula);
// These broadcast their operands.
Tensor map(Tensor a, Tensor b, Type type, FunctionRef<Expr(Expr, Expr)> formula);
Tensor map(const Tensors& operands, Type type, FunctionRef<Expr(const Exprs&)> formula);
Tensor cast(Tensor x, Type type);
inline Tensor widen(Tensor x) { return cast(x, arithmetic_type(x.type())); }

// The index into `from` of the element at `index` of `to`, a shape with as many elements.
Index reshaped_index(const Index& index, const Shape& to, const Shape& from);
// The caller requires that the element counts agree.
Tensor reshape(Tensor x, const Shape& shape);
// Result axis k is axis order[k] of x.
Tensor transpose(Tensor x, const std::vector<int>& order);
// `count` positions along `axis` from `start`, which must be in range.
Tensor slice(Tensor x, int axis, Expr start, Expr count, Expr step = 1);
// Requires the other axes to agree.
Tensor concat(const Tensors& parts, int axis);

// Reduces each axis whose flag (a bool expression, so it may be known only at run time) is true
// to extent 1. The result has the arithmetic type of x.
Tensor reduce_axes(Primitive combine, Tensor x, const Exprs& reduced);
Tensor reduce_axes(Primitive combine, Tensor x, const std::vector<int>& axes);

// Copies of a shape or index with one change.
Exprs with(Exprs items, int position, Expr item);
Exprs without(Exprs items, int position);
Exprs inserted(Exprs items, int position, Expr item);
Exprs subrange(const Exprs& items, int begin, int end);
Exprs joined(Exprs front, const Exprs& back);

}  // namespace onnxc::ir
