#include "compiler/dense/integer.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/quantized.h"

namespace onnxc::frontend {
namespace {

// A scale or zero point; an absent one is a zero of `type`.
Tensor parameter(Op& op, int position, Type type) {
  return op.has_input(position) ? op.input(position) : full({}, type, 0);
}

Tensor single(Tensor parameter, const std::string& name) {
  require_equal(parameter.count(), 1, "the number of elements of " + name);
  return reshape(parameter, {});
}

// One for the whole of `matrix`, or else one for each row (axis -2) or column (axis -1).
Tensor per_line(Tensor parameter, Tensor matrix, int axis, const std::string& name) {
  if (matrix.rank() < 2 || proven(eq(parameter.count(), 1))) return single(parameter, name);
  if (parameter.rank() == 1 && axis == -2) parameter = reshape(parameter, {parameter.dim(0), 1});
  const int summed = matrix.rank() - (axis == -2 ? 1 : 2);
  require_broadcast(parameter.shape(), with(matrix.shape(), summed, 1), name);
  return parameter;
}

// Shaped to broadcast to the result of a convolution with the weights w.
Tensor per_filter(Tensor parameter, Tensor w, const std::string& name) {
  const Tensor list = reshape(parameter, {parameter.count()});
  require_broadcast(list.shape(), {w.dim(0)}, name);
  return reshape(list, with(Shape(w.rank() - 1, 1), 0, list.dim(0)));
}

// The operators' inputs 6 and 7 are the result's scale and zero point.
Tensor scale_sums(Op& op, Tensor sums, Tensor a_scale, Tensor b_scale) {
  const Tensor zero = single(op.input(7), "y_zero_point");
  const Tensor factors = map({a_scale, b_scale, single(op.input(6), "y_scale")}, kFloat32,
                             [](const Exprs& scale) { return scale[0] * scale[1] / scale[2]; });
  const Type type = zero.type();
  return map({sums, factors, zero}, type, [&](const Exprs& e) {
    const Expr steps = cast(e[0], kFloat32) * e[1];
    const Expr offset = cast(e[2], kFloat32);
    return is_float(type) ? saturate_for(steps + offset, type)
                          : clamp_to_range_of(type, round(steps) + offset);
  });
}

Tensor multiply_integers(Tensor a, Tensor a_zero, Tensor b, Tensor b_zero) {
  a_zero = per_line(a_zero, a, -2, "a_zero_point");
  b_zero = per_line(b_zero, b, -1, "b_zero_point");
  if (is_integer(a.type()) && is_integer(b.type()))
    return dense::integer_matmul(a, a_zero, b, b_zero);
  return dense::matmul(dense::centered(a, a_zero, kFloat32), dense::centered(b, b_zero, kFloat32));
}

void matmul_integer(Op& op) {
  const Tensor a = op.input(0);
  const Tensor b = op.input(1);
  op.set_output(multiply_integers(a, parameter(op, 2, a.type()), b, parameter(op, 3, b.type())));
}

void qlinear_matmul(Op& op) {
  const Tensor a = op.input(0);
  const Tensor b = op.input(3);
  Tensor a_scale = per_line(op.input(1), a, -2, "a_scale");
  Tensor b_scale = per_line(op.input(4), b, -1, "b_scale");
  // The axis that a vector operand lacks is missing from the result too.
  if (b.rank() == 1 && a_scale.rank() > 1)
    a_scale = reshape(a_scale, without(a_scale.shape(), a_scale.rank() - 1));
  if (a.rank() == 1 && b_scale.rank() > 1)
    b_scale = reshape(b_scale, without(b_scale.shape(), b_scale.rank() - 2));
  op.set_output(
      scale_sums(op, multiply_integers(a, op.input(2), b, op.input(5)), a_scale, b_scale));
}

Tensor convolve_node(Op& op, Tensor x_zero, Tensor w, Tensor w_zero, Tensor bias) {
  const Convolution convolution = read_convolution(op, op.input(0), w, bias);
  return convolve_integers(convolution, single(x_zero, "x_zero_point"),
                           per_filter(w_zero, w, "w_zero_point"));
}

void conv_integer(Op& op) {
  const Tensor w = op.input(1);
  op.set_output(
      convolve_node(op, parameter(op, 2, op.input(0).type()), w, parameter(op, 3, w.type()), {}));
}

void qlinear_conv(Op& op) {
  const Tensor w = op.input(3);
  const Tensor sums = convolve_node(op, op.input(2), w, op.input(5), op.input(8));
  op.set_output(
      scale_sums(op, sums, single(op.input(1), "x_scale"), per_filter(op.input(4), w, "w_scale")));
}

const Family kIntegerProducts([](KernelTable& table) {
  table.add("MatMulInteger", {10}, matmul_integer);
  table.add("QLinearMatMul", {10, 21}, qlinear_matmul);
  table.add("ConvInteger", {10}, conv_integer);
  table.add("QLinearConv", {10}, qlinear_conv);
});

}  // namespace
}  // namespace onnxc::frontend
