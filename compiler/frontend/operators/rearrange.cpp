// Operators that move, repeat or cut elements by their position alone.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

void transpose_operator(Op& op) {
  const Tensor x = op.input(0);
  std::vector<int> axes(x.rank());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (op.has("perm")) {
    const std::vector<int64_t> perm = op.integers("perm");
    if (!std::ranges::is_permutation(perm, axes)) {
      refuse("perm {} is not a permutation of {} axes", to_string(to_exprs(perm)), x.rank());
    }
    axes.assign(perm.begin(), perm.end());
  }
  op.set_output(transpose(x, axes));
}

// A shape of open length, led by as many ones as the declared output needs.
Tensor with_leading_ones(const Op& op, Tensor sizes) {
  const std::optional<int> rank = declared_output_rank(op);
  if (!has_open_length(sizes) || rank != op.input(0).rank()) return with_length(sizes, rank);
  require_rank(sizes, 1, "the shape");
  const Expr missing = *rank - sizes.dim(0);
  require(missing >= 0, "the shape has {} values, but the output's rank is {}",
          {sizes.dim(0), *rank});
  return compute({*rank}, kInt64,
                 [&](const Index& i) { return select(i[0] < missing, 1, sizes(i[0] - missing)); });
}

void expand(Op& op) {
  const Tensor x = op.input(0);
  const Shape requested = as_shape(read_integers(with_leading_ones(op, op.input(1))), "the shape");
  op.set_output(broadcast_to(x, broadcast_shapes({x.shape(), requested})));
}

void concat_operator(Op& op) {
  const Tensors parts = op.inputs();
  for (const Tensor part : parts) {
    if (!part) refuse("an input is omitted");
    require_rank(part, parts[0].rank(), "an input");
  }
  op.set_output(concat(parts, normalize_axis(op.integer_or("axis", 1), parts[0].rank())));
}

Exprs split_sizes(Op& op, Expr total) {
  const int parts = op.output_count();
  if (const std::optional<Exprs> sizes = read_list(op, "split", 1, parts);
      sizes && !sizes->empty()) {
    if (op.has("num_outputs")) refuse("both split and num_outputs are given");
    require_length(*sizes, parts, "split");
    return *sizes;
  }
  if (!op.has("num_outputs")) {
    require(eq(total % parts, 0), "size {} does not split into {} equal parts", {total, parts});
    return Exprs(parts, total / parts);
  }
  if (op.integer("num_outputs") != parts) {
    refuse("num_outputs is {}, but the node has {} outputs", op.integer("num_outputs"), parts);
  }
  const Expr chunk = ceil_div(total, parts);
  return with(Exprs(parts, chunk), parts - 1, total - chunk * (parts - 1));
}

void split(Op& op) {
  const Tensor x = op.input(0);
  const int axis = normalize_axis(op.integer_or("axis", 0), x.rank());
  Exprs sizes = split_sizes(op, x.dim(axis));
  Exprs starts = {0};
  for (Expr& size : sizes) {
    size = as_size(size, "the size of a part");
    starts.push_back(starts.back() + size);
  }
  require_equal(starts.back(), x.dim(axis), "the total size of the parts");
  for (int k = 0; k < op.output_count(); ++k) op.set_output(k, slice(x, axis, starts[k], sizes[k]));
}

// A bound of a slice, which may count from the end, within [low, high].
Expr clamp_bound(Expr bound, Expr size, Expr low, Expr high) {
  if (proven(bound >= kMaxSize)) return high;
  if (proven(bound < -kMaxSize)) return min(low, high);
  return clamp(select(bound < 0, bound + size, bound), low, high);
}

Tensor slice_axis(Tensor x, int axis, Expr start, Expr end, Expr step) {
  const Expr size = x.dim(axis);
  require(ne(step, 0), "the step on axis {} is 0", {axis});
  step = clamp(step, -kMaxSize, kMaxSize);
  // In this form, the size of a tail is the same when it is taken again.
  if (proven(eq(step, 1) && -kMaxSize <= start && start < 0 && end >= kMaxSize)) {
    const Expr kept = min(size, -start);
    return slice(x, axis, size - kept, kept);
  }
  const Expr forward = step > 0;
  const Expr high = select(forward, size, size - 1);
  start = clamp_bound(start, size, 0, high);
  end = clamp_bound(end, size, select(forward, 0, -1), high);
  const Expr distance = max(select(forward, end - start, start - end), 0);
  const Expr count = as_size(ceil_div(distance, abs(step)), "the size of the slice");
  return slice(x, axis, start, count, step);
}

// With lists of open length, any axis may be cut.
Tensor slice_any_axes(const Op& op) {
  Tensor x = op.input(0);
  const Shape& listed = op.input(1).shape();
  require_rank(op.input(1), 1, "starts");
  const Tensor axes =
      op.has_input(3) ? op.input(3) : compute(listed, kInt64, [](const Index& i) { return i[0]; });
  const Exprs starts = read_by_axis(axes, op.input(1), x.rank(), 0);
  const Exprs ends = read_by_axis(axes, op.input(2), x.rank(), INT64_MAX);
  const Exprs steps =
      op.has_input(4) ? read_by_axis(axes, op.input(4), x.rank(), 1) : Exprs(x.rank(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = slice_axis(x, axis, starts[axis], ends[axis], steps[axis]);
  }
  return x;
}

void slice_operator(Op& op) {
  if (std::ranges::any_of(op.inputs() | std::views::drop(1), has_open_length)) {
    return op.set_output(slice_any_axes(op));
  }
  Tensor x = op.input(0);
  const Exprs starts = read_list(op, "starts", 1).value_or(Exprs{});
  const Exprs ends = read_list(op, "ends", 2).value_or(Exprs{});
  const std::optional<Exprs> listed = read_list(op, "axes", 3);
  const int count = static_cast<int>(starts.size());
  const AxisList axes = listed ? AxisList(*listed, x.rank()) : AxisList::first(count, x.rank());
  const Exprs steps = op.has_input(4) ? read_integers(op.input(4)) : Exprs(count, 1);
  require_length(starts, axes.size(), "starts");
  require_length(ends, axes.size(), "ends");
  require_length(steps, axes.size(), "steps");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (proven(logical_not(axes.contains(axis)))) continue;
    x = slice_axis(x, axis, axes.value_for(axis, starts, 0), axes.value_for(axis, ends, INT64_MAX),
                   axes.value_for(axis, steps, 1));
  }
  op.set_output(x);
}

Exprs read_repeats(Op& op, int rank) {
  Exprs repeats = read_integers(with_length(op.input(1), op.version() > 1 ? rank : 1));
  if (op.version() > 1) return repeats;
  require_length(repeats, 1, "tiles");
  const AxisList axes({read_integer(op.input(2))}, rank);
  Exprs per_axis;
  for (int axis = 0; axis < rank; ++axis) per_axis.push_back(axes.value_for(axis, repeats, 1));
  return per_axis;
}

void tile(Op& op) {
  const Tensor x = op.input(0);
  const Shape repeats = as_shape(read_repeats(op, x.rank()), "repeats");
  require_length(repeats, x.rank(), "repeats");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape.push_back(x.dim(axis) * repeats[axis]);
  op.set_output(compute(as_shape(shape, "the output"), x.type(), [&](Index i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis].as_integer() != 1) i[axis] = i[axis] % x.dim(axis);
    }
    return x(i);
  }));
}

Expr read_block_size(Op& op) {
  require_rank(op.input(0), 4, "the input");
  const int64_t block = op.integer("blocksize");
  if (block < 1 || block > INT16_MAX) refuse("blocksize {} is out of range", block);
  return block;
}

void depth_to_space(Op& op) {
  const Tensor x = op.input(0);
  const Expr block = read_block_size(op);
  const bool channel_first = op.version() >= 11 && read_choice(op, "mode", {"DCR", "CRD"}) == 1;
  require(eq(x.dim(1) % (block * block), 0), "{} channels do not divide into blocks of {}",
          {x.dim(1), block * block});
  const Expr channels = x.dim(1) / (block * block);
  const Shape blocks = {x.dim(0), channels, x.dim(2), block, x.dim(3), block};
  const Tensor y = compute(blocks, x.type(), [&](const Index& i) {
    const Expr place = i[3] * block + i[5];
    return x(i[0], channel_first ? i[1] * block * block + place : place * channels + i[1], i[2],
             i[4]);
  });
  op.set_output(reshape(y, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block}));
}

void space_to_depth(Op& op) {
  const Tensor x = op.input(0);
  const Expr block = read_block_size(op);
  require(eq(x.dim(2) % block, 0) && eq(x.dim(3) % block, 0),
          "an image of {} by {} does not divide into blocks of {}", {x.dim(2), x.dim(3), block});
  const Shape blocks = {x.dim(0), block, block, x.dim(1), x.dim(2) / block, x.dim(3) / block};
  const Tensor y = compute(blocks, x.type(), [&](const Index& i) {
    return x(i[0], i[3], i[4] * block + i[1], i[5] * block + i[2]);
  });
  op.set_output(reshape(y, {x.dim(0), x.dim(1) * block * block, blocks[4], blocks[5]}));
}

void trilu(Op& op) {
  const Tensor x = op.input(0);
  const int rank = x.rank();
  if (rank < 2) refuse("the input has rank {}, expected at least 2", rank);
  const Expr k = op.has_input(1) ? clamp(only_element(op.input(1), "k"), -kMaxSize, kMaxSize) : 0;
  const bool upper = op.flag("upper");
  const Expr zero = zero_of(x.type());
  op.set_output(compute(x.shape(), x.type(), [&](const Index& i) {
    const Expr diagonal = i[rank - 1] - i[rank - 2];
    return select(upper ? diagonal >= k : diagonal <= k, x(i), zero);
  }));
}

void reverse_sequence(Op& op) {
  const Tensor x = op.input(0);
  const Tensor lengths = op.input(1);
  const int batch = normalize_axis(op.integer("batch_axis"), x.rank());
  const int time = normalize_axis(op.integer("time_axis"), x.rank());
  if (batch + time != 1) refuse("batch_axis is {} and time_axis {}, expected 0 and 1", batch, time);
  require_shape(lengths, {x.dim(batch)}, "sequence_lens");
  op.set_output(compute(x.shape(), x.type(), [&](const Index& i) {
    const Expr given = lengths(i[batch]);
    // A negative length is an error, where a negative index would count from the end.
    const Expr limit = x.dim(time) + 1;
    const Expr length = checked_index(select(given < 0, limit, given), limit);
    return x(with(i, time, select(i[time] < length, length - 1 - i[time], i[time])));
  }));
}

const Family kRearrange([](KernelTable& table) {
  table.add("Transpose", {1, 13, 21, 23, 24, 25}, transpose_operator);
  table.add("Expand", {8, 13}, expand);
  table.add("Concat", {1, 4, 11, 13}, concat_operator);
  table.add("Split", {1, 2, 11, 13, 18}, split);
  table.add("Slice", {1, 10, 11, 13}, slice_operator);
  table.add("Tile", {1, 6, 13}, tile);
  table.add("DepthToSpace", {1, 11, 13}, depth_to_space);
  table.add("SpaceToDepth", {1, 13}, space_to_depth);
  table.add("Trilu", {14}, trilu);
  table.add("ReverseSequence", {10}, reverse_sequence);
});

}  // namespace
}  // namespace onnxc::frontend
