#pragma once

#include <vector>

#include "compiler/frontend/op.h"

// Reductions that several operator families share. Each keeps its reduced axes, with extent 1.
// Floating-point results have the arithmetic type of x.
namespace onnxc::frontend {

// One bool expression for each axis: whether it is reduced.
using AxisFlags = Exprs;

AxisFlags flag_axes(int rank, const std::vector<int64_t>& axes);  // which may count from the end
AxisFlags flag_axes_from(int rank, int first);

// formula(element of x, element of `statistic` that covers it), in the arithmetic type.
Tensor map_with(Tensor x, Tensor statistic, FunctionRef<Expr(Expr, Expr)> formula);

Tensor mean_of(Tensor x, const AxisFlags& reduced);
Tensor squares_of(Tensor x);

struct Moments {
  Tensor mean;
  Tensor deviations;  // x - mean
  Tensor variance;
};
Moments moments_of(Tensor x, const AxisFlags& reduced);

Tensor log_softmax(Tensor x, int axis);

// The int64 position along `axis` of the first or last extreme, for kMin or kMax. NaN is extreme.
Tensor position_of_extreme(Primitive extreme, Tensor x, int axis, bool last);

}  // namespace onnxc::frontend
