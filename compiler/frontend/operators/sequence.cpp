#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/sequences.h"

namespace onnxc::frontend {
namespace {

// A position that may count from the end. With `past_end`, the length itself is one too.
Expr normalize_position(Expr position, Expr length, bool past_end = false) {
  require(position >= -length && (past_end ? position <= length : position < length),
          "position {} is out of range for a sequence of length {}", {position, length});
  return select(position < 0, position + length, position);
}

// Input 0, whose elements' rank output 0 may have to tell.
Operand ranked_sequence(const Op& op, int added_axes = 0) {
  Operand sequence = input_operand(op, 0);
  if (op.has_output(0)) assume_rank(sequence, op.node().outputs[0]->type, added_axes);
  return sequence;
}

void sequence_empty(Op& op) {
  const Type type = op.has("dtype") ? op.element_type("dtype") : kFloat32;
  set_operand(op, 0, empty_sequence(type, std::nullopt));
}

void sequence_construct(Op& op) {
  Operand sequence = empty_sequence(op.input(0).type(), std::nullopt);
  for (const Tensor element : op.inputs()) sequence = insert(sequence, element);
  set_operand(op, 0, sequence);
}

void sequence_insert(Op& op) {
  const Operand sequence = input_operand(op, 0);
  Expr position;
  if (op.has_input(2)) {
    position = normalize_position(read_integer(op.input(2)), length_of(sequence), true);
  }
  set_operand(op, 0, insert(sequence, op.input(1), position));
}

void sequence_erase(Op& op) {
  const Operand sequence = input_operand(op, 0);
  const Expr position = op.has_input(1) ? read_integer(op.input(1)) : Expr(-1);
  set_operand(op, 0, erase(sequence, normalize_position(position, length_of(sequence))));
}

void sequence_at(Op& op) {
  const Operand sequence = ranked_sequence(op);
  const Expr position = normalize_position(read_integer(op.input(1)), length_of(sequence));
  op.set_output(element_of(sequence, position));
}

void sequence_length(Op& op) { op.set_output(scalar_tensor(length_of(input_operand(op, 0)))); }

void concat_from_sequence(Op& op) {
  const int added_axes = op.flag("new_axis") ? 1 : 0;
  const Operand sequence = ranked_sequence(op, added_axes);
  const int rank = static_cast<int>(known_sizes(sequence).size()) + added_axes;
  const int axis = normalize_axis(op.integer("axis"), rank);
  op.set_output(added_axes ? move_axis(stack(sequence), 0, axis) : concatenate(sequence, axis));
}

// Parts of the `sizes` given, or else of `chunk` each but for the last.
Operand split_at_run_time(Tensor x, int axis, Expr length, Expr chunk, Tensor sizes) {
  CallBuilder call("sequence", "split", {x.type()});
  call.where().input("input", x).list("shape", x.shape()).scalar("axis", axis);
  call.scalar("length", length).scalar("chunk", chunk).host_input("sizes", sizes);
  Value* sequence = new_sequence(x.type(), with(x.shape(), axis, Expr()));
  call.output("sequence", sequence);
  call.finish();
  return {.tensor = sequence, .length = length};
}

bool is_short(Expr length) { return proven(length <= kMaxKnownItems) && length.is_constant(); }

Operand split_into_chunks(Tensor x, int axis, Expr chunk) {
  require(chunk > 0, "split is {}, expected a positive number", {chunk});
  const Expr extent = x.dim(axis);
  chunk = clamp(chunk, 1, kMaxSize);
  const Expr length = ceil_div(extent, chunk);
  if (proven(eq(extent % chunk, 0))) {
    const Shape parted = inserted(with(x.shape(), axis, chunk), axis, length);
    return unstack(move_axis(reshape(x, parted), axis, 0));
  }
  Operand sequence = split_at_run_time(x, axis, length, chunk, {});
  if (!is_short(length)) return sequence;
  sequence.items.emplace();
  for (int64_t k = 0; k < *length.as_integer(); ++k) {
    sequence.items->push_back(slice(x, axis, k * chunk, min(chunk, extent - k * chunk)));
  }
  return sequence;
}

Operand split_into_sizes(Tensor x, int axis, Tensor sizes) {
  require_rank(sizes, 1, "split");
  Operand sequence = split_at_run_time(x, axis, sizes.dim(0), 0, cast(sizes, kInt64));
  if (!is_short(sizes.dim(0))) return sequence;
  Exprs starts = {0};
  Exprs counts;
  for (const Expr size : read_integers(sizes)) {
    counts.push_back(as_size(size, "a size in split"));
    starts.push_back(starts.back() + counts.back());
  }
  require_equal(starts.back(), x.dim(axis), "the sum of split");
  sequence.items.emplace();
  for (size_t k = 0; k < counts.size(); ++k) {
    sequence.items->push_back(slice(x, axis, starts[k], counts[k]));
  }
  return sequence;
}

Operand split_to_sequence(Op& op) {
  const Tensor x = op.input(0);
  const Tensor split = op.input(1);
  const int axis = normalize_axis(op.integer("axis"), x.rank());
  const bool keeps_axis = op.flag("keepdims");
  if (!split) return keeps_axis ? split_into_chunks(x, axis, 1) : unstack(move_axis(x, axis, 0));
  if (split.rank() == 0) return split_into_chunks(x, axis, read_integer(split));
  return split_into_sizes(x, axis, split);
}

const Family kSequences([](KernelTable& table) {
  table.add("SequenceEmpty", {11}, sequence_empty);
  table.add("SequenceConstruct", {11}, sequence_construct);
  table.add("SequenceInsert", {11}, sequence_insert);
  table.add("SequenceErase", {11}, sequence_erase);
  table.add("SequenceAt", {11}, sequence_at);
  table.add("SequenceLength", {11}, sequence_length);
  table.add("ConcatFromSequence", {11}, concat_from_sequence);
  table.add("SplitToSequence", {11, 24}, [](Op& op) { set_operand(op, 0, split_to_sequence(op)); });
});

}  // namespace
}  // namespace onnxc::frontend
