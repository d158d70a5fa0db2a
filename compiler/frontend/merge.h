#pragma once

#include "compiler/frontend/operand.h"

// Values that come from either of two places: the branches of an If, or before and within a Loop.
namespace onnxc::frontend {

struct Branch {
  ir::Block block;
  Operands results;
};

bool can_merge(const Operand& a, const Operand& b);

// Appends an ir::If, and returns the results of the branch that it takes.
Operands merge(ir::Expr condition, Branch if_true, Branch if_false);

// Whether a region is to hand the tensor on as host scalars: counters, conditions and shapes are.
bool travels_as_scalars(ir::Tensor tensor);
ir::Tensor tensor_of_scalars(const ir::Exprs& elements, ir::Tensor like);

}  // namespace onnxc::frontend
