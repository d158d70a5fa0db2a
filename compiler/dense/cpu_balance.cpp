#include <cmath>
#include <unordered_set>

#include "compiler/dense/cpu_weights.h"
#include "compiler/ir/rewrite.h"
#include "onnxc/cpu/packing.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// Compares, in cycles for one pixel, what pairing saves with what it takes to gather and scale.
bool is_worth_pairing(Tensor w, Expr pixels) {
  constexpr int64_t kLeastPixels = 12;
  const double filters = estimate(w.dim(0));
  const double taps = estimate(w.dim(1) * w.dim(2));
  const double depth = taps * estimate(w.dim(3));
  const double saved = depth * filters / 128;
  const double spent = depth / 3 * (taps > 1 ? 2 : 1) + filters / 16 + 20;
  return Program::current().options.optimize && w->foldable && saved > spent &&
         !proven(pixels < kLeastPixels);
}

Tensor evaluated(const Shape& shape, Formula formula) {
  const Tensor values = compute(shape, kFloat32, formula);
  constant_of(values);
  return values;
}

// The power of two that takes each filter to the balanced size; null if one is not finite or is
// extremely large. A filter of extremely small weights is left small.
Tensor balancing_factors(Tensor w) {
  constexpr double kLargestSize = 0x1p30;
  const Shape taps = without(w.shape(), 0);
  const Tensor squares = evaluated({w.dim(0)}, [&](const Index& i) {
    return sum(taps, [&](const Index& k) { return w(joined(i, k)) * w(joined(i, k)); });
  });
  std::vector<float> factors;
  for (const float total : squares->constant->elements<float>()) {
    const double size = std::sqrt(total / estimate(product(taps)));
    if (!(size < kLargestSize)) return {};
    const double power = std::exp2(-std::round(std::log2(std::max(size, 1 / kLargestSize))));
    factors.push_back(total == 0 ? 0 : static_cast<float>(power * cpu::kBalancedSize));
  }
  return constant_tensor(Constant::copy_of(kFloat32, {std::ssize(factors)}, factors.data()));
}

double share_of_repeats(Tensor fingerprints) {
  const auto all = fingerprints->constant->elements<float>();
  const std::unordered_set<float> distinct(all.begin(), all.end());
  return 1 - static_cast<double>(distinct.size()) / static_cast<double>(all.size());
}

}  // namespace

PackedFilters pack_balanced_filters(Tensor w, Expr pixels) {
  const Shape taps = without(w.shape(), 0);
  const Expr filters = w.dim(0);
  const Expr depth = product(taps);
  const Tensor factors = is_worth_pairing(w, pixels) ? balancing_factors(w) : Tensor();
  if (!factors) return {pack_filters(w, 1)};
  const auto b = [&](Expr k, Expr filter) {
    return w(joined({filter}, unflatten(k, taps))) * factors(filter);
  };
  const auto square = [&](const Index& i) { return w(i) * factors(i[0]) * (w(i) * factors(i[0])); };
  const Tensor rows = evaluated(taps, [&](const Index& k) {
    return sum({filters}, [&](const Index& i) { return square(joined(i, k)); }) /
           cast(filters, kFloat32);
  });
  // Pairing spreads the rounding error of large activations to filters that ignore them, so sparse
  // weights are left alone. So are whole numbers, whose products may be meant to be exact.
  const auto share = [&](FunctionRef<Expr(const Index&)> holds) {
    const Tensor count = evaluated({}, [&](const Index&) {
      return sum(w.shape(), [&](const Index& i) { return cast(holds(i), kFloat32); });
    });
    return count->constant->elements<float>()[0] / estimate(w.count());
  };
  constexpr double kNegligible = 0x1p-14;
  constexpr double kMostNegligible = 0.1;
  const auto is_negligible = [&](const Index& i) {
    return square(i) < rows(without(i, 0)) * kNegligible || eq(w(i), round(w(i)));
  };
  if (share(is_negligible) > kMostNegligible) return {pack_filters(w, 1)};

  const Tensor mean =
      evaluated({}, [&](const Index&) { return sum(taps, rows) / cast(depth, kFloat32); });
  const Tensor products = evaluated({filters}, [&](const Index& i) {
    return sum({depth / cpu::kPairPeriod}, [&](const Index& period) {
      const auto at = [&](int64_t k) { return b(period[0] * cpu::kPairPeriod + k, i[0]); };
      return at(3) * at(4) - at(0) * at(1);
    });
  });
  // Equal filters should tie, but the columns of a partial panel are not paired and round
  // otherwise.
  if (share_of_repeats(products) > kMostNegligible) return {pack_filters(w, 1)};
  const Tensor scales =
      map(factors, kFloat32, [](Expr factor) { return select(eq(factor, 0), 0, 1.0 / factor); });
  const Tensor energies = map(reshape(rows, {depth}), mean, kFloat32, std::divides<Expr>());
  const Tensor balanced =
      compute(w.shape(), kFloat32, [&](const Index& i) { return w(i) * factors(i[0]); });
  return {pack_filters(balanced, 1), concat({scales, products, energies}, 0)};
}

}  // namespace onnxc::dense
