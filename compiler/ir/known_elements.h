#pragma once

#include "compiler/ir/builder.h"

// Evaluation at compile time in terms of symbols, which keeps shape computations out of kernels.
namespace onnxc::ir {

// Every index of a shape that is small and constant; else nothing.
std::optional<std::vector<Index>> small_index_space(const Shape& shape);

// `expr`, which has no free loop variable, without loads or loops; null if it needs run-time data.
Expr as_host_scalar(Expr expr);

std::optional<Exprs> known_elements(const Compute& compute);
std::optional<Exprs> known_elements(const Scatter& scatter);

// Whether the result depends on constants alone.
bool is_foldable(const Compute& compute);

void set_constant(Value& value, Constant contents);

}  // namespace onnxc::ir
