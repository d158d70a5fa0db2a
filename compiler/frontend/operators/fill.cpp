// Operators that make a tensor from a few parameters.

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

void constant_of_shape(Op& op) {
  const Shape shape =
      as_shape(read_integers(with_length(op.input(0), declared_output_rank(op))), "the shape");
  const Tensor value =
      op.has("value") ? constant_tensor(op.tensor("value")) : full({}, kFloat32, 0.0);
  op.set_output(full(shape, value.type(), only_element(value, "value")));
}

Expr count_integer_steps(Expr start, Expr limit, Expr delta) {
  // Below this, neither the distance nor rounding it up can overflow.
  constexpr int64_t kFarthest = int64_t{1} << 62;
  if (!proven(start >= 0 && limit >= 0 && abs(delta) <= 1)) {
    require(abs(cast(limit, kFloat64) - cast(start, kFloat64)) < static_cast<double>(kFarthest),
            "start {} is too far from limit {}", {start, limit});
  }
  const Expr distance = max(select(delta > 0, limit - start, start - limit), 0);
  return ceil_div(distance, abs(clamp(delta, -kFarthest, kFarthest)));
}

Expr count_real_steps(Expr start, Expr limit, Expr delta) {
  const Expr count = max(ceil((limit - start) / delta), 0.0);
  require(count <= static_cast<double>(kMaxSize), "the range is too long, or not a number");
  return cast(count, kInt64);
}

void range(Op& op) {
  const Type type = op.input(0).type();
  const Type wide = is_float(type) ? kFloat64 : kInt64;
  const Expr start = cast(read_scalar(op.input(0)), wide);
  const Expr limit = cast(read_scalar(op.input(1)), wide);
  const Expr delta = cast(read_scalar(op.input(2)), wide);
  require(ne(delta, 0), "delta is 0");
  const Expr count = is_float(type) ? count_real_steps(start, limit, delta)
                                    : count_integer_steps(start, limit, delta);
  Type work = is_float(type) ? type : kInt64;
  if (op.version() >= 27) {
    const Type stash = op.element_type("stash_type");
    if (arithmetic_type(type) != type) work = stash;
    if (is_float(type) && !is_float(work)) refuse("stash_type is {}, expected a float", stash);
  }
  op.set_output(compute({as_size(count, "the length of the range")}, type, [&](const Index& i) {
    return cast(start, work) + cast(i[0], work) * cast(delta, work);
  }));
}

void eye_like(Op& op) {
  const Tensor x = op.input(0);
  require_rank(x, 2, "the input");
  const Type type = op.has("dtype") ? op.element_type("dtype") : x.type();
  const Expr k = clamp(Expr(op.integer("k")), -kMaxSize, kMaxSize);
  op.set_output(compute(x.shape(), type, [&](const Index& i) { return eq(i[1] - i[0], k); }));
}

void one_hot(Op& op) {
  const Tensor indices = op.input(0);
  const Expr depth = as_size(read_integer(op.input(1)), "depth");
  const Tensor values = op.input(2);
  require_shape(values, {2}, "values");
  const int axis = normalize_axis(op.integer("axis"), indices.rank() + 1);
  const bool counts_from_end = op.version() >= 11 && !is_unsigned_integer(indices.type());
  op.set_output(compute(inserted(indices.shape(), axis, depth), values.type(), [&](const Index& i) {
    Expr hot = cast(indices(without(i, axis)), kInt64);
    if (counts_from_end) hot = select(hot < 0, hot + depth, hot);
    return select(eq(hot, i[axis]), values(1), values(0));
  }));
}

const Family kFill([](KernelTable& table) {
  table.add("ConstantOfShape", {9, 20, 21, 23, 24, 25}, constant_of_shape);
  table.add("Range", {11, 27}, range);
  table.add("EyeLike", {9, 22}, eye_like);
  table.add("OneHot", {9, 11}, one_hot);
});

}  // namespace
}  // namespace onnxc::frontend
