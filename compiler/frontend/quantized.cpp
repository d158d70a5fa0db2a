#include "compiler/frontend/quantized.h"

#include <functional>

#include "compiler/dense/integer.h"
#include "compiler/frontend/dequantized.h"

namespace onnxc::frontend {
namespace {

std::optional<Quantized> as_dequantized_bytes(Tensor x, std::optional<int> axis) {
  if (!Program::current().options.optimize) return {};
  const auto found = as_dequantized(x, axis);
  return found && is_byte(found->values.type()) ? found : std::nullopt;
}

// What one step of each column's integer sums is worth.
Tensor step_sizes(const Quantized& x, const Quantized& w) {
  return map(reshape(x.scale, {}), reshape(w.scale, {w.scale.count()}), kFloat32,
             std::multiplies<Expr>());
}

// Quantisers store a bias as int32 in the steps of the sums. Null for any other.
Tensor bias_in_steps(Tensor bias, Tensor steps) {
  const auto stored = bias && bias.rank() == 1 ? as_dequantized(bias, 0) : std::nullopt;
  if (!stored || stored->values.type() != kInt32 || !bias->foldable || !steps->foldable) return {};
  constexpr double kRounding = 0x1p-22;
  constexpr double kLargest = 0x1p30;  // leaves the sums room
  const Tensor misfits =
      map({stored->values, stored->zero, stored->scale, steps}, kFloat32, [](const Exprs& e) {
        return logical_not(abs(cast(e[0], kFloat32)) < kLargest && eq(e[1], 0) &&
                           abs(e[2] - e[3]) <= kRounding * e[3]);
      });
  const Expr count = read_scalar(reduce_axes(Primitive::kAdd, misfits, std::vector{0}));
  return proven(eq(count, 0)) ? stored->values : Tensor();
}

// `steps` and `bias`, which may be null, broadcast to the sums.
Tensor rescale(Tensor sums, Tensor steps, Tensor bias) {
  const Tensor y =
      map(sums, steps, kFloat32, [](Expr sum, Expr step) { return cast(sum, kFloat32) * step; });
  return bias ? map(y, bias, kFloat32, std::plus<Expr>()) : y;
}

}  // namespace

Tensor convolve_integers(const Convolution& convolution, Tensor x_zero, Tensor w_zero) {
  x_zero = reshape(x_zero, {});
  w_zero = broadcast_to(reshape(w_zero, {w_zero.count()}), {convolution.w.dim(0)});
  return from_planar(convolution,
                     dense::integer_conv(as_planar(convolution, x_zero(Index{})), x_zero, w_zero));
}

Tensor convolve_dequantized(const Convolution& convolution) {
  const auto x = as_dequantized_bytes(convolution.x, std::nullopt);
  const auto w = x ? as_dequantized_bytes(convolution.w, 0) : std::nullopt;
  if (!w) return {};
  const Tensor steps = step_sizes(*x, *w);
  const Tensor bias = bias_in_steps(convolution.bias, steps);
  Convolution whole{x->values, w->values, bias, convolution.window, convolution.groups};
  Tensor sums;
  if (Program::current().options.target == Target::kCpu && proven(eq(convolution.w.dim(1), 1))) {
    // Depthwise convolutions have only float kernels, which are exact on so few whole numbers.
    whole.x = dense::centered(x->values, x->zero, kFloat32);
    whole.w = dense::centered(w->values, w->zero, kFloat32);
    if (bias) whole.bias = cast(bias, kFloat32);
    sums = convolve(whole);
  } else {
    sums = convolve_integers(whole, x->zero, w->zero);
  }
  const Shape per_filter = without(w->scale.shape(), 1);
  return rescale(sums, reshape(steps, per_filter),
                 convolution.bias && !bias ? reshape(convolution.bias, per_filter) : Tensor());
}

Tensor multiply_dequantized(Tensor a, Tensor b, Tensor bias) {
  if (a.rank() < 2 || b.rank() != 2) return {};
  const auto left = as_dequantized_bytes(a, std::nullopt);
  const auto right = left ? as_dequantized_bytes(b, 1) : std::nullopt;
  if (!right) return {};
  const Tensor steps = step_sizes(*left, *right);
  const Tensor sums = dense::integer_matmul(left->values, left->zero, right->values, right->zero);
  const Tensor offsets = bias_in_steps(bias, steps);
  if (!offsets) return rescale(sums, steps, bias);
  return rescale(map(cast(sums, kFloat32), cast(offsets, kFloat32), kFloat32, std::plus<Expr>()),
                 steps, {});
}

}  // namespace onnxc::frontend
