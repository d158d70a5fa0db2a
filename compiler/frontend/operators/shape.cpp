// Operators that read a shape, or give the same elements another one.

#include <algorithm>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/limits.h"
#include "compiler/frontend/parameters.h"
#include "compiler/ir/patterns.h"
#include "compiler/ir/polynomial.h"

namespace onnxc::frontend {
namespace {

void shape(Op& op) {
  const Tensor x = op.input(0);
  const auto bound = [&](const char* name, int64_t absent) {
    const int64_t axis = op.integer_or(name, absent);
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = bound("start", 0);
  const int end = std::max(start, bound("end", x.rank()));
  op.set_output(from_elements(subrange(x.shape(), start, end), kInt64));
}

void size(Op& op) { op.set_output(scalar_tensor(op.input(0).count())); }

struct Fraction {
  Expr numerator;
  Expr denominator;
};

// count / product(sizes), less each size that divides the count. Where such a size is 0, this is
// the one quotient that also holds at every other size.
Fraction cancel(Expr count, const Shape& sizes) {
  Polynomial numerator(count);
  Expr denominator = 1;
  for (const Expr size : sizes) {
    if (const auto quotient = numerator.divided_exactly(Polynomial(size))) {
      numerator = *quotient;
    } else {
      denominator = denominator * size;
    }
  }
  return {numerator.to_expr(), denominator};
}

bool is_computed_from(Expr size, const Shape& shape) {
  Exprs own;
  for (const Expr dim : shape) own = joined(own, find_all(dim, Kind::kSymbol));
  return size->has_symbol && std::ranges::all_of(find_all(size, Kind::kSymbol), [&](Expr symbol) {
           return std::ranges::count(own, symbol) > 0;
         });
}

// Without allowzero, a size of 0 stands for the input's size on the same axis.
Expr copy_if_zero(Expr size, Tensor x, int axis) {
  if (axis >= x.rank()) {
    if (size.as_integer() == 0) refuse("size 0 copies axis {} of a rank-{} input", axis, x.rank());
    return size;
  }
  const Expr copied = x.dim(axis);
  if (size == copied) return size;
  if (!is_computed_from(size, x.shape())) return select(eq(size, 0), copied, size);
  // A size such as batch * length is never meant to copy. A select would hide it from every later
  // proof that two sizes are equal, so the run fails in the one case where that would matter.
  require(ne(size, 0) || eq(copied, 0),
          "the computed size on axis {} is 0, which would copy size {}; set allowzero",
          {axis, copied});
  return size;
}

// Ahead of the importer's own check, since the work on the way grows faster than the rank.
void check_result_rank(size_t rank) {
  if (rank > kMaxRank) refuse("the output has rank {}; the limit is {}", rank, kMaxRank);
}

void reshape_operator(Op& op) {
  const Tensor x = op.input(0);
  const Exprs requested = read_list(op, "shape", 1, declared_output_rank(op)).value_or(Exprs{});
  check_result_rank(requested.size());
  const bool allow_zero = op.flag("allowzero");

  Shape sizes;
  Expr inferred_count = 0;
  for (int axis = 0; axis < std::ssize(requested); ++axis) {
    const Expr size = requested[axis];
    sizes.push_back(select(eq(size, -1), 1, allow_zero ? size : copy_if_zero(size, x, axis)));
    inferred_count = inferred_count + select(eq(size, -1), 1, 0);
  }
  require(inferred_count <= 1, "the shape holds -1 more than once");
  sizes = as_shape(sizes, "the shape");

  const auto [numerator, denominator] = cancel(x.count(), sizes);
  const Expr infers = inferred_count > 0;
  require(infers || eq(x.count(), product(sizes)), "cannot reshape {} elements to {}",
          {x.count(), product(sizes)});
  require(logical_not(infers) || (denominator > 0 && eq(numerator % denominator, 0)),
          "cannot infer size -1: {} elements do not divide by {}", {x.count(), product(sizes)});
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    sizes[axis] = as_size(select(eq(requested[axis], -1), numerator / denominator, sizes[axis]),
                          "the inferred size");
  }
  op.set_output(reshape(x, sizes));
}

void flatten_operator(Op& op) {
  const Tensor x = op.input(0);
  const int64_t given = op.integer("axis");
  const int axis = given == x.rank() ? x.rank() : normalize_axis(given, x.rank());
  op.set_output(reshape(
      x, {product(subrange(x.shape(), 0, axis)), product(subrange(x.shape(), axis, x.rank()))}));
}

Shape squeeze_listed(const Shape& sizes, const AxisList& axes) {
  const int rank = static_cast<int>(sizes.size());
  Exprs dropped;
  for (int axis = 0; axis < rank; ++axis) {
    dropped.push_back(axes.contains(axis));
    require(logical_not(dropped[axis]) || eq(sizes[axis], 1), "cannot squeeze axis {} of size {}",
            {axis, sizes[axis]});
  }
  return remaining_sizes(sizes, dropped, rank - axes.size());
}

// Ranks are fixed when a model is compiled, so open sizes are taken not to be 1, unless the
// declared rank of the output says that some are.
Shape squeeze_ones(Shape sizes, std::optional<int> declared_rank) {
  std::erase(sizes, Expr(1));
  const int most = static_cast<int>(sizes.size());
  Exprs dropped;
  Expr kept = 0;
  for (const Expr size : sizes) {
    dropped.push_back(eq(size, 1));
    kept = kept + select(dropped.back(), 0, 1);
  }
  const int64_t least = kept->bounds.low;
  const int rank = declared_rank >= least && declared_rank < most ? *declared_rank : most;
  require(eq(kept, rank), "without axes the output has rank {}, but it was compiled for rank {}",
          {kept, rank});
  if (rank == most) return sizes;
  if (rank == least) {
    for (Expr& flag : dropped) flag = boolean(!proven(logical_not(flag)));
  }
  return remaining_sizes(sizes, dropped, rank);
}

// How many axes the declared output has more than the input, times `sign`.
std::optional<int> declared_rank_change(const Op& op, int sign) {
  const std::optional<int> rank = declared_output_rank(op);
  return rank ? std::optional(sign * (*rank - op.input(0).rank())) : std::nullopt;
}

void squeeze(Op& op) {
  const Tensor x = op.input(0);
  const std::optional<Exprs> axes = read_list(op, "axes", 1, declared_rank_change(op, -1));
  op.set_output(reshape(x, axes ? squeeze_listed(x.shape(), AxisList(*axes, x.rank()))
                                : squeeze_ones(x.shape(), declared_output_rank(op))));
}

void unsqueeze(Op& op) {
  const Tensor x = op.input(0);
  const Exprs listed = read_list(op, "axes", 1, declared_rank_change(op, 1)).value_or(Exprs{});
  const int rank = x.rank() + static_cast<int>(listed.size());
  check_result_rank(rank);
  const AxisList axes(listed, rank);
  const Shape sources = joined(x.shape(), {1});
  Shape sizes;
  Expr source = 0;
  for (int axis = 0; axis < rank; ++axis) {
    sizes.push_back(select(axes.contains(axis), 1, pick(sources, source)));
    source = source + select(axes.contains(axis), 0, 1);
  }
  op.set_output(reshape(x, sizes));
}

const Family kShape([](KernelTable& table) {
  table.add("Shape", {1, 13, 15, 19, 21, 23, 24, 25}, shape);
  table.add("Size", {1, 13, 19, 21, 23, 24, 25}, size);
  table.add("Reshape", {1, 5, 13, 14, 19, 21, 23, 24, 25}, reshape_operator);
  table.add("Flatten", {1, 9, 11, 13, 21, 23, 24, 25}, flatten_operator);
  table.add("Squeeze", {1, 11, 13, 21, 23, 24, 25}, squeeze);
  table.add("Unsqueeze", {1, 11, 13, 21, 23, 24, 25}, unsqueeze);
});

}  // namespace
}  // namespace onnxc::frontend
