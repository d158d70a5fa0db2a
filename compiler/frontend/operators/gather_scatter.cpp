// Operators that read or write at positions taken from a tensor.

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

// A position on `axis` of x, for each of `uses` elements.
Expr position_on(Tensor x, int axis, Expr index, Expr uses) {
  const Expr size = x.dim(axis);
  index = cast(index, kInt64);
  if (index->has_load || !index->variables.empty()) {
    require(size > 0 || eq(uses, 0), "an index points into axis {}, which is empty", {axis});
    return checked_index(index, size);
  }
  // Checked once on the host, this leaves a plain view.
  require((index >= -size && index < size) || eq(uses, 0),
          "index {} is out of range for axis {} of size {}", {index, axis, size});
  return select(index < 0, index + size, index);
}

void gather(Op& op) {
  const Tensor x = op.input(0);
  const Tensor indices = op.input(1);
  const int axis = normalize_axis(op.integer("axis"), x.rank());
  const int after = axis + indices.rank();
  const Shape shape = joined(joined(subrange(x.shape(), 0, axis), indices.shape()),
                             subrange(x.shape(), axis + 1, x.rank()));
  op.set_output(compute(shape, x.type(), [&](const Index& i) {
    const Expr position = position_on(x, axis, indices(subrange(i, axis, after)), product(shape));
    const Index rest = subrange(i, after, static_cast<int>(i.size()));
    return x(joined(joined(subrange(i, 0, axis), {position}), rest));
  }));
}

// The addressing of GatherElements and ScatterElements: an index replaces one coordinate.
class ElementAddress {
 public:
  explicit ElementAddress(Op& op)
      : x_(op.input(0)),
        indices_(op.input(1)),
        axis_(normalize_axis(op.integer("axis"), x_.rank())) {
    require_rank(indices_, x_.rank(), "indices");
    for (int axis = 0; axis < x_.rank(); ++axis) {
      if (axis == axis_) continue;
      require(indices_.dim(axis) <= x_.dim(axis), "indices has size {} on axis {}, but data has {}",
              {indices_.dim(axis), axis, x_.dim(axis)});
    }
  }

  const Shape& domain() const { return indices_.shape(); }
  Index operator()(const Index& i) const {
    return with(i, axis_, position_on(x_, axis_, indices_(i), indices_.count()));
  }

 private:
  Tensor x_;
  Tensor indices_;
  int axis_;
};

// The addressing of GatherND and ScatterND: a tuple of indices selects a slice.
class SliceAddress {
 public:
  explicit SliceAddress(Op& op) : x_(op.input(0)), indices_(op.input(1)) {
    const int64_t batch_dims = op.integer_or("batch_dims", 0);
    if (batch_dims < 0 || batch_dims >= std::min(x_.rank(), indices_.rank())) {
      refuse("batch_dims is {}, but data has rank {} and indices rank {}", batch_dims, x_.rank(),
             indices_.rank());
    }
    batch_rank_ = static_cast<int>(batch_dims);
    const std::optional<int64_t> depth = indices_.dim(-1).as_integer();
    if (!depth) refuse("the last size of indices must be fixed, since it decides a rank");
    if (*depth > x_.rank() - batch_rank_) {
      refuse("indices address {} axes, but data has {}", *depth, x_.rank() - batch_rank_);
    }
    depth_ = static_cast<int>(*depth);
    for (int axis = 0; axis < batch_rank_; ++axis) {
      require_equal(indices_.dim(axis), x_.dim(axis), text("indices' size on batch axis {}", axis));
    }
  }

  Shape domain() const {
    return joined(without(indices_.shape(), indices_.rank() - 1),
                  subrange(x_.shape(), batch_rank_ + depth_, x_.rank()));
  }

  Index operator()(const Index& i) const {
    const Index tuple = subrange(i, 0, indices_.rank() - 1);
    Index address = subrange(i, 0, batch_rank_);
    for (int k = 0; k < depth_; ++k) {
      const Expr index = indices_(joined(tuple, {k}));
      address.push_back(position_on(x_, batch_rank_ + k, index, product(domain())));
    }
    return joined(address, subrange(i, indices_.rank() - 1, static_cast<int>(i.size())));
  }

 private:
  Tensor x_;
  Tensor indices_;
  int batch_rank_ = 0;
  int depth_ = 0;
};

template <class Address>
void gather_by(Op& op) {
  const Tensor x = op.input(0);
  const Address address(op);
  op.set_output(compute(address.domain(), x.type(), [&](const Index& i) { return x(address(i)); }));
}

std::optional<Primitive> read_reduction(Op& op, Type type) {
  if (op.version() < 16) return std::nullopt;
  const int choice = op.version() < 18
                         ? read_choice(op, "reduction", {"none", "add", "mul"})
                         : read_choice(op, "reduction", {"none", "add", "mul", "max", "min"});
  if (choice == 0) return std::nullopt;
  if (type == kString) refuse("strings have no reduction");
  using enum Primitive;
  constexpr Primitive kOfNumbers[] = {kAdd, kMul, kMax, kMin};
  constexpr Primitive kOfBooleans[] = {kMax, kMin, kMax, kMin};
  return (type == kBool ? kOfBooleans : kOfNumbers)[choice - 1];
}

template <class Address>
void scatter_by(Op& op) {
  const Tensor x = op.input(0);
  const Tensor updates = op.input(2);
  const Address address(op);
  require_shape(updates, address.domain(), "updates");
  const auto write = [&](const Index& i) { return Write{address(i), updates(i)}; };
  op.set_output(scatter(x, address.domain(), write, read_reduction(op, x.type())));
}

void tensor_scatter(Op& op) {
  const Tensor cache = op.input(0);
  const Tensor update = op.input(1);
  const Tensor starts = op.input(2);
  const int axis = normalize_axis(op.integer("axis"), cache.rank());
  if (axis == 0) refuse("axis 0 is the batch, not the sequence");
  const bool circular = read_choice(op, "mode", {"linear", "circular"}) == 1;
  require_rank(update, cache.rank(), "update");
  // A model may leave open for its caches the sizes that the update fixes.
  Shape shape = require_shape(update, with(cache.shape(), axis, update.dim(axis)), "update");
  shape[axis] = cache.dim(axis);
  const Tensor initial = shape == cache.shape() ? cache : compute(shape, cache.type(), cache);
  const Expr capacity = cache.dim(axis);
  require(update.dim(axis) <= capacity, "an update of length {} does not fit a cache of length {}",
          {update.dim(axis), capacity});
  if (starts) require_shape(starts, {cache.dim(0)}, "write_indices");
  op.set_output(scatter(initial, update.shape(), [&](const Index& i) {
    if (!starts) return Write{i, update(i)};
    const Expr position = circular ? (floor_mod(starts(i[0]), capacity) + i[axis]) % capacity
                                   : checked_index(starts(i[0]) + i[axis], capacity);
    return Write{with(i, axis, position), update(i)};
  }));
}

const Family kGatherScatter([](KernelTable& table) {
  table.add("Gather", {1, 11, 13}, gather);
  table.add("GatherElements", {11, 13}, gather_by<ElementAddress>);
  table.add("GatherND", {11, 12, 13}, gather_by<SliceAddress>);
  table.add("Scatter", {9, 11}, scatter_by<ElementAddress>);
  table.add("ScatterElements", {11, 13, 16, 18}, scatter_by<ElementAddress>);
  table.add("ScatterND", {11, 13, 16, 18}, scatter_by<SliceAddress>);
  table.add("TensorScatter", {24}, tensor_scatter);
});

}  // namespace
}  // namespace onnxc::frontend
