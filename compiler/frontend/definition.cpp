#include "compiler/frontend/definition.h"

#include "compiler/ir/rewrite.h"

namespace onnxc::frontend {

Definition definition_of(Expr element) {
  Definition definition{element};
  Expr& formula = definition.formula;
  while (formula->kind == Kind::kLoad && !formula->flat && compute_of(formula->value) != nullptr) {
    const auto& origins = formula->value->producer->origins;
    definition.op_type = origins.empty() ? "" : origins.front()->op_type;
    formula = element_at(*compute_of(formula->value), formula->operands);
  }
  return definition;
}

}  // namespace onnxc::frontend
