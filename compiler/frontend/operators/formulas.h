#pragma once

#include "compiler/frontend/op.h"

// Scalar formulas that several operator families share.
namespace onnxc::frontend {

inline Expr is_nan(Expr x) { return ne(x, x); }
inline Expr is_infinite(Expr x) { return eq(abs(x), highest(arithmetic_type(x.type()))); }
inline Expr square(Expr x) { return x * x; }

// x to a constant power, with multiplications and square roots where a few are enough.
Expr power(Expr x, double exponent);

// Clamps x to the finite range of a float8 type; for any other type, x as it is.
Expr saturate_for(Expr x, Type type);

// For an integer type of at most 16 bits.
Expr clamp_to_range_of(Type integer_type, Expr x);

}  // namespace onnxc::frontend
