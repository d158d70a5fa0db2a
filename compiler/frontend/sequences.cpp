#include "compiler/frontend/sequences.h"

#include <algorithm>

#include "compiler/ir/tensor_ops.h"

namespace onnxc::frontend {

using namespace ir;

namespace {

CallBuilder sequence_call(const char* kernel, const Operand& sequence) {
  return {"sequence", kernel, {sequence.tensor.type()}};
}

// Asks `kernel` for one size; `position` is for the kernel that takes one.
Expr query_size(const char* kernel, const Operand& sequence, int axis, Expr position = {}) {
  CallBuilder call = sequence_call(kernel, sequence);
  call.where().input("sequence", sequence.tensor);
  call.scalar("rank", std::ssize(known_sizes(sequence))).scalar("axis", axis);
  if (position) call.scalar("position", position);
  const Expr size = call.scalar_output("size", new_size("size"));
  call.finish();
  return size;
}

// The sizes that all elements are required to share, but for their total along `summed_axis`.
Shape common_sizes(const Operand& sequence, std::optional<int> summed_axis = std::nullopt) {
  Shape shape = known_sizes(sequence);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!exists(shape[axis])) {
      shape[axis] = query_size(axis == summed_axis ? "total_size" : "common_size", sequence, axis);
    } else if (axis == summed_axis) {
      shape[axis] = as_size(shape[axis] * length_of(sequence), "the joined size");
    }
  }
  return shape;
}

Tensor join_elements(const Operand& sequence, const Shape& shape, int axis) {
  CallBuilder call = sequence_call("join_elements", sequence);
  call.where().input("sequence", sequence.tensor);
  call.scalar("rank", std::ssize(known_sizes(sequence)));
  call.scalar("rows", product(subrange(shape, 0, axis))).scalar("count", product(shape));
  const Tensor joined = call.output("output", sequence.tensor.type(), shape);
  call.finish();
  return joined;
}

std::optional<Shape> sizes_after_insert(const Operand& sequence, Tensor element) {
  if (has_no_elements(sequence)) return element.shape();
  if (!sequence.tensor->has_rank || sequence.tensor.rank() != element.rank()) return std::nullopt;
  Shape shape = sequence.tensor.shape();
  for (int axis = 0; axis < element.rank(); ++axis) {
    if (shape[axis] != element.dim(axis)) shape[axis] = {};
  }
  return shape;
}

bool has_items(const Operand& sequence) { return sequence.items && !sequence.items->empty(); }

}  // namespace

Expr length_of(const Operand& sequence) {
  if (sequence.length) return sequence.length;
  CallBuilder call = sequence_call("sequence_length", sequence);
  call.input("sequence", sequence.tensor);
  const Expr length = call.scalar_output("length", new_size("length"));
  call.finish();
  return length;
}

Shape known_sizes(const Operand& sequence) {
  if (sequence.tensor->has_rank) return sequence.tensor.shape();
  if (!sequence.expected_rank) {
    refuse("the rank of the sequence's elements is unknown or varies, and none is declared");
  }
  return Shape(*sequence.expected_rank);
}

void assume_rank(Operand& sequence, const OnnxType& declared_element, int added_axes) {
  if (!declared_element.dims || std::ssize(*declared_element.dims) < added_axes) return;
  sequence.expected_rank = std::ssize(*declared_element.dims) - added_axes;
}

Shape shape_at(const Operand& sequence, Expr position) {
  Shape shape = known_sizes(sequence);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!exists(shape[axis])) shape[axis] = query_size("element_size", sequence, axis, position);
  }
  return shape;
}

Tensor element_of(const Operand& sequence, Expr position) {
  if (has_items(sequence) && position.is_constant())
    return sequence.items->at(*position.as_integer());
  if (sequence.stacked) return slice_at(sequence.stacked, 0, position);
  const Shape shape = shape_at(sequence, position);
  CallBuilder call = sequence_call("copy_element", sequence);
  call.where().input("sequence", sequence.tensor);
  call.scalar("rank", std::ssize(shape)).scalar("position", position);
  const Tensor element = call.output("output", sequence.tensor.type(), shape);
  call.finish();
  return element;
}

Operand insert(const Operand& sequence, Tensor element, Expr position) {
  if (element.type() != sequence.tensor.type()) {
    refuse("a tensor of {} cannot join a sequence of {}", element.type(), sequence.tensor.type());
  }
  CallBuilder call = sequence_call("insert_element", sequence);
  Operand result{call.update("sequence", sequence.tensor)};
  const std::optional<Shape> sizes = sizes_after_insert(sequence, element);
  result.tensor->is_sequence = true;
  result.tensor->has_rank = sizes.has_value();
  result.tensor->shape = sizes.value_or(Shape());
  call.input("element", element).list("shape", element.shape());
  if (position) call.scalar("position", position);
  call.finish();

  if (sequence.length) result.length = sequence.length + 1;
  const Expr place = position ? position : sequence.length;
  if (sequence.items && std::ssize(*sequence.items) < kMaxKnownItems && place.is_constant()) {
    result.items = sequence.items;
    result.items->insert(result.items->begin() + *place.as_integer(), element);
  }
  return result;
}

Operand erase(const Operand& sequence, Expr position) {
  CallBuilder call = sequence_call("erase_element", sequence);
  Operand result{call.update("sequence", sequence.tensor)};
  call.scalar("position", position).finish();

  if (sequence.length) result.length = max(sequence.length - 1, 0);
  if (sequence.items && position.is_constant()) {
    result.items = sequence.items;
    result.items->erase(result.items->begin() + *position.as_integer());
  }
  return result;
}

Tensor stack(const Operand& sequence) {
  if (sequence.stacked) return sequence.stacked;
  if (!has_items(sequence)) {
    return join_elements(sequence, inserted(common_sizes(sequence), 0, length_of(sequence)), 0);
  }
  Tensors parts;
  for (const Tensor item : *sequence.items) {
    parts.push_back(reshape(item, inserted(item.shape(), 0, 1)));
  }
  return concat(parts, 0);
}

Operand unstack(Tensor stacked) {
  const Shape shape = without(stacked.shape(), 0);
  CallBuilder call("sequence", "unstack", {stacked.type()});
  call.input("stacked", stacked).scalar("length", stacked.dim(0)).list("shape", shape);
  const Tensor sequence = call.output("sequence", new_sequence(stacked.type(), shape));
  call.finish();
  return {.tensor = sequence, .length = stacked.dim(0), .stacked = stacked};
}

Tensor concatenate(const Operand& sequence, int axis) {
  if (has_items(sequence)) return concat(*sequence.items, axis);
  const Shape shape = common_sizes(sequence, axis);
  if (std::ranges::all_of(known_sizes(sequence), exists)) {
    return reshape(move_axis(stack(sequence), 0, axis), shape);
  }
  return join_elements(sequence, shape, axis);
}

Tensor slice_at(Tensor x, int axis, Expr position) {
  return compute(without(x.shape(), axis), x.type(),
                 [&](const Index& index) { return x(inserted(index, axis, position)); });
}

Tensor move_axis(Tensor x, int from, int to) {
  if (from == to) return x;
  std::vector<int> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

}  // namespace onnxc::frontend
