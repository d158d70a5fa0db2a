#include "compiler/frontend/operators/formulas.h"

namespace onnxc::frontend {

Expr power(Expr x, double exponent) {
  x = widen(x);
  if (exponent == 1) return x;
  if (exponent == 2) return square(x);
  if (exponent == 3) return square(x) * x;
  if (exponent == 4) return square(square(x));
  if (exponent == 0.5) return sqrt(x);
  if (exponent == 0.75) return sqrt(x) * sqrt(sqrt(x));
  if (exponent == -0.5 || exponent == -1 || exponent == -2) return 1.0 / power(x, -exponent);
  return pow(x, exponent);
}

Expr saturate_for(Expr x, Type type) {
  const auto limit_to = [&](double largest) {
    return clamp(cast(x, x.type() == kFloat64 ? kFloat64 : kFloat32), -largest, largest);
  };
  switch (type) {
    case kFloat8E4M3FN: return limit_to(448);
    case kFloat8E4M3FNUZ: return limit_to(240);
    case kFloat8E5M2:
    case kFloat8E5M2FNUZ: return limit_to(57344);
    default: return x;
  }
}

Expr clamp_to_range_of(Type integer_type, Expr x) {
  const int64_t values = int64_t{1} << bit_width(integer_type);
  const int64_t low = is_signed_integer(integer_type) ? -values / 2 : 0;
  return clamp(x, low, low + values - 1);
}

}  // namespace onnxc::frontend
