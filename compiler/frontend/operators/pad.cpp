#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/padding.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

struct Pads {
  Exprs before;
  Exprs after;
};

Exprs read_pads_of_all_axes(Tensor pads, Tensor axes, int rank) {
  const Expr count = axes.count();
  require_shape(pads, {2 * count}, "pads");
  return joined(read_by_axis(axes, slice(pads, 0, 0, count), rank, 0),
                read_by_axis(axes, slice(pads, 0, count, count), rank, 0));
}

Pads read_pads(Op& op, int rank) {
  const bool lists_any_axes = has_open_length(op.input(3));
  const AxisList axes = op.has_input(3) && !lists_any_axes
                            ? AxisList(read_integers(op.input(3)), rank)
                            : AxisList::first(rank, rank);
  const char* name = op.version() == 1 ? "paddings" : "pads";
  Exprs listed = lists_any_axes ? read_pads_of_all_axes(op.input(1), op.input(3), rank)
                                : read_list(op, name, 1, 2 * axes.size()).value_or(Exprs{});
  require_length(listed, 2 * axes.size(), "pads");
  for (Expr& pad : listed) {
    require(pad >= -kMaxSize && pad <= kMaxSize, "pad {} is out of range", {pad});
    const Interval bounds = pad->bounds;
    if (bounds.low == INT64_MIN) pad = let(pad, "pad", {-kMaxSize, kMaxSize});
  }
  Pads pads;
  for (int axis = 0; axis < rank; ++axis) {
    pads.before.push_back(axes.value_for(axis, listed, 0));
    pads.after.push_back(axes.value_for(axis, subrange(listed, axes.size(), 2 * axes.size()), 0));
  }
  return pads;
}

Expr read_fill(Op& op, Type type) {
  if (op.version() < 11) return cast(Expr(op.real("value")), type);
  return op.has_input(2) ? only_element(op.input(2), "constant_value") : zero_of(type);
}

// Negative pads crop first, and the border then continues what is left.
Tensor pad_with_border(Tensor x, const Pads& pads, const Shape& shape, Border border) {
  Exprs kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    kept.push_back(x.dim(axis) + min(pads.before[axis], 0) + min(pads.after[axis], 0));
    if (kept[axis] == shape[axis]) continue;
    require(kept[axis] > 0 || eq(product(shape), 0), "axis {} has no element to pad with", {axis});
  }
  return compute(shape, x.type(), [&](Index i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Expr before = pads.before[axis];
      if (kept[axis] != shape[axis]) {
        i[axis] = fold_position(i[axis] - max(before, 0), kept[axis], border);
      }
      i[axis] = i[axis] - min(before, 0);
    }
    return x(i);
  });
}

void pad(Op& op) {
  const Tensor x = op.input(0);
  const auto border = read_enum<Border>(op, "mode", {"constant", "reflect", "edge", "wrap"});
  if (border == Border::kWrap && op.version() < 19) refuse("mode 'wrap' needs opset 19");
  const Pads pads = read_pads(op, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(x.dim(axis) + pads.before[axis] + pads.after[axis]);
  }
  shape = as_shape(shape, "the output");
  if (border == Border::kConstant) {
    op.set_output(pad_with(x, pads.before, shape, read_fill(op, x.type())));
  } else {
    if (op.version() < 11) op.has_no_effect("value");
    op.set_output(pad_with_border(x, pads, shape, border));
  }
}

void center_crop_pad(Op& op) {
  const Tensor x = op.input(0);
  const AxisList axes = op.has("axes") ? AxisList(to_exprs(op.integers("axes")), x.rank())
                                       : AxisList::first(x.rank(), x.rank());
  const Shape sizes = as_shape(read_integers(with_length(op.input(1), axes.size())), "the shape");
  require_length(sizes, axes.size(), "the shape");
  Shape shape;
  Exprs before;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(axes.value_for(axis, sizes, x.dim(axis)));
    before.push_back((shape[axis] - x.dim(axis)) / 2);
  }
  op.set_output(pad_with(x, before, shape, zero_of(x.type())));
}

const Family kPad([](KernelTable& table) {
  table.add("Pad", {1, 2, 11, 13, 18, 19, 21, 23, 24, 25}, pad);
  table.add("CenterCropPad", {18}, center_crop_pad);
});

}  // namespace
}  // namespace onnxc::frontend
