#pragma once

#include "compiler/ir/expr_pool.h"
#include "compiler/ir/rewrite.h"

// Questions that passes and schedules ask about expressions.
namespace onnxc::ir {

// The variables, with 0 for each whose extent is 1.
Index without_unit_loops(const Index& variables);
Shape extents_of(const Index& variables);

// The distinct subexpressions of one kind, outermost first.
Exprs find_all(Expr expr, Kind kind);
Exprs loads_of(Expr expr, const Value* tensor);

// The loop variables of a kReduce.
inline Index variables_of(Expr reduction) {
  return {reduction->operands.begin() + 1, reduction->operands.end()};
}

// How many of the outer loops must be entered before `expr` can be evaluated.
size_t level_of(Expr expr, const Index& loops);

// `expr` with the producer's body in place of each load of its result.
Expr inlined(Expr expr, const Compute& producer);

// `expr` with the formulas of what it loads in place of those loads, a few levels deep. Given a
// variable, it opens only the loads that depend on it.
Expr looked_through(Expr expr, Expr variable = {});

// How far `offset` moves when `variable` grows by 1; null unless that is the same everywhere.
Expr stride_of(Expr offset, Expr variable);
bool is_contiguous(Expr offset, Expr variable);  // whether that is 1

// A function of symbols alone, which the host can work out.
inline bool is_host_scalar(Expr expr) {
  return expr->variables.empty() && !expr->has_load && !expr->has_reduce && !expr->has_check;
}

// Whether a Compute only rearranges the elements of one tensor.
bool is_view(const Compute& compute);

// Of a load that jumps through memory with the innermost loop and runs along it with another: that
// loop. Null for anything else, or when the jump or either loop is shorter than `least`.
Expr transposed_loop(Expr load, const Index& loops, double least);

// A division by a float constant as a product with its reciprocal, which rounds once more; anything
// else as it is.
Expr as_product(Expr quotient);

// The row-major offset of the element that a Compute writes.
Expr output_offset(const Compute& compute);

// An estimate of how many terms a kReduce has.
double trips_of(Expr reduction);

// The work of one evaluation, in additions, without index arithmetic.
double cost_of(Expr expr);

}  // namespace onnxc::ir
