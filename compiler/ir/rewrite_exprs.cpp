#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/ADT/SmallVector.h>

#include <algorithm>

#include "compiler/ir/patterns.h"

namespace onnxc::ir {
namespace {

class Rewriter {
 public:
  explicit Rewriter(FunctionRef<Expr(Expr)> replace) : replace_(replace) {}

  Expr operator()(Expr expr) {
    if (const auto found = done_.find(expr.node()); found != done_.end()) return found->second;
    Expr result = replace_(expr);
    if (!result) result = rebuild(expr);
    return done_[expr.node()] = result;
  }

 private:
  Expr rebuild(Expr expr) {
    // The side not taken may be invalid, such as an index outside a constant.
    if (expr->kind == Kind::kSelect) {
      const Expr condition = (*this)(expr->operands[0]);
      if (condition.is_constant()) return (*this)(expr->operands[proven(condition) ? 1 : 2]);
    }
    Exprs operands;
    operands.reserve(expr->operands.size());
    for (const Expr operand : expr->operands) operands.push_back((*this)(operand));
    return operands == expr->operands ? expr : with_operands(expr, operands);
  }

  FunctionRef<Expr(Expr)> replace_;
  llvm::SmallDenseMap<const ExprNode*, Expr, 32> done_;
};

void walk_parts(Expr expr, FunctionRef<bool(Expr)> visit, bool enters_sides) {
  llvm::SmallPtrSet<const ExprNode*, 16> seen;
  llvm::SmallVector<Expr, 16> pending = {expr};
  while (!pending.empty()) {
    const Expr next = pending.pop_back_val();
    if (!seen.insert(next.node()).second || !visit(next)) continue;
    if (enters_sides || next->kind != Kind::kSelect) {
      pending.append(next->operands.rbegin(), next->operands.rend());
    } else {
      pending.push_back(next->operands[0]);
    }
  }
}

}  // namespace

void walk(Expr expr, FunctionRef<bool(Expr)> visit) { walk_parts(expr, visit, true); }

void walk_unconditional(Expr expr, FunctionRef<bool(Expr)> visit) {
  walk_parts(expr, visit, false);
}

Expr rewrite(Expr expr, FunctionRef<Expr(Expr)> replace) { return Rewriter(replace)(expr); }

Expr with_operands(Expr expr, const Exprs& operands) {
  switch (expr->kind) {
    case Kind::kConstant:
    case Kind::kSymbol: return expr;
    case Kind::kVariable:
      return intern({.kind = Kind::kVariable, .operands = operands, .constant = expr->constant});
    case Kind::kLoad:
      return expr->flat ? load_flat(expr->value, operands[0]) : load(expr->value, operands);
    case Kind::kApply:
      return operands.size() == 1 ? apply(expr->primitive, operands[0])
                                  : apply(expr->primitive, operands[0], operands[1]);
    case Kind::kCast: return cast(operands[0], expr.type());
    case Kind::kBitCast: return bit_cast(operands[0], expr.type());
    case Kind::kSelect: return select(operands[0], operands[1], operands[2]);
    case Kind::kChecked: return checked(operands[0], operands[1], expr->label);
    case Kind::kReduce:
      return reduce(expr->primitive, Index(operands.begin() + 1, operands.end()), operands[0]);
  }
  internal_error("unknown kind of expression");
}

Expr substitute(Expr expr, const Exprs& from, const Exprs& to) {
  ensure(from.size() == to.size(), "substitution of unequal lists");
  const bool of_symbols =
      std::ranges::any_of(from, [](Expr x) { return x->kind == Kind::kSymbol; });
  return rewrite(expr, [&](Expr part) {
    if (const auto found = std::ranges::find(from, part); found != from.end()) {
      return to[found - from.begin()];
    }
    const bool affected = (of_symbols && part->has_symbol) ||
                          std::ranges::any_of(from, [&](Expr x) { return depends_on(part, x); });
    return affected ? Expr() : part;
  });
}

Expr with_tensors(Expr expr, const std::unordered_map<const Value*, Value*>& replacements) {
  return rewrite(expr, [&](Expr part) {
    if (!part->has_load) return part;
    if (part->kind != Kind::kLoad || !replacements.contains(part->value)) return Expr();
    Index index;
    for (const Expr position : part->operands)
      index.push_back(with_tensors(position, replacements));
    Value* tensor = replacements.at(part->value);
    return part->flat ? load_flat(tensor, index[0]) : load(tensor, index);
  });
}

Expr element_at(const Compute& compute, const Index& index) {
  return substitute(compute.body, compute.variables, index);
}

}  // namespace onnxc::ir
