#pragma once

#include "compiler/ir/expr.h"

// What vector lanes can compute for consecutive values of a loop variable. Numbers travel in float
// lanes and bools in masks.
namespace onnxc::codegen {

inline constexpr int64_t kMaxLanes = 16;

// Whether evaluating it where a select did not choose it would do no harm.
bool is_harmless(ir::Expr expr);

bool fits_lane(ir::Expr expr);

// Whether the lanes can do the outermost step of an expression that varies.
bool runs_in_lanes(ir::Expr expr, ir::Expr variable);

// Whether a select takes its first side in one span of lanes, and its second is valid in all.
bool selects_span(ir::Expr select, ir::Expr variable);

// The whole numbers that a cast to bytes clamps to their range, as quantising does; else null.
ir::Expr quantized_steps(ir::Expr cast);

// Such steps as round(value) + zero, where `zero` is a constant that the bytes can hold.
struct Rounding {
  ir::Expr value;
  ir::Expr zero;  // null for none
};
Rounding as_rounding(ir::Expr steps, ir::Type bytes);

// Whether a float is sure to be a number that rounds to an int32.
bool fits_int32(ir::Expr x);

// The float that a cast to 16 bits and back rounds; null for anything else.
ir::Expr rounded_to_half(ir::Expr cast);

// The floats that a store converts to the type of `value`, or `value` if there are none.
ir::Expr stored_lanes(ir::Expr value);

// Of an expression that goes one lane at a time, the parts that all lanes should compute first.
ir::Exprs costly_parts(ir::Expr expr, ir::Expr variable);

// Whether evaluating `expr` in lanes is possible and pays.
bool worth_vectorizing(ir::Expr expr, ir::Expr variable);

// Whether a loop over the whole extent of `variable` may end in a partial vector.
bool may_have_tail(ir::Expr variable);

}  // namespace onnxc::codegen
