#include "compiler/ir/tensor_ops.h"

#include <algorithm>
#include <span>

#include "compiler/ir/patterns.h"

namespace onnxc::ir {
namespace {

// Whether `size` came from broadcasting `part` with something.
bool absorbs(Expr size, Expr part) {
  if (size == part) return true;
  return size->kind == Kind::kSelect && size->operands[0] == eq(size->operands[2], 1) &&
         (absorbs(size->operands[1], part) || absorbs(size->operands[2], part));
}

// min(size, limit) is 1 only when `size` is, as when a table of positions is cut to an input.
bool is_capped(Expr capped, Expr size) {
  if (!is_apply(capped, Primitive::kMin)) return false;
  const Exprs& pair = capped->operands;
  return (pair[0] == size && pair[1]->bounds.low > 1) ||
         (pair[1] == size && pair[0]->bounds.low > 1);
}

Expr broadcast_sizes(Expr a, Expr b) {
  if (b.as_integer() == 1 || absorbs(a, b)) return a;
  if (a.as_integer() == 1 || absorbs(b, a)) return b;
  require(eq(a, b) || eq(a, 1) || eq(b, 1), "sizes {} and {} do not broadcast", {a, b});
  if (proven(ne(a, 1)) || is_capped(b, a)) return a;
  if (proven(ne(b, 1)) || is_capped(a, b)) return b;
  if (created_before(b, a)) std::swap(a, b);
  return select(eq(a, 1), b, a);
}

Expr concat_element(std::span<const Tensor> parts, const Exprs& starts, const Index& index,
                    int axis, size_t begin, size_t end) {
  if (end - begin == 1) return parts[begin](with(index, axis, index[axis] - starts[begin]));
  const size_t middle = (begin + end) / 2;
  const Expr front = concat_element(parts, starts, index, axis, begin, middle);
  const Expr back = concat_element(parts, starts, index, axis, middle, end);
  return select(index[axis] < starts[middle], front, back);
}

// `shape` gives the sizes of the other axes. Many parts are joined in groups first, which bounds
// the size of a formula and the parameters of a kernel.
Tensor join_along(std::span<const Tensor> parts, int axis, const Shape& shape) {
  constexpr size_t kMaxParts = 64;
  if (parts.size() == 1) return parts.front();
  if (parts.size() > kMaxParts) {
    Tensors groups;
    for (size_t first = 0; first < parts.size(); first += kMaxParts) {
      const size_t count = std::min(kMaxParts, parts.size() - first);
      groups.push_back(join_along(parts.subspan(first, count), axis, shape));
    }
    return join_along(groups, axis, shape);
  }
  Exprs starts = {0};
  for (const Tensor part : parts) starts.push_back(starts.back() + part.dim(axis));
  return compute(with(shape, axis, starts.back()), parts.front().type(), [&](const Index& index) {
    return concat_element(parts, starts, index, axis, 0, parts.size());
  });
}

}  // namespace

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    const size_t skipped = result.size() - shape.size();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      result[skipped + axis] = broadcast_sizes(result[skipped + axis], shape[axis]);
    }
  }
  return result;
}

void require_broadcast(const Shape& shape, const Shape& target, const std::string& what) {
  if (shape.size() > target.size()) {
    refuse("{} of shape {} does not broadcast to {}", what, to_string(shape), to_string(target));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr wanted = target[target.size() - shape.size() + axis];
    require(eq(shape[axis], wanted) || eq(shape[axis], 1),
            text("dimension {} of {} is {{}}, expected {{}} or 1", axis, what),
            {shape[axis], wanted});
  }
}

Expr broadcast_load(Tensor tensor, const Index& index, const Shape& target) {
  const int skipped = static_cast<int>(target.size()) - tensor.rank();
  ensure(skipped >= 0, "broadcast to a lower rank");
  Index own = subrange(index, skipped, static_cast<int>(index.size()));
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Expr size = tensor.dim(axis);
    const Expr wanted = target[skipped + axis];
    if (size != wanted && !is_capped(size, wanted))
      own[axis] = own[axis] * cast(ne(size, 1), kInt64);
  }
  return tensor(own);
}

Tensor broadcast_to(Tensor tensor, const Shape& target) {
  if (tensor.shape() == target) return tensor;
  return compute(target, tensor.type(),
                 [&](const Index& index) { return broadcast_load(tensor, index, target); });
}

Tensor map(Tensor x, Type type, FunctionRef<Expr(Expr)> formula) {
  return compute(x.shape(), type, [&](const Index& index) { return formula(x(index)); });
}

Tensor map(Tensor a, Tensor b, Type type, FunctionRef<Expr(Expr, Expr)> formula) {
  return map(Tensors{a, b}, type, [&](const Exprs& pair) { return formula(pair[0], pair[1]); });
}

Tensor map(const Tensors& operands, Type type, FunctionRef<Expr(const Exprs&)> formula) {
  std::vector<Shape> shapes;
  for (const Tensor operand : operands) shapes.push_back(operand.shape());
  const Shape shape = broadcast_shapes(shapes);
  return compute(shape, type, [&](const Index& index) {
    Exprs elements;
    for (const Tensor operand : operands) elements.push_back(broadcast_load(operand, index, shape));
    return formula(elements);
  });
}

Tensor cast(Tensor x, Type type) {
  return x.type() == type ? x : map(x, type, [](Expr element) { return element; });
}

// Axes are matched in the smallest groups of equal size: each further one costs a division.
Index reshaped_index(const Index& index, const Shape& to, const Shape& from) {
  const int from_rank = static_cast<int>(from.size());
  const int to_rank = static_cast<int>(to.size());
  const auto group = [&](int from_begin, int from_end, int to_begin, int to_end) {
    const Expr offset = flatten(subrange(index, to_begin, to_end), subrange(to, to_begin, to_end));
    return unflatten(offset, subrange(from, from_begin, from_end));
  };
  // Matching from the end stays right when a size is only known to agree at run time.
  Index result;
  int from_end = from_rank;
  int to_end = to_rank;
  for (int from_begin = from_rank - 1; from_begin > 0; --from_begin) {
    const Expr size = product(subrange(from, from_begin, from_end));
    for (int to_begin = to_end; to_begin >= 0; --to_begin) {
      if (product(subrange(to, to_begin, to_end)) != size) continue;
      result = joined(group(from_begin, from_end, to_begin, to_end), result);
      from_end = from_begin;
      to_end = to_begin;
      break;
    }
  }
  return joined(group(0, from_end, 0, to_end), result);
}

Tensor reshape(Tensor x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return compute(shape, x.type(),
                 [&](const Index& index) { return x(reshaped_index(index, shape, x.shape())); });
}

Tensor transpose(Tensor x, const std::vector<int>& order) {
  ensure(std::ssize(order) == x.rank(), "a permutation does not match its tensor's rank");
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (const int axis : order) shape.push_back(x.dim(axis));
  return compute(shape, x.type(), [&](const Index& index) {
    Index source(index.size());
    for (size_t k = 0; k < order.size(); ++k) source[order[k]] = index[k];
    return x(source);
  });
}

Tensor slice(Tensor x, int axis, Expr start, Expr count, Expr step) {
  if (start.as_integer() == 0 && count == x.dim(axis) && step.as_integer() == 1) return x;
  return compute(with(x.shape(), axis, count), x.type(), [&](const Index& index) {
    return x(with(index, axis, start + index[axis] * step));
  });
}

Tensor concat(const Tensors& parts, int axis) {
  ensure(!parts.empty(), "concatenation of nothing");
  Shape shape = parts.front().shape();
  Tensors filled;
  for (size_t k = 0; k < parts.size(); ++k) {
    if (parts[k].rank() != std::ssize(shape)) {
      refuse("input {} has rank {}, expected {}", k, parts[k].rank(), shape.size());
    }
    for (int other = 0; other < parts[k].rank(); ++other) {
      if (other == axis) continue;
      shape[other] = require_equal(parts[k].dim(other), shape[other],
                                   text("dimension {} of input {}", other, k));
    }
    if (parts[k].dim(axis).as_integer() != 0) filled.push_back(parts[k]);
  }
  return filled.empty() ? parts.front() : join_along(filled, axis, shape);
}

Tensor reduce_axes(Primitive combine, Tensor x, const Exprs& reduced) {
  Shape kept;
  Shape summed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    kept.push_back(select(reduced[axis], 1, x.dim(axis)));
    summed.push_back(select(reduced[axis], x.dim(axis), 1));
  }
  return compute(kept, arithmetic_type(x.type()), [&](const Index& outer) {
    return reduce(combine, summed, [&](const Index& inner) {
      Index index;
      for (int axis = 0; axis < x.rank(); ++axis) index.push_back(outer[axis] + inner[axis]);
      return x(index);
    });
  });
}

Tensor reduce_axes(Primitive combine, Tensor x, const std::vector<int>& axes) {
  Exprs reduced(x.rank(), boolean(false));
  for (const int axis : axes) reduced.at(axis) = boolean(true);
  return reduce_axes(combine, x, reduced);
}

Exprs with(Exprs items, int position, Expr item) {
  items.at(position) = item;
  return items;
}

Exprs without(Exprs items, int position) {
  ensure(position >= 0 && position < std::ssize(items), "position out of range");
  items.erase(items.begin() + position);
  return items;
}

Exprs inserted(Exprs items, int position, Expr item) {
  ensure(position >= 0 && position <= std::ssize(items), "position out of range");
  items.insert(items.begin() + position, item);
  return items;
}

Exprs subrange(const Exprs& items, int begin, int end) {
  ensure(0 <= begin && begin <= end && end <= std::ssize(items), "range out of bounds");
  return {items.begin() + begin, items.begin() + end};
}

Exprs joined(Exprs front, const Exprs& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace onnxc::ir
