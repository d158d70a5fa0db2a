#include "compiler/ir/shared_term.h"

#include <unordered_set>

#include "compiler/ir/patterns.h"

namespace onnxc::ir {

std::optional<SharedTerm> find_shared_term(Expr element, Expr variable) {
  if (!element->has_reduce) return std::nullopt;
  Exprs reductions;
  std::unordered_set<Expr> parts;
  walk(element, [&](Expr part) {
    parts.insert(part);
    if (part->kind == Kind::kReduce) reductions.push_back(part);
    return part->kind != Kind::kReduce && part->kind != Kind::kSelect;
  });
  std::optional<SharedTerm> best;
  for (const Expr reduction : reductions) {
    const Index inner = variables_of(reduction);
    if (reduction.type() != kFloat32 || depends_on(reduction, variable) || inner.size() != 1 ||
        extent_of(inner[0]) != extent_of(variable)) {
      continue;
    }
    const Expr term = substitute(reduction->operands[0], inner, {variable});
    if (parts.contains(term) && (!best || cost_of(term) > cost_of(best->term))) {
      best = {reduction, term};
    }
  }
  return best;
}

}  // namespace onnxc::ir
