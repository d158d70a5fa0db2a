#include <numbers>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

// Applies `formula` to each element in its arithmetic type.
Lowering activation(Expr (*formula)(Op&, Expr)) {
  return [=](Op& op) {
    const Tensor x = op.input(0);
    op.set_output(map(x, x.type(), [&](Expr element) { return formula(op, widen(element)); }));
  };
}

Expr relu(Op&, Expr x) { return max(x, 0); }
Expr leaky_relu(Op& op, Expr x) { return select(x < 0, x * op.real("alpha"), x); }
Expr thresholded_relu(Op& op, Expr x) { return select(x > op.real("alpha"), x, zero_of(x.type())); }
Expr elu(Op& op, Expr x) { return select(x < 0, expm1(x) * op.real("alpha"), x); }
Expr selu(Op& op, Expr x) { return elu(op, x) * op.real("gamma"); }
Expr hard_sigmoid(Op& op, Expr x) { return clamp(x * op.real("alpha") + op.real("beta"), 0, 1); }
Expr hard_swish(Op&, Expr x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }
Expr softsign(Op&, Expr x) { return x / (abs(x) + 1); }
Expr swish(Op& op, Expr x) { return x * sigmoid(x * op.real("alpha")); }

// log(1 + exp(x)) in a form that neither overflows nor loses small results.
Expr softplus(Op&, Expr x) { return max(x, 0) + log1p(exp(-abs(x))); }
// tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2). Past 20 it is 1 even in float64.
Expr mish(Op&, Expr x) {
  const Expr e = exp(min(x, 20));
  const Expr n = e * (e + 2);
  return x * (n / (n + 2));
}

Expr celu(Op& op, Expr x) {
  const double alpha = op.real("alpha");
  return max(x, 0) + min(expm1(x / alpha) * alpha, 0);
}

Expr gelu(Op& op, Expr x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const bool is_exact = read_choice(op, "approximate", {"none", "tanh"}) == 0;
  if (is_exact) return x * 0.5 * (erf(x * (1 / sqrt2)) + 1);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  return x * sigmoid(x * (square(x) * 0.044715 + 1) * (2 * sqrt2 * inv_sqrtpi));
}

Expr shrink(Op& op, Expr x) {
  if (is_integer(x.type())) x = cast(x, kFloat64);
  const double bias = op.real("bias");
  const double lambda = op.real("lambd");
  return select(x < -lambda, x + bias, select(x > lambda, x - bias, zero_of(x.type())));
}

Expr clip(Op& op, Expr x) {
  if (op.version() < 11) {
    if (op.version() == 6 || op.has("min")) x = max(x, op.real("min"));
    if (op.version() == 6 || op.has("max")) x = min(x, op.real("max"));
  }
  if (op.has_input(1)) x = max(x, only_element(op.input(1), "min"));
  if (op.has_input(2)) x = min(x, only_element(op.input(2), "max"));
  return x;
}

void parametric_relu(Op& op) {
  const Tensor x = op.input(0);
  Tensor slope = op.input(1);
  // Before version 7, a vector holds one slope for each channel.
  if (op.version() < 7 && slope.rank() == 1 && x.rank() > 2) {
    slope = reshape(slope, joined(slope.shape(), Shape(x.rank() - 2, 1)));
  }
  require_broadcast(slope.shape(), x.shape(), "slope");
  op.set_output(compute(x.shape(), x.type(), [&](const Index& i) {
    const Expr element = widen(x(i));
    return select(element < 0, element * broadcast_load(slope, i, x.shape()), element);
  }));
}

const Family kActivations([](KernelTable& table) {
  table.add("Relu", {1, 6, 13, 14}, activation(relu));
  table.add("LeakyRelu", {1, 6, 16}, activation(leaky_relu));
  table.add("ThresholdedRelu", {10, 22}, activation(thresholded_relu));
  table.add("Elu", {1, 6, 22}, activation(elu));
  table.add("Selu", {1, 6, 22}, activation(selu));
  table.add("Celu", {12}, activation(celu));
  table.add("Gelu", {20}, activation(gelu));
  table.add("HardSigmoid", {1, 6, 22}, activation(hard_sigmoid));
  table.add("HardSwish", {14, 22}, activation(hard_swish));
  table.add("Softplus", {1, 22}, activation(softplus));
  table.add("Softsign", {1, 22}, activation(softsign));
  table.add("Mish", {18, 22}, activation(mish));
  table.add("Swish", {24}, activation(swish));
  table.add("Shrink", {9}, activation(shrink));
  table.add("Clip", {1, 6, 11, 12, 13}, activation(clip));
  table.add("PRelu", {1, 6, 7, 9, 16}, parametric_relu);
});

}  // namespace
}  // namespace onnxc::frontend
