#include "compiler/frontend/interpolation.h"

namespace onnxc::frontend {

Expr Filter::weight(Expr distance) const {
  const Expr x = abs(distance);
  if (kind == Interpolation::kLinear) return max(1 - x, 0);
  // Keys' cubic, factored so that it is exactly 0 at distances 1 and 2.
  const double a = cubic_coefficient;
  const Expr near = (x - 1) * (((a + 2) * x - 1) * x - 1);
  const Expr far = a * (x - 1) * (x - 2) * (x - 2);
  return select(x >= 2, 0, select(x <= 1, near, far));
}

Type interpolation_type(Type type) {
  if (is_float(type)) return arithmetic_type(type);
  if (!is_integer(type)) refuse("{} elements can only be sampled in mode 'nearest'", type);
  return bit_width(type) <= 8 ? kFloat32 : kFloat64;
}

Tensor from_interpolated(Tensor x, Type type) {
  if (is_float(type)) return cast(x, type);
  return map(x, type, [&](Expr value) {
    return clamp(round(value), cast(lowest(type), x.type()), cast(highest(type), x.type()));
  });
}

Expr floor_position(Expr coordinate) {
  return clamp(cast(floor(coordinate), kInt64), -kMaxSize, kMaxSize);
}

Expr short_sum(const Shape& taps, FunctionRef<Expr(const Index&)> term) {
  constexpr int64_t kMostWrittenOut = 16;
  const std::optional<int64_t> count = product(taps).as_integer();
  if (!count || *count == 0 || *count > kMostWrittenOut) return sum(taps, term);
  Expr total = term(unflatten(0, taps));
  for (int64_t k = 1; k < *count; ++k) total = total + term(unflatten(k, taps));
  return total;
}

Expr weighted_sum(const Shape& taps, FunctionRef<Tap(const Index&)> tap) {
  return short_sum(taps, [&](const Index& index) {
    const auto [weight, element] = tap(index);
    return select(eq(weight, 0), 0, weight * cast(element, weight.type()));
  });
}

}  // namespace onnxc::frontend
