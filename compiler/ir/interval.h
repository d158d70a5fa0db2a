#pragma once

#include "compiler/ir/expr.h"

// Interval arithmetic, in which INT64_MIN and INT64_MAX stand for the infinities.
namespace onnxc::ir {

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);

Interval range_of(Type type);
inline bool contains(Interval outer, Interval inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}
inline bool is_finite(Interval range) { return range.low > INT64_MIN && range.high < INT64_MAX; }

// From the bounds of the node's operands.
Interval bounds_of(const ExprNode& node);

}  // namespace onnxc::ir
