#include "compiler/frontend/dequantized.h"

#include "compiler/frontend/definition.h"
#include "compiler/ir/patterns.h"

namespace onnxc::frontend {

std::optional<DequantizedElement> as_dequantized(Expr element) {
  const auto [formula, op_type] = definition_of(element);
  if (op_type != "DequantizeLinear" || formula.type() != kFloat32) return {};
  if (!is_apply(formula, Primitive::kMul)) return {};
  Expr steps = formula->operands[0];
  Expr zero = cast(Expr(0), kFloat32);
  if (is_apply(steps, Primitive::kSub)) {
    zero = steps->operands[1];
    steps = steps->operands[0];
  }
  if (steps->kind != Kind::kCast || steps->operands[0]->kind != Kind::kLoad) return {};
  return DequantizedElement{steps->operands[0], zero, formula->operands[1]};
}

std::optional<Quantized> as_dequantized(Tensor x, std::optional<int> axis) {
  const Index variables = new_variables(x.shape());
  const auto element = as_dequantized(x(without_unit_loops(variables)));
  const auto is_parameter = [&](Expr expr) {
    return expr->variables.empty() || (axis && expr->variables == Index{variables[*axis]});
  };
  if (!element || !is_parameter(element->zero) || !is_parameter(element->scale)) return {};

  const auto tensor_of = [&](const Shape& shape, Type type, Expr expr) {
    return compute(shape, type, [&](const Index& i) { return substitute(expr, variables, i); });
  };
  Shape parameter_shape(x.rank(), 1);
  if (axis) parameter_shape[*axis] = x.dim(*axis);
  const Type type = element->integer.type();
  return Quantized{tensor_of(x.shape(), type, element->integer),
                   tensor_of(parameter_shape, type, element->zero),
                   tensor_of(parameter_shape, kFloat32, element->scale)};
}

}  // namespace onnxc::frontend
