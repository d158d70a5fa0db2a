#include "compiler/frontend/parameters.h"

#include "compiler/frontend/model.h"
#include "compiler/support/strings.h"

namespace onnxc::frontend {

Tensor with_length(Tensor list, std::optional<int> implied) {
  if (!has_open_length(list) || !(implied >= 0)) return list;
  require(eq(list.count(), *implied), "a list has {} values, expected {}",
          {list.count(), *implied});
  return reshape(list, {*implied});
}

Exprs read_by_axis(Tensor axes, Tensor values, int rank, Expr unlisted) {
  require_rank(axes, 1, "axes");
  require_shape(values, axes.shape(), "a list that goes with axes");
  require(axes.count() <= rank, "{} axes are listed for rank {}", {axes.count(), rank});
  if (rank == 0) return {};
  return read(scatter(full({rank}, kInt64, unlisted), axes.shape(), [&](const Index& i) {
    return Write{{checked_index(axes(i), rank)}, cast(values(i), kInt64)};
  }));
}

std::optional<int> declared_output_rank(const Op& op) {
  const OnnxValue* output = op.node().outputs[0];
  if (output == nullptr || !output->type.dims) return std::nullopt;
  return static_cast<int>(output->type.dims->size());
}

std::optional<Exprs> read_list(Op& op, const std::string& name, int position,
                               std::optional<int> implied_length) {
  if (op.has(name)) return to_exprs(op.integers(name));
  if (op.has_input(position)) return read_integers(with_length(op.input(position), implied_length));
  return std::nullopt;
}

Expr read_integer(Tensor tensor) { return cast(read_scalar(tensor), kInt64); }

void require_length(const Exprs& list, int length, const std::string& what) {
  if (std::ssize(list) != length)
    refuse("{} has {} values, expected {}", what, list.size(), length);
}

Expr only_element(Tensor tensor, const std::string& what) {
  require_equal(tensor.count(), 1, "the element count of " + what);
  return tensor(Index(tensor.rank(), 0));
}

Expr zero_of(Type type) {
  if (type == kString) return constant_tensor(Constant::of_strings({}, {""}))();
  return cast(Expr(0), type);
}

Shape as_shape(const Exprs& sizes, const std::string& what) {
  Shape shape;
  Expr count = 1.0;  // a float cannot wrap
  for (const Expr size : sizes) {
    shape.push_back(as_size(size, "a size in " + what));
    const bool is_shape_expression = !size.is_constant() && shape.back() == size;
    if (!is_shape_expression) count = count * cast(max(shape.back(), 1), kFloat64);
  }
  require(count <= static_cast<double>(kMaxSize), what + " describes too many elements");
  return shape;
}

Expr as_axis(Expr axis, int rank) {
  if (const auto known = axis.as_integer()) return normalize_axis(*known, rank);
  if (rank == 0) refuse("a tensor of rank 0 has no axis");
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", {axis, rank});
  return let(select(axis < 0, axis + rank, axis), "axis", {0, rank - 1});
}

int read_choice(Op& op, const std::string& name, std::initializer_list<const char*> choices) {
  const std::string value = op.string(name);
  const std::vector<std::string> names(choices.begin(), choices.end());
  for (int k = 0; k < std::ssize(names); ++k) {
    if (names[k] == value) return k;
  }
  refuse("{} is '{}', expected one of {}", name, value, join(names));
}

AxisList::AxisList(const Exprs& axes, int rank) {
  if (std::ssize(axes) > rank) refuse("{} axes are listed for rank {}", axes.size(), rank);
  for (const Expr listed : axes) {
    const Expr axis = as_axis(listed, rank);
    for (const Expr earlier : axes_) require(ne(axis, earlier), "axis {} is listed twice", {axis});
    axes_.push_back(axis);
  }
}

AxisList AxisList::first(int count, int rank) {
  Exprs axes;
  for (int axis = 0; axis < count; ++axis) axes.push_back(axis);
  return {axes, rank};
}

Expr AxisList::contains(int axis) const {
  Expr found = boolean(false);
  for (const Expr listed : axes_) found = found || eq(listed, axis);
  return found;
}

Expr AxisList::value_for(int axis, const Exprs& values, Expr unlisted) const {
  Expr value = unlisted;
  for (int k = 0; k < size(); ++k) value = select(eq(axes_[k], axis), values[k], value);
  return value;
}

Shape remaining_sizes(const Shape& sizes, const Exprs& dropped, int rank) {
  Shape remaining(rank, 1);
  Expr position = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    for (int k = 0; k < rank; ++k) {
      remaining[k] =
          select(logical_not(dropped[axis]) && eq(position, k), sizes[axis], remaining[k]);
    }
    position = position + select(dropped[axis], 0, 1);
  }
  return remaining;
}

Shape around_axis(const Shape& shape, Expr axis) {
  Expr outer = 1;
  Expr inner = 1;
  for (int k = 0; k < std::ssize(shape); ++k) {
    outer = outer * select(k < axis, shape[k], 1);
    inner = inner * select(k > axis, shape[k], 1);
  }
  return {outer, pick(shape, axis), inner};
}

}  // namespace onnxc::frontend
