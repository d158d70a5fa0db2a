#include "compiler/frontend/operators/statistics.h"

#include "compiler/frontend/operators/formulas.h"

namespace onnxc::frontend {
namespace {

using enum Primitive;

constexpr int64_t kPositions = int64_t{1} << 31;

// An integer of at most 32 bits and a sign that is highest for the extreme of a 32-bit number.
Expr rank_of(Primitive extreme, Expr x) {
  const auto oriented = [&](Expr rank) { return extreme == kMax ? rank : -rank; };
  if (!is_float(x.type())) return oriented(cast(x, kInt64));
  const Expr magnitude = cast(bit_cast(abs(x), kInt32), kInt64);
  return select(is_nan(x), int64_t{INT32_MAX}, oriented(select(x < 0, -magnitude, magnitude)));
}

// One pass finds both the extreme and its position, packed into one integer.
Tensor packed_search(Primitive extreme, Tensor x, int axis, bool last) {
  require(x.dim(axis) <= kPositions, "the axis has {} elements, more than 2^31", {x.dim(axis)});
  const auto preference = [&](Expr position) {
    return last ? position : kPositions - 1 - position;
  };
  const Tensor keys = compute(x.shape(), kInt64, [&](const Index& i) {
    return rank_of(extreme, x(i)) * kPositions + preference(i[axis]);
  });
  return map(reduce_axes(kMax, keys, std::vector{axis}), kInt64,
             [&](Expr key) { return preference(apply(kBitAnd, key, kPositions - 1)); });
}

Tensor two_pass_search(Primitive extreme, Tensor x, int axis, bool last, Type position_type) {
  const Tensor best = reduce_axes(extreme, x, std::vector{axis});
  const Tensor positions = compute(x.shape(), position_type, [&](const Index& i) {
    const Expr is_best = eq(x(i), best(with(i, axis, 0))) || is_nan(x(i));
    const Expr worst = last ? Expr(0) : x.dim(axis) - 1;
    return select(is_best, cast(i[axis], position_type), cast(worst, position_type));
  });
  return cast(reduce_axes(last ? kMax : kMin, positions, std::vector{axis}), kInt64);
}

}  // namespace

AxisFlags flag_axes(int rank, const std::vector<int64_t>& axes) {
  AxisFlags flags(rank, boolean(false));
  for (const int64_t axis : axes) flags[normalize_axis(axis, rank)] = boolean(true);
  return flags;
}

AxisFlags flag_axes_from(int rank, int first) {
  AxisFlags flags;
  for (int axis = 0; axis < rank; ++axis) flags.push_back(boolean(axis >= first));
  return flags;
}

Tensor map_with(Tensor x, Tensor statistic, FunctionRef<Expr(Expr, Expr)> formula) {
  return compute(x.shape(), arithmetic_type(x.type()), [&](const Index& i) {
    return formula(widen(x(i)), broadcast_load(statistic, i, x.shape()));
  });
}

Tensor mean_of(Tensor x, const AxisFlags& reduced) {
  Expr count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) count = count * select(reduced[axis], x.dim(axis), 1);
  const Tensor totals = reduce_axes(kAdd, x, reduced);
  return map(totals, totals.type(), [&](Expr total) { return total / cast(count, total.type()); });
}

Tensor squares_of(Tensor x) {
  return map(x, arithmetic_type(x.type()), [](Expr element) { return square(element); });
}

Moments moments_of(Tensor x, const AxisFlags& reduced) {
  const Tensor mean = mean_of(x, reduced);
  const Tensor deviations = map_with(x, mean, [](Expr element, Expr m) { return element - m; });
  return {mean, deviations, mean_of(squares_of(deviations), reduced)};
}

Tensor log_softmax(Tensor x, int axis) {
  const Tensor shifted = map_with(x, reduce_axes(kMax, x, std::vector{axis}),
                                  [](Expr element, Expr largest) { return element - largest; });
  const Tensor powers = map(shifted, shifted.type(), [](Expr element) { return exp(element); });
  const Tensor log_totals = map(reduce_axes(kAdd, powers, std::vector{axis}), shifted.type(),
                                [](Expr total) { return log(total); });
  return map_with(shifted, log_totals,
                  [](Expr element, Expr log_total) { return element - log_total; });
}

Tensor position_of_extreme(Primitive extreme, Tensor x, int axis, bool last) {
  // Positions that a float holds exactly let both passes run in vector lanes.
  if (arithmetic_type(x.type()) == kFloat32 && proven(x.dim(axis) <= 1 << 24)) {
    return two_pass_search(extreme, x, axis, last, kFloat32);
  }
  return bit_width(x.type()) <= 32 ? packed_search(extreme, x, axis, last)
                                   : two_pass_search(extreme, x, axis, last, kInt64);
}

}  // namespace onnxc::frontend
