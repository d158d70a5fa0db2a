// Operators built on scans and sorting. Most have an output size that depends on the data.

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/prefix_scan.h"
#include "compiler/frontend/sequences.h"
#include "compiler/frontend/tables.h"

namespace onnxc::frontend {
namespace {

template <Primitive kCombine>
void cumulative(Op& op) {
  const Tensor x = op.input(0);
  const Expr axis = as_axis(read_integer(op.input(1)), x.rank());
  const Tensor y = prefix_scan(kCombine, reshape(x, around_axis(x.shape(), axis)),
                               {op.flag("exclusive"), op.flag("reverse")});
  op.set_output(cast(reshape(y, x.shape()), x.type()));
}

Tensor flattened(Tensor x) { return reshape(x, {x.count()}); }

// The slices of x at `positions` along an axis, which are known to be in range.
Tensor take(Tensor x, int axis, Tensor positions) {
  return compute(with(x.shape(), axis, positions.dim(0)), x.type(),
                 [&](const Index& i) { return x(with(i, axis, positions(i[axis]))); });
}

// Without the attribute `axis`, an operator works on its flattened input.
std::pair<Tensor, int> input_and_axis(Op& op) {
  const Tensor x = op.input(0);
  if (!op.has("axis")) return {flattened(x), 0};
  return {x, normalize_axis(op.integer("axis"), x.rank())};
}

void non_zero(Op& op) {
  const Tensor x = op.input(0);
  const Expr zero = zero_of(x.type());
  const Tensor offsets =
      true_positions(map(flattened(x), kBool, [&](Expr value) { return ne(value, zero); }));
  op.set_output(compute({x.rank(), offsets.dim(0)}, kInt64, [&](const Index& i) {
    return x.rank() == 0 ? 0 : pick(unflatten(offsets(i[1]), x.shape()), i[0]);
  }));
}

void compress(Op& op) {
  const auto [x, axis] = input_and_axis(op);
  const Tensor condition = op.input(1);
  require_rank(condition, 1, "condition");
  const Expr length = min(condition.dim(0), x.dim(axis));
  op.set_output(take(x, axis, true_positions(slice(condition, 0, 0, length))));
}

void top_k(Op& op) {
  const Tensor x = op.input(0);
  const int axis = normalize_axis(op.integer("axis"), x.rank());
  const Expr k = as_size(op.version() == 1 ? op.integer("k") : read_integer(op.input(1)), "k");
  require(k <= x.dim(axis), "k is {}, but the axis has {} elements", {k, x.dim(axis)});
  op.has_no_effect("sorted");  // sorted output serves both settings

  const Tensor rows = widen(move_axis(x, axis, x.rank() - 1));
  const Shape others = without(x.shape(), axis);
  CallBuilder call("sort", "top_k", {rows.type()});
  call.scalar("rows", product(others)).scalar("length", x.dim(axis)).scalar("k", k);
  call.flag("largest", op.integer_or("largest", 1) != 0).input("x", rows);
  const Tensor values = call.output("values", rows.type(), joined(others, {k}));
  const Tensor indices = call.output("indices", kInt64, values.shape());
  call.finish();
  op.set_output(0, cast(move_axis(values, x.rank() - 1, axis), x.type()));
  op.set_output(1, move_axis(indices, x.rank() - 1, axis));
}

// y[positions[i]] = values[i], where `positions` is a permutation.
Tensor permute_to(Tensor positions, Tensor values) {
  return scatter(full(values.shape(), values.type(), zero_of(values.type())), values.shape(),
                 [&](const Index& i) { return Write{{positions(i)}, values(i)}; });
}

// Groups of equal rows, in some order.
struct Groups {
  Tensor firsts;   // the first row of each
  Tensor of_rows;  // the group of each row
  Tensor sizes;
};

Groups sorted_groups(Tensor rows) {
  const Expr count = rows.dim(0);
  const Tensor order = sort_rows(rows);
  const Tensor begins_group = compute({count}, kBool, [&](const Index& i) {
    const Expr differences = sum({rows.dim(1)}, [&](const Index& column) {
      const Expr a = rows(order(max(i[0] - 1, 0)), column[0]);
      const Expr b = rows(order(i[0]), column[0]);
      return cast(ne(a, b) && (eq(a, a) || eq(b, b)), kInt64);  // all NaNs are one value
    });
    return eq(i[0], 0) || differences > 0;
  });
  const Placement placement = place_items(begins_group);
  const Tensor starts = true_positions(placement);
  const Tensor groups = compute({count}, kInt64, [&](const Index& i) {
    return placement.starts(i) - select(begins_group(i), 0, 1);
  });
  const Tensor sizes = compute({placement.total}, kInt64, [&](const Index& i) {
    return select(i[0] + 1 < placement.total, starts(i[0] + 1), count) - starts(i);
  });
  return {take(order, 0, starts), permute_to(order, groups), sizes};
}

Groups by_first_occurrence(const Groups& groups) {
  const Tensor order = sort_rows(reshape(groups.firsts, {groups.firsts.dim(0), 1}));
  const Tensor ranks =
      permute_to(order, compute(order.shape(), kInt64, [](const Index& i) { return i[0]; }));
  return {take(groups.firsts, 0, order), take(ranks, 0, groups.of_rows),
          take(groups.sizes, 0, order)};
}

void unique(Op& op) {
  const auto [x, axis] = input_and_axis(op);
  Groups groups = sorted_groups(
      widen(reshape(move_axis(x, axis, 0), {x.dim(axis), product(without(x.shape(), axis))})));
  if (!op.flag("sorted")) groups = by_first_occurrence(groups);
  op.set_output(0, take(x, axis, groups.firsts));
  op.set_output(1, groups.firsts);
  op.set_output(2, groups.of_rows);
  op.set_output(3, groups.sizes);
}

// Each box as its two low coordinates, then its two high ones.
Tensor box_corners(Tensor boxes, bool centred) {
  return compute(boxes.shape(), kFloat32, [&](const Index& i) {
    const Expr a = boxes(i[0], i[1], i[2] % 2);
    const Expr b = boxes(i[0], i[1], i[2] % 2 + 2);
    if (centred) return select(i[2] < 2, a - b / 2, a + b / 2);
    return select(i[2] < 2, min(a, b), max(a, b));
  });
}

void non_max_suppression(Op& op) {
  const Tensor scores = op.input(1);
  require_rank(scores, 3, "scores");
  const Expr classes = scores.dim(1);
  const Expr boxes = scores.dim(2);
  require_shape(op.input(0), {scores.dim(0), boxes, 4}, "boxes");
  const auto scalar_or = [&](int position, Expr absent) {
    return op.has_input(position) ? read_scalar(op.input(position)) : absent;
  };
  const Expr limit = as_size(clamp(scalar_or(2, 0), 0, boxes), "max_output_boxes_per_class");
  const Expr overlap = scalar_or(3, zero_of(kFloat32));
  require(overlap >= 0 && overlap <= 1, "iou_threshold is not in [0, 1]");

  const Expr lists = scores.dim(0) * classes;
  CallBuilder call("suppression", "suppress_boxes");
  call.scalar("lists", lists).scalar("classes", classes).scalar("boxes", boxes);
  call.scalar("limit", limit).scalar("most_overlap", overlap);
  call.flag("has_score_threshold", op.has_input(4));
  call.scalar("score_threshold", scalar_or(4, zero_of(kFloat32)));
  call.input("corners", box_corners(op.input(0), op.flag("center_point_box")));
  call.input("scores", scores);
  const Tensor kept = call.output("kept", kInt64, {lists, limit});
  const Tensor counts = call.output("counts", kInt64, {lists});
  call.finish();

  const Placement placement = place_items(counts);
  const Tensor empty = full({placement.total, 3}, kInt64, 0);
  op.set_output(scatter(empty, {lists, limit, 3}, [&](const Index& i) {
    return Write{{placement.starts(i[0]) + i[1], i[2]},
                 pick({i[0] / classes, i[0] % classes, kept(i[0], i[1])}, i[2]),
                 i[1] < counts(i[0])};
  }));
}

const Family kSelection([](KernelTable& table) {
  table.add("CumSum", {11, 14}, cumulative<Primitive::kAdd>);
  table.add("CumProd", {26}, cumulative<Primitive::kMul>);
  table.add("NonZero", {9, 13}, non_zero);
  table.add("Compress", {9, 11}, compress);
  table.add("TopK", {1, 10, 11, 24}, top_k);
  table.add("Unique", {11}, unique);
  table.add("NonMaxSuppression", {10, 11}, non_max_suppression);
});

}  // namespace
}  // namespace onnxc::frontend
