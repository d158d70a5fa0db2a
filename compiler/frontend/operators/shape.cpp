// Operators that read a shape, or give the same elements another one.

#include <algorithm>
#include <numeric>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"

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

void collect_factors(Expr size, Exprs& factors) {
  if (size->kind != Kind::kApply || size->primitive != Primitive::kMul) {
    factors.push_back(size);
    return;
  }
  for (const Expr operand : size->operands) collect_factors(operand, factors);
}

struct Fraction {
  Expr numerator;
  Expr denominator;
};

// product(above) / product(below) in lowest terms. The simplifier cannot cancel a size, which may
// be 0; for Reshape it is the one answer that holds at every other size.
Fraction cancel(const Shape& above, const Shape& below) {
  Exprs numerator;
  Exprs divisors;
  for (const Expr size : above) collect_factors(size, numerator);
  for (const Expr size : below) collect_factors(size, divisors);
  for (Expr& divisor : divisors) {
    for (Expr& factor : numerator) {
      if (factor == divisor) {
        factor = divisor = 1;
      } else if (factor.as_integer() > 0 && divisor.as_integer() > 0) {
        const int64_t common = std::gcd(*factor.as_integer(), *divisor.as_integer());
        factor = factor / common;
        divisor = divisor / common;
      }
    }
  }
  return {product(numerator), product(divisors)};
}

// Without allowzero, a size of 0 stands for the input's size on the same axis.
Expr copy_if_zero(Expr size, Tensor x, int axis) {
  if (axis >= x.rank()) {
    if (size.as_integer() == 0) refuse("size 0 copies axis {} of a rank-{} input", axis, x.rank());
    return size;
  }
  const Expr copied = x.dim(axis);
  if (size == copied) return size;
  if (size.is_constant() || !cancel(x.shape(), {size}).denominator.is_constant()) {
    return select(eq(size, 0), copied, size);
  }
  // This size is made of the input's own, so it is 0 only for an empty input. A select would hide
  // it from every later proof that two sizes are equal.
  require(ne(size, 0) || eq(copied, 0),
          "cannot reshape an empty tensor: the computed size 0 on axis {} would copy size {}; "
          "set allowzero",
          {axis, copied});
  return size;
}

void reshape_operator(Op& op) {
  const Tensor x = op.input(0);
  const Exprs requested = read_list(op, "shape", 1).value_or(Exprs{});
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

  const auto [numerator, denominator] = cancel(x.shape(), sizes);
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

// The `rank` sizes that are not flagged as dropped.
Shape remaining_sizes(const Shape& sizes, const Exprs& dropped, int rank) {
  Shape remaining(rank, 1);
  Expr position = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    for (int k = 0; k < rank; ++k) {
      remaining[k] = select(!dropped[axis] && eq(position, k), sizes[axis], remaining[k]);
    }
    position = position + select(dropped[axis], 0, 1);
  }
  return remaining;
}

Shape squeeze_listed(const Shape& sizes, const AxisList& axes) {
  const int rank = static_cast<int>(sizes.size());
  Exprs dropped;
  for (int axis = 0; axis < rank; ++axis) {
    dropped.push_back(axes.contains(axis));
    require(!dropped[axis] || eq(sizes[axis], 1), "cannot squeeze axis {} of size {}",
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

void squeeze(Op& op) {
  const Tensor x = op.input(0);
  const std::optional<Exprs> axes = read_list(op, "axes", 1);
  op.set_output(reshape(x, axes ? squeeze_listed(x.shape(), AxisList(*axes, x.rank()))
                                : squeeze_ones(x.shape(), std::nullopt)));
}

void unsqueeze(Op& op) {
  const Tensor x = op.input(0);
  const Exprs listed = read_list(op, "axes", 1).value_or(Exprs{});
  const int rank = x.rank() + static_cast<int>(listed.size());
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
