#include <algorithm>
#include <cmath>

#include "compiler/dense/neighbours.h"
#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// Casts, comparisons, broadcasts and reshapes between the keys and the product.
constexpr int kMaxEncodingSteps = 6;

// `expr` with the formulas of the run-time tensors that it reads along `position`.
Expr written_out(Expr expr, Expr position) {
  for (int step = 0; step < kMaxEncodingSteps; ++step) {
    const Exprs loads = find_all(expr, Kind::kLoad);
    const auto computed = std::ranges::find_if(loads, [&](Expr load) {
      return depends_on(load, position) && !load->value->foldable && compute_of(load->value);
    });
    if (computed == loads.end()) break;
    expr = inlined(expr, *compute_of((*computed)->value));
  }
  return expr;
}

// The comparison that is false only where `element` is zero; null if there is none.
Expr hot_condition(Expr element) {
  while (element->kind == Kind::kCast) element = element->operands[0];
  if (element->kind == Kind::kSelect && element->operands[2].as_real() == 0) {
    element = element->operands[0];
  }
  return is_apply(element, Primitive::kEqual) ? element : Expr();
}

// The label of position 0, if the labels are constants that count up in steps of 1 from there.
std::optional<int64_t> first_label(Expr label, Expr position) {
  constexpr double kLargestExact = 1 << 24;
  const auto is_constant = [](Expr load) { return load->value->foldable; };
  if (label->variables != Index{position} || label->has_symbol || label.type() == kString ||
      !std::ranges::all_of(find_all(label, Kind::kLoad), is_constant)) {
    return std::nullopt;
  }
  const Constant* known = constant_of(compute({extent_of(position)}, kFloat64, [&](const Index& i) {
    return cast(substitute(label, {position}, i), kFloat64) - cast(i[0], kFloat64);
  }));
  if (!known) return std::nullopt;
  const double first = known->elements<double>()[0];
  const bool counts = std::ranges::count(known->elements<double>(), first) == known->count();
  if (!counts || first != std::floor(first) || std::abs(first) > kLargestExact) return std::nullopt;
  return static_cast<int64_t>(first);
}

// Null unless each row of a has at most one element that is not zero, at a place that a key gives.
Tensor as_lookup(const MatMul& product) {
  const auto& [a, b, epilogue] = product;
  if (!b->foldable || a->foldable || !proven(a.dim(3) > 1)) return {};
  const Index variables = new_variables(a.shape());
  const Expr position = variables[3];
  const Expr element = written_out(a(without_unit_loops(variables)), position);
  const Expr condition = hot_condition(element);
  if (!condition) return {};
  Expr key = condition->operands[0];
  Expr label = condition->operands[1];
  if (depends_on(key, position)) std::swap(key, label);
  const auto first = depends_on(key, position) ? std::nullopt : first_label(label, position);
  // Zero times an infinite weight is not zero.
  if (!first || !is_finite(b)) return {};
  // The only place that can be hot. Whether it is, the element itself says.
  const Expr place = clamp(cast(key, kInt64), *first, *first + a.dim(3) - 1) - *first;
  const Shape rows = without(a.shape(), 3);
  const auto at_row = [&](Expr expr, const Index& i) {
    return substitute(expr, without(variables, 3), i);
  };
  const Tensor places = compute(rows, kInt64, [&](const Index& i) { return at_row(place, i); });
  const auto place_of = [&](const Index& i) { return clamp(places(i), 0, a.dim(3) - 1); };
  const Tensor factors = compute(rows, a.type(), [&](const Index& i) {
    return substitute(element, variables, joined(i, {place_of(i)}));
  });
  return apply(epilogue, compute(matmul_shape(product), a.type(), [&](const Index& i) {
                 const Index row = without(i, 3);
                 return factors(row) * b(i[0], i[1], place_of(row), i[3]);
               }));
}

}  // namespace

void look_up_one_hot_products(Program& program) {
  replace_nodes(program.body, [](Node& node) {
    const auto product = as_matmul(node);
    const Tensor lookup = product ? as_lookup(*product) : Tensor();
    if (lookup) redefine(results_of(node)[0], lookup);
    return static_cast<bool>(lookup);
  });
}

}  // namespace onnxc::dense
