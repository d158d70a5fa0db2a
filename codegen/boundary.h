#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/expr.h"

// Where along a loop the conditions of padding, windows and concatenation change their value.
namespace onnxc::codegen {

// A comparison that holds on one side of a point along the loop.
struct Boundary {
  ir::Expr condition;
  ir::Expr first_after;  // null when the condition does not vary along the loop
  bool holds_before = true;
};

// One that picks between loads of `values`.
std::optional<Boundary> find_boundary(const ir::Exprs& values, ir::Expr variable);

// The boundaries that all hold exactly where `condition` does, if it is of that form.
std::optional<std::vector<Boundary>> as_boundaries(ir::Expr condition, ir::Expr variable);

}  // namespace onnxc::codegen
