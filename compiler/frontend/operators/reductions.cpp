// Reduce*, ArgMax and ArgMin, and the softmax operators.

#include <algorithm>

#include "compiler/dense/dense.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/operators/statistics.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

using enum Primitive;

struct Axes {
  AxisFlags reduced;
  int kept = 0;  // how many are not
};

Axes fixed_axes(AxisFlags reduced) {
  const auto kept = std::count(reduced.begin(), reduced.end(), boolean(false));
  return {std::move(reduced), static_cast<int>(kept)};
}

Axes run_time_axes(const Exprs& axes, int rank) {
  if (std::ssize(axes) > rank) refuse("there are {} axes for a rank of {}", axes.size(), rank);
  const AxisList list(axes, rank);
  AxisFlags reduced;
  for (int axis = 0; axis < rank; ++axis) reduced.push_back(list.contains(axis));
  return {reduced, rank - list.size()};
}

Axes any_axes(Op& op, int rank) {
  const Tensor axes = op.input(1);
  const Expr reduces_all = boolean(!op.flag("noop_with_empty_axes")) && eq(axes.count(), 0);
  AxisFlags reduced;
  Expr kept = rank;
  for (const Expr listed : read_by_axis(axes, full(axes.shape(), kInt64, 1), rank, 0)) {
    reduced.push_back(reduces_all || eq(listed, 1));
    kept = kept - select(reduced.back(), 1, 0);
  }
  if (op.flag("keepdims")) return {reduced};
  const std::optional<int> declared = declared_output_rank(op);
  if (!declared) refuse("the number of axes is open, so the output's rank must be declared");
  require_equal(kept, *declared, "the rank of the output");
  return {reduced, *declared};
}

Axes read_axes(Op& op, int rank) {
  if (has_open_length(op.input(1))) return any_axes(op, rank);
  const Exprs axes = read_list(op, "axes", 1).value_or(Exprs{});
  const bool none_when_empty = op.flag("noop_with_empty_axes");
  if (axes.empty()) return fixed_axes(AxisFlags(rank, boolean(!none_when_empty)));
  if (const auto known = as_integers(axes)) return fixed_axes(flag_axes(rank, *known));
  return run_time_axes(axes, rank);
}

using Reduction = Tensor (*)(Tensor x, const AxisFlags& reduced);

Lowering reduction(Reduction reduce_with) {
  return [=](Op& op) {
    const Tensor x = op.input(0);
    const Axes axes = read_axes(op, x.rank());
    const Tensor y = cast(reduce_with(x, axes.reduced), x.type());
    op.set_output(
        op.flag("keepdims") ? y : reshape(y, remaining_sizes(x.shape(), axes.reduced, axes.kept)));
  };
}

Tensor as_reals(Tensor x) { return is_float(x.type()) ? widen(x) : cast(x, kFloat64); }

Tensor apply_each(Primitive primitive, Tensor x) {
  return map(x, arithmetic_type(x.type()), [&](Expr element) { return apply(primitive, element); });
}

template <Primitive kCombine>
Tensor combined(Tensor x, const AxisFlags& reduced) {
  return reduce_axes(kCombine, x, reduced);
}

Tensor sum_of_squares(Tensor x, const AxisFlags& reduced) {
  return reduce_axes(kAdd, squares_of(x), reduced);
}

Tensor l1_norm(Tensor x, const AxisFlags& reduced) {
  return reduce_axes(kAdd, apply_each(kAbs, x), reduced);
}

Tensor l2_norm(Tensor x, const AxisFlags& reduced) {
  return apply_each(kSqrt, sum_of_squares(as_reals(x), reduced));
}

Tensor log_sum(Tensor x, const AxisFlags& reduced) {
  return apply_each(kLog, reduce_axes(kAdd, as_reals(x), reduced));
}

Tensor log_sum_exp(Tensor x, const AxisFlags& reduced) {
  x = as_reals(x);
  const Tensor shift = map(reduce_axes(kMax, x, reduced), x.type(), [](Expr largest) {
    return select(is_infinite(largest), zero_of(largest.type()), largest);
  });
  const Tensor powers = map_with(x, shift, [](Expr element, Expr by) { return exp(element - by); });
  return map_with(log_sum(powers, reduced), shift, [](Expr sum, Expr by) { return sum + by; });
}

Lowering arg_extreme(Primitive extreme) {
  return [=](Op& op) {
    const Tensor x = op.input(0);
    const int axis = normalize_axis(op.integer("axis"), x.rank());
    const Shape kept = without(x.shape(), axis);
    require(x.dim(axis) > 0 || eq(product(kept), 0), "the axis to search is empty");
    const Tensor y = position_of_extreme(extreme, x, axis, op.flag("select_last_index"));
    op.set_output(op.flag("keepdims") ? y : reshape(y, kept));
  };
}

Tensor hardmax(Tensor x, int axis) {
  const Tensor positions = position_of_extreme(kMax, x, axis, false);
  return compute(x.shape(), x.type(),
                 [&](const Index& i) { return eq(positions(with(i, axis, 0)), i[axis]); });
}

// Before version 13, `axis` and all axes after it count as one.
Lowering along_axis(Tensor (*function)(Tensor, int)) {
  return [=](Op& op) {
    const Tensor x = op.input(0);
    const int axis = normalize_axis(op.integer("axis"), x.rank());
    Shape shape = x.shape();
    if (op.version() < 13) {
      shape = joined(subrange(shape, 0, axis), {product(subrange(shape, axis, x.rank()))});
    }
    op.set_output(reshape(cast(function(reshape(x, shape), axis), x.type()), x.shape()));
  };
}

const Family kReductions([](KernelTable& table) {
  table.add("ReduceSum", {1, 11, 13}, reduction(combined<kAdd>));
  table.add("ReduceProd", {1, 11, 13, 18}, reduction(combined<kMul>));
  table.add("ReduceMin", {1, 11, 12, 13, 18, 20}, reduction(combined<kMin>));
  table.add("ReduceMax", {1, 11, 12, 13, 18, 20}, reduction(combined<kMax>));
  table.add("ReduceMean", {1, 11, 13, 18}, reduction(mean_of));
  table.add("ReduceSumSquare", {1, 11, 13, 18}, reduction(sum_of_squares));
  table.add("ReduceL1", {1, 11, 13, 18}, reduction(l1_norm));
  table.add("ReduceL2", {1, 11, 13, 18}, reduction(l2_norm));
  table.add("ReduceLogSum", {1, 11, 13, 18}, reduction(log_sum));
  table.add("ReduceLogSumExp", {1, 11, 13, 18}, reduction(log_sum_exp));
  table.add("ArgMin", {1, 11, 12, 13}, arg_extreme(kMin));
  table.add("ArgMax", {1, 11, 12, 13}, arg_extreme(kMax));
  table.add("Softmax", {1, 11, 13}, along_axis(dense::softmax));
  table.add("LogSoftmax", {1, 11, 13}, along_axis(log_softmax));
  table.add("Hardmax", {1, 11, 13}, along_axis(hardmax));
});

}  // namespace
}  // namespace onnxc::frontend
