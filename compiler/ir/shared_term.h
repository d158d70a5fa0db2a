#pragma once

#include <optional>

#include "compiler/ir/expr.h"

namespace onnxc::ir {

// A formula that is reduced along a row, and that each element of the row needs again.
struct SharedTerm {
  Expr reduction;  // over one variable; evaluated once for every row
  Expr term;       // its body, in the row's own variable
};

// The costliest one in `element`, whose row is the loop over `variable`.
std::optional<SharedTerm> find_shared_term(Expr element, Expr variable);

}  // namespace onnxc::ir
