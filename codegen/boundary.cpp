#include "codegen/boundary.h"

#include <algorithm>

#include "compiler/ir/patterns.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

std::optional<Boundary> as_boundary(Expr condition, Expr variable) {
  if (!depends_on(condition, variable)) return Boundary{condition};
  const bool strict = is_apply(condition, Primitive::kLess);
  if (!(strict || is_apply(condition, Primitive::kLessEqual)) ||
      !std::ranges::all_of(condition->operands, is_index)) {
    return std::nullopt;
  }
  const Expr margin = condition->operands[1] - condition->operands[0] - (strict ? 1 : 0);
  const Expr stride = stride_of(margin, variable);
  const int64_t step = stride ? stride.as_integer().value_or(0) : 0;
  if (step == 0) return std::nullopt;
  const Expr start = substitute(margin, {variable}, {0});
  if (step < 0) return Boundary{condition, floor_div(start, -stride) + 1, true};
  return Boundary{condition, ceil_div(-start, stride), false};
}

std::optional<Boundary> boundary_in(Expr condition, Expr variable) {
  const auto whole = as_boundary(condition, variable);
  if (whole || !(is_apply(condition, Primitive::kAnd) || is_apply(condition, Primitive::kOr))) {
    return whole;
  }
  const auto left = boundary_in(condition->operands[0], variable);
  return left ? left : boundary_in(condition->operands[1], variable);
}

std::optional<Boundary> outermost_boundary(Expr value, Expr variable) {
  std::optional<Boundary> found;
  walk(value, [&](Expr part) {
    if (found || !depends_on(part, variable) || part->kind == Kind::kReduce) return false;
    if (part->kind != Kind::kSelect) return part->has_load || is_index(part);
    if (part->has_load || is_index(part)) found = boundary_in(part->operands[0], variable);
    return false;  // conditions within its sides may rely on this one
  });
  return found;
}

// One within a reduction that is the same for every term, as where a pool reads a concatenation.
std::optional<Boundary> boundary_of_terms(Expr reduction, Expr variable) {
  for (const Expr select : find_all(reduction, Kind::kSelect)) {
    const Expr condition = select->operands[0];
    if (select->has_load && condition->variables == Exprs{variable} && !condition->has_load &&
        !condition->has_check) {
      if (const auto found = as_boundary(condition, variable)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Boundary> find_boundary(const Exprs& values, Expr variable) {
  for (const Expr value : values) {
    if (const auto found = outermost_boundary(value, variable)) return found;
    for (const Expr reduction : find_all(value, Kind::kReduce)) {
      if (const auto found = boundary_of_terms(reduction, variable)) return found;
    }
  }
  return std::nullopt;
}

std::optional<std::vector<Boundary>> as_boundaries(Expr condition, Expr variable) {
  if (const auto one = as_boundary(condition, variable)) return std::vector{*one};
  if (!is_apply(condition, Primitive::kAnd)) return std::nullopt;
  auto left = as_boundaries(condition->operands[0], variable);
  const auto right = as_boundaries(condition->operands[1], variable);
  if (!left || !right) return std::nullopt;
  left->insert(left->end(), right->begin(), right->end());
  return left;
}

}  // namespace onnxc::codegen
