#include "compiler/frontend/quantized.h"

#include <functional>

#include "compiler/dense/integer.h"
#include "compiler/ir/patterns.h"

namespace onnxc::frontend {
namespace {

bool applies(Expr expr, Primitive primitive) {
  return expr->kind == Kind::kApply && expr->primitive == primitive;
}

bool is_widened_byte(Expr expr) {
  if (expr->kind != Kind::kCast || expr->operands[0]->kind != Kind::kLoad) return false;
  return expr->operands[0].type() == kInt8 || expr->operands[0].type() == kUInt8;
}

// Recognises (cast(byte) - zero) * scale, where the zero point and the scale vary along no axis
// but `axis`. It looks through views, such as the transpose of a Gemm's weights.
std::optional<Quantized> as_dequantized(Tensor x, std::optional<int> axis) {
  const Options& options = Program::current().options;
  if (options.target != Target::kCpu || !options.optimize || x.type() != kFloat32) return {};
  const Index variables = new_variables(x.shape());
  Expr body = x(without_unit_loops(variables));
  const Origin* origin = nullptr;
  while (body->kind == Kind::kLoad && !body->flat && compute_of(body->value) != nullptr) {
    const auto& origins = body->value->producer->origins;
    origin = origins.empty() ? nullptr : origins.front();
    body = element_at(*compute_of(body->value), body->operands);
  }
  if (!origin || origin->op_type != "DequantizeLinear" || !applies(body, Primitive::kMul))
    return {};

  const auto is_parameter = [&](Expr expr) {
    return expr->variables.empty() || (axis && expr->variables == Index{variables[*axis]});
  };
  const auto tensor_of = [&](const Shape& shape, Type type, Expr expr) {
    return compute(shape, type, [&](const Index& i) { return substitute(expr, variables, i); });
  };
  Shape parameter_shape(x.rank(), 1);
  if (axis) parameter_shape[*axis] = x.dim(*axis);
  for (const int side : {0, 1}) {
    const Expr scale = body->operands[1 - side];
    Expr steps = body->operands[side];
    Expr zero = 0;
    if (applies(steps, Primitive::kSub)) {
      zero = steps->operands[1];
      steps = steps->operands[0];
    }
    if (!is_widened_byte(steps) || !is_parameter(zero) || !is_parameter(scale)) continue;
    const Expr byte = steps->operands[0];
    return Quantized{tensor_of(x.shape(), byte.type(), byte),
                     tensor_of(parameter_shape, byte.type(), zero),
                     tensor_of(parameter_shape, kFloat32, scale)};
  }
  return {};
}

// `scales` broadcasts to the integers.
Tensor rescale(Tensor integers, Tensor scale, Tensor scales) {
  const Tensor factors = map(reshape(scale, {}), scales, kFloat32, std::multiplies<Expr>());
  return map(integers, factors, kFloat32,
             [](Expr sum, Expr factor) { return cast(sum, kFloat32) * factor; });
}

}  // namespace

Tensor convolve_integers(const Convolution& convolution, Tensor x_zero, Tensor w_zero) {
  x_zero = reshape(x_zero, {});
  w_zero = broadcast_to(reshape(w_zero, {w_zero.count()}), {convolution.w.dim(0)});
  return from_planar(convolution,
                     dense::integer_conv(as_planar(convolution, x_zero(Index{})), x_zero, w_zero));
}

Tensor convolve_dequantized(const Convolution& convolution) {
  const auto x = as_dequantized(convolution.x, std::nullopt);
  const auto w = x ? as_dequantized(convolution.w, 0) : std::nullopt;
  // Depthwise convolutions have only float kernels.
  if (!w || proven(eq(convolution.w.dim(1), 1))) return {};
  const Convolution integers{x->values, w->values, {}, convolution.window, convolution.groups};
  const Shape per_filter = without(w->scale.shape(), 1);
  const Tensor y = rescale(convolve_integers(integers, x->zero, w->zero), x->scale,
                           reshape(w->scale, per_filter));
  if (!convolution.bias) return y;
  return map(y, reshape(convolution.bias, per_filter), kFloat32, std::plus<Expr>());
}

Tensor multiply_dequantized(Tensor a, Tensor b) {
  const auto left = a.rank() >= 2 && b.rank() == 2 ? as_dequantized(a, std::nullopt) : std::nullopt;
  const auto right = left ? as_dequantized(b, 1) : std::nullopt;
  if (!right) return {};
  return rescale(dense::integer_matmul(left->values, left->zero, right->values, right->zero),
                 left->scale, right->scale);
}

}  // namespace onnxc::frontend
