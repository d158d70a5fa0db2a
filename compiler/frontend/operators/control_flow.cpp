#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/loop_builder.h"
#include "compiler/frontend/padding.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/sequence_map.h"
#include "compiler/frontend/sequences.h"

namespace onnxc::frontend {
namespace {

Operands input_range(const Op& op, int begin, int end) {
  Operands operands;
  for (int k = begin; k < end; ++k) operands.push_back(input_operand(op, k));
  return operands;
}

void set_outputs(Op& op, const Operands& carried, const Tensors& scanned) {
  int position = 0;
  for (const Operand& value : carried) set_operand(op, position++, value);
  for (const Tensor tensor : scanned) op.set_output(position++, tensor);
}

Tensors stack_each(const Operands& sequences) {
  Tensors tensors;
  for (const Operand& sequence : sequences) tensors.push_back(stack(sequence));
  return tensors;
}

void if_node(Op& op) {
  const OnnxGraph& if_true = graph_attribute(op, "then_branch");
  const OnnxGraph& if_false = graph_attribute(op, "else_branch");
  if (!if_true.inputs.empty() || !if_false.inputs.empty()) refuse("a branch cannot have inputs");
  const Expr condition = read_scalar(op.input(0));
  if (condition.is_constant()) {
    op.importer().inline_graph(proven(condition) ? if_true : if_false, {}, op.node().outputs);
  } else {
    op.importer().branch(condition, if_true, if_false, op.node().outputs);
  }
}

// A body may declare its trip number and condition as vectors of one element.
Operand loop_argument(Expr value, const OnnxGraph& body, size_t position) {
  const bool is_vector = position < body.inputs.size() && body.inputs[position]->type.dims &&
                         body.inputs[position]->type.dims->size() == 1;
  return {full(is_vector ? Shape{1} : Shape(), value.type(), value)};
}

void loop(Op& op) {
  const OnnxGraph& body = graph_attribute(op, "body");
  const Expr trip_limit = op.has_input(0) ? read_scalar(op.input(0)) : Expr(int64_t{INT64_MAX});
  const Expr start = op.has_input(1) ? read_scalar(op.input(1)) : boolean(true);
  const bool ignores_condition = op.has_input(0) && !op.has_input(1);
  const LoopResults results = build_loop(
      trip_limit, start, input_range(op, 2, op.input_count()),
      [&](Expr index, const Operands& carried) {
        Operands arguments = {loop_argument(index, body, 0), loop_argument(boolean(true), body, 1)};
        arguments.insert(arguments.end(), carried.begin(), carried.end());
        Trip trip = import_trip(op, arguments, carried, 1);
        if (ignores_condition) trip.go_on = boolean(true);
        return trip;
      });
  set_outputs(op, results.carried, stack_each(results.collected));
}

// An attribute with an entry for each scan input or output, all 0 by default.
std::vector<int64_t> entries(Op& op, const std::string& name, size_t count) {
  std::vector<int64_t> values = op.integers(name);
  if (values.empty()) return std::vector<int64_t>(count);
  if (values.size() != count) refuse("{} has {} entries, expected {}", name, values.size(), count);
  return values;
}

// Puts the first `length` slices of the first axis in the order that `direction` asks for.
Tensor in_direction(Tensor x, int64_t direction, Expr length) {
  if (direction != 0 && direction != 1) refuse("a direction is {}, expected 0 or 1", direction);
  return direction == 0 ? x : slice(x, 0, length - 1, length, -1);
}

// Walks the first axis of each of `inputs`.
LoopResults scan_first_axis(Op& op, const Operands& states, const Tensors& inputs, Expr length) {
  return build_loop(length, boolean(true), states, [&](Expr index, const Operands& carried) {
    Operands arguments = carried;
    for (const Tensor input : inputs) arguments.push_back({slice_at(input, 0, index)});
    return import_trip(op, arguments, carried, 0);
  });
}

int first_scan_input(Op& op, int first_state) {
  const int64_t count = op.integer("num_scan_inputs");
  if (count < 1 || count > op.input_count() - first_state) {
    refuse("num_scan_inputs is {}, expected 1 to {}", count, op.input_count() - first_state);
  }
  return op.input_count() - static_cast<int>(count);
}

void scan(Op& op) {
  const int state_count = first_scan_input(op, 0);
  const int input_count = op.input_count() - state_count;
  const std::vector<int64_t> axes = entries(op, "scan_input_axes", input_count);
  const std::vector<int64_t> directions = entries(op, "scan_input_directions", input_count);
  Tensors inputs;
  Expr length;
  for (int k = 0; k < input_count; ++k) {
    const Tensor given = op.input(state_count + k);
    const Tensor x = move_axis(given, normalize_axis(axes[k], given.rank()), 0);
    length = k == 0 ? x.dim(0) : require_equal(x.dim(0), length, "the length of a scan input");
    inputs.push_back(in_direction(x, directions[k], x.dim(0)));
  }

  const LoopResults results = scan_first_axis(op, input_range(op, 0, state_count), inputs, length);
  Tensors outputs = stack_each(results.collected);
  const std::vector<int64_t> output_axes = entries(op, "scan_output_axes", outputs.size());
  const std::vector<int64_t> orders = entries(op, "scan_output_directions", outputs.size());
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Tensor ordered = in_direction(outputs[k], orders[k], outputs[k].dim(0));
    outputs[k] = move_axis(ordered, 0, normalize_axis(output_axes[k], ordered.rank()));
  }
  set_outputs(op, results.carried, outputs);
}

Tensor pad_first_axis(Tensor x, Expr length) {
  return pad_with(x, Exprs(x.rank(), 0), with(x.shape(), 0, length), zero_of(x.type()));
}

// Version 8 scans each entry of a batch alone, for as many steps as sequence_lens gives it.
void scan_batch(Op& op) {
  const int first_input = first_scan_input(op, 1);
  const auto directions = entries(op, "directions", op.input_count() - first_input);
  for (int k = 1; k < op.input_count(); ++k) {
    const int least = k < first_input ? 1 : 2;
    if (op.input(k).rank() < least) refuse("input {} must have rank {} or more", k, least);
  }
  const Expr batch = op.input(first_input).dim(0);
  const Expr steps = op.input(first_input).dim(1);
  for (int k = 1; k < op.input_count(); ++k) {
    require_equal(op.input(k).dim(0), batch, text("the batch size of input {}", k));
    if (k >= first_input)
      require_equal(op.input(k).dim(1), steps, text("the length of input {}", k));
  }
  const Tensor lengths = op.input(0);
  if (lengths) require_shape(lengths, {batch}, "sequence_lens");

  const LoopResults results =
      build_loop(batch, boolean(true), {}, [&](Expr entry, const Operands&) {
        const Expr length = lengths ? as_size(let(lengths(entry), "length"), "a length") : steps;
        require(length <= steps, "sequence_lens holds {}, but there are {} steps", {length, steps});
        Operands states;
        Tensors inputs;
        for (int k = 1; k < op.input_count(); ++k) {
          const Tensor x = slice_at(op.input(k), 0, entry);
          if (k < first_input) states.push_back({x});
          if (k >= first_input)
            inputs.push_back(in_direction(x, directions[k - first_input], length));
        }
        const LoopResults one = scan_first_axis(op, states, inputs, length);
        Trip trip;
        for (const Operand& state : one.carried) trip.collected.push_back(state.tensor);
        for (const Tensor x : stack_each(one.collected)) {
          trip.collected.push_back(lengths ? pad_first_axis(x, steps) : x);
        }
        return trip;
      });
  set_outputs(op, {}, stack_each(results.collected));
}

const Family kControlFlow([](KernelTable& table) {
  table.add("If", {1, 11, 13, 16, 19, 21, 23, 24, 25}, if_node);
  table.add("Loop", {1, 11, 13, 16, 19, 21, 23, 24, 25}, loop);
  table.add("Scan", {8}, scan_batch);
  table.add("Scan", {9, 11, 16, 19, 21, 23, 24, 25}, scan);
  table.add("SequenceMap", {17}, sequence_map);
});

}  // namespace
}  // namespace onnxc::frontend
