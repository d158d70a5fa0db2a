#include "compiler/frontend/requantize.h"

#include <cmath>

#include "compiler/frontend/definition.h"
#include "compiler/frontend/dequantized.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/ir/patterns.h"

namespace onnxc::frontend {
namespace {

using enum Primitive;

std::optional<DequantizedElement> as_byte_with_fixed_scale(Expr element) {
  const auto found = as_dequantized(element);
  const bool fits = found && is_byte(found->integer.type()) && found->zero.is_constant() &&
                    found->scale.is_constant();
  return fits ? found : std::nullopt;
}

// Each formula gives round(x / scale) + zero before it saturates, or null.
class Requantizer {
 public:
  Requantizer(Expr scale, Expr zero) : scale_(scale), zero_(zero) {}

  Expr steps_of(Expr element) const {
    const auto [formula, op_type] = definition_of(element);
    return of_clamp(op_type == "Relu" || op_type == "Clip" ? formula : element);
  }

 private:
  Expr with_zero(Expr steps) const { return zero_.as_real() == 0 ? steps : steps + zero_; }
  Expr by_division(Expr x) const { return with_zero(round(x / scale_)); }

  Expr of_node(Expr element) const {
    const auto [formula, op_type] = definition_of(element);
    if (op_type == "Conv" || op_type == "MatMul" || op_type == "Gemm") return of_product(formula);
    if (op_type == "Add") return of_sum(formula);
    if (op_type == "MaxPool") return of_maximum(formula);
    return op_type == "GlobalAveragePool" ? of_mean(formula) : Expr();
  }

  Expr of_product(Expr formula) const {
    if (!is_apply(formula, kMul)) return {};
    const Expr sum = formula->operands[0];
    const Expr factor = formula->operands[1];
    if (factor.is_constant()) return with_zero(round(sum * (factor / scale_)));
    if (factor->kind != Kind::kLoad || factor->flat || !factor->value->foldable) return {};
    const Tensor ratios = map(factor->value, kFloat32, [&](Expr each) { return each / scale_; });
    return with_zero(round(sum * ratios(factor->operands)));
  }

  // Rounding keeps order, so the bounds can be rounded apart.
  Expr of_clamp(Expr formula) const {
    if (!is_apply(formula, kMax) && !is_apply(formula, kMin)) return of_node(formula);
    const Expr bound = formula->operands[1];
    const Expr inner = bound.is_constant() ? of_clamp(formula->operands[0]) : Expr();
    return inner ? apply(formula->primitive, inner, by_division(bound)) : Expr();
  }

  Expr of_sum(Expr formula) const {
    if (!is_apply(formula, kAdd)) return {};
    const auto a = as_byte_with_fixed_scale(formula->operands[0]);
    const auto b = as_byte_with_fixed_scale(formula->operands[1]);
    if (!a || !b) return {};
    const Expr a_ratio = a->scale / scale_;
    const Expr b_ratio = b->scale / scale_;
    const auto single = [](Expr constant) { return static_cast<float>(*constant.as_real()); };
    const double shift = std::fma(single(a_ratio), single(a->zero), single(b_ratio * b->zero));
    const auto by_ratios = [&](Expr x, Expr y) {
      return round(x * a_ratio + (y * b_ratio + (zero_ - shift)));
    };
    // Scales such as powers of two make many exact ties, and those must round as specified.
    constexpr int kByteValues = 256;
    constexpr int kRareTies = 16;
    const Expr differences = sum({kByteValues, kByteValues}, [&](const Index& i) {
      const Expr x = cast(i[0], kFloat32) + cast(lowest(a->integer.type()), kFloat32);
      const Expr y = cast(i[1], kFloat32) + cast(lowest(b->integer.type()), kFloat32);
      const Expr specified = by_division((x - a->zero) * a->scale + (y - b->zero) * b->scale);
      return cast(ne(by_ratios(x, y), specified), kFloat32);
    });
    if (!proven(read_scalar(scalar_tensor(differences)) <= kRareTies)) return {};
    return by_ratios(cast(a->integer, kFloat32), cast(b->integer, kFloat32));
  }

  // Quantisers give a pool's result the scale of its input, and then the bytes are the answer.
  Expr of_maximum(Expr formula) const {
    if (formula->kind != Kind::kReduce || formula->primitive != kMax) return {};
    const Expr term = formula->operands[0];
    const Expr element = term->kind == Kind::kSelect ? term->operands[1] : term;
    const auto x = as_byte_with_fixed_scale(element);
    if (!x || x->scale != scale_ || x->zero != zero_) return {};
    const Expr byte = cast(x->integer, kFloat32);
    const Expr bytes = rewrite(term, [&](Expr part) { return part == element ? byte : Expr(); });
    return round(reduce(kMax, variables_of(formula), bytes));
  }

  Expr of_mean(Expr formula) const {
    if (!is_apply(formula, kDiv) || formula->operands[0]->kind != Kind::kReduce) return {};
    const Expr total = formula->operands[0];
    const auto x = as_byte_with_fixed_scale(total->operands[0]);
    if (!x) return {};
    const Expr steps = reduce(kAdd, variables_of(total), cast(x->integer, kFloat32) - x->zero);
    return with_zero(round(steps * (x->scale / (scale_ * formula->operands[1]))));
  }

  Expr scale_;
  Expr zero_;
};

}  // namespace

Tensor requantize(Tensor x, Expr scale, Expr zero_point, Type type) {
  if (!Program::current().options.optimize || x.type() != kFloat32 || !is_byte(type)) return {};
  if (scale.type() != kFloat32 || !zero_point.is_constant() || !(scale.as_real() > 0)) return {};
  const Index variables = new_variables(x.shape());
  const Expr steps =
      Requantizer(scale, cast(zero_point, kFloat32)).steps_of(x(without_unit_loops(variables)));
  if (!steps) return {};
  return compute(x.shape(), type, [&](const Index& i) {
    return clamp_to_range_of(type, substitute(steps, variables, i));
  });
}

}  // namespace onnxc::frontend
