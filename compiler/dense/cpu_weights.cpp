#include "compiler/dense/cpu_weights.h"

#include <cmath>

#include "onnxc/cpu/packing.h"

namespace onnxc::dense {

using namespace ir;
using cpu::kPanel;
using cpu::kStrip;

namespace {

// [points, taps]: the kernel's polynomial at each point, over that of the product that vanishes at
// the other points, which the runtime's input transform leaves unscaled.
Tensor winograd_factors(int points, int64_t taps) {
  std::vector<double> finite = {0};
  for (int pair = 0; pair < points / 2 - 1; ++pair) {
    finite.push_back(cpu::winograd_point(points, pair));
    finite.push_back(-finite.back());
  }
  std::vector<float> factors(points * taps);
  factors.back() = 1;  // at infinity
  for (int i = 0; i < points - 1; ++i) {
    double scale = 1;
    for (const double other : finite) scale *= other == finite[i] ? 1 : finite[i] - other;
    for (int tap = 0; tap < taps; ++tap) {
      factors[i * taps + tap] = static_cast<float>(std::pow(finite[i], tap) / scale);
    }
  }
  return constant_tensor(Constant::copy_of(kFloat32, {points, taps}, factors.data()));
}

// `down` and `across` are [points, taps]. The channels fill their last word.
Tensor transformed(Tensor w, int64_t groups, Tensor down, Tensor across, Type type) {
  const int64_t filters = w.dim(0).as_integer().value() / groups;
  const Expr strips = ceil_div(filters, kStrip);
  const int64_t height = w.dim(1).as_integer().value();
  const int64_t width = w.dim(2).as_integer().value();
  const int64_t per_word = 4 / size_of(type);
  const Expr panels = min(kStrip / kPanel, ceil_div(filters, kPanel));
  Shape shape = {groups * strips, across.dim(0), down.dim(0), panels, w.dim(3) / per_word, kPanel};
  if (per_word > 1) shape.push_back(per_word);
  return compute(shape, type, [&](const Index& i) {
    const Expr filter = i[0] % strips * kStrip + i[3] * kPanel + i[5];
    const Expr channel = per_word > 1 ? i[4] * per_word + i[6] : i[4];
    Expr total;
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) {
        const Expr term =
            w(i[0] / strips * filters + filter, y, x, channel) * (down(i[2], y) * across(i[1], x));
        total = total ? total + term : term;
      }
    }
    return select(filter < filters, total, 0);
  });
}

}  // namespace

Tensor pack_filters(Tensor w, int64_t groups) {
  const int64_t per_word = 4 / size_of(w.type());
  const Expr filters = w.dim(0) / groups;
  const Shape shape = {groups,   ceil_div(filters, kPanel),    w.dim(1),
                       w.dim(2), ceil_div(w.dim(3), per_word), kPanel,
                       per_word};
  return compute(shape, w.type(), [&](const Index& i) {
    const Expr filter = i[1] * kPanel + i[5];
    const Expr channel = i[4] * per_word + i[6];
    return select(filter < filters && channel < w.dim(3),
                  w(i[0] * filters + filter, i[2], i[3], channel), cast(Expr(0), w.type()));
  });
}

Tensor winograd_filters(Tensor w, int64_t groups, Points points, Type type) {
  return transformed(w, groups, winograd_factors(points[0], w.dim(1).as_integer().value()),
                     winograd_factors(points[1], w.dim(2).as_integer().value()), type);
}

Tensor integer_winograd_filters(Tensor w) {
  const Tensor factors =
      constant_tensor(Constant::copy_of(kInt32, {6, 3}, cpu::kIntegerWinogradFactors));
  return transformed(w, 1, factors, factors, kInt16);
}

Tensor signs_of(Tensor w) {
  return map(w, kInt8, [](Expr x) { return cast(x > 0, kInt32) - cast(x < 0, kInt32); });
}

}  // namespace onnxc::dense
