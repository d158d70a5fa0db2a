#pragma once

#include "compiler/frontend/op.h"

// What Resize and GridSample share.
namespace onnxc::frontend {

enum class Interpolation { kNearest, kLinear, kCubic };

struct Filter {
  Interpolation kind = Interpolation::kNearest;
  double cubic_coefficient = -0.75;

  int radius() const { return kind == Interpolation::kCubic ? 2 : 1; }
  // The weight of an element at a signed distance from the sampling point.
  Expr weight(Expr distance) const;
};

// The float type in which elements of `type` are interpolated. Refuses bools and strings.
Type interpolation_type(Type type);
// An interpolated tensor as `type`; integers are rounded to the nearest that it can hold.
Tensor from_interpolated(Tensor x, Type type);

// The integer at or below a coordinate, small enough for index arithmetic whatever the data.
Expr floor_position(Expr coordinate);

struct Tap {
  Expr weight;
  Expr element;
};

// The weighted sum of tap(index) over `taps`. An element of weight 0 takes no part, even if it is
// infinite or NaN.
Expr weighted_sum(const Shape& taps, FunctionRef<Tap(const Index&)> tap);

// As sum(), but written out if it is short, which leaves the loop over the output innermost.
Expr short_sum(const Shape& taps, FunctionRef<Expr(const Index&)> term);

}  // namespace onnxc::frontend
