#include "compiler/frontend/sequence_map.h"

#include <algorithm>

#include "compiler/frontend/carried.h"
#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/loop_builder.h"
#include "compiler/frontend/sequences.h"

namespace onnxc::frontend {
namespace {

// Where several inputs end each other's groups, this bounds the search for each one's end.
constexpr int64_t kMaxSharedGroup = 4096;
// Of one input. A CPU's group stays in its cache, and a GPU's fills the GPU.
constexpr int64_t kCpuGroupBytes = 1 << 17;
constexpr int64_t kGpuGroupBytes = 1 << 25;

bool targets_gpu() { return Program::current().options.target == Target::kCuda; }

bool has_product(const OnnxGraph& body) {
  return std::ranges::any_of(body.nodes, [](const OnnxNode& node) {
    return node.op_type == "MatMul" || node.op_type == "Gemm" || node.op_type == "Conv";
  });
}

bool is_sequence(const Operand& input) { return input.tensor->is_sequence; }

bool may_be_ragged(const Operand& input) {
  return is_sequence(input) && !std::ranges::all_of(known_sizes(input), exists);
}

Operands map_elements(Op& op, const Operands& inputs, Expr length) {
  const auto trip = [&](Expr index, const Operands&) {
    Operands arguments;
    for (const Operand& input : inputs) {
      arguments.push_back(is_sequence(input) ? Operand{element_of(input, index)} : input);
    }
    return import_trip(op, arguments, {}, 0);
  };
  return build_loop(length, boolean(true), {}, trip).collected;
}

// `kernel` is one of the two that move elements by the shapes of `key`.
Operand reordered(const char* kernel, const Operand& key, const Operand& from) {
  CallBuilder call("sequence", kernel, {from.tensor.type()});
  call.input("key", key.tensor).input("from", from.tensor);
  Value* sequence = new_sequence(from.tensor.type(), element_shape(from.tensor));
  call.output("sequence", sequence);
  call.finish();
  return {.tensor = sequence, .length = key.length, .expected_rank = from.expected_rank};
}

// How many elements from `start` on have one shape, in each input.
Expr count_alike(const Operands& inputs, Expr start, Expr length) {
  Expr count = length - start;
  if (std::ranges::count_if(inputs, is_sequence) > 1) count = min(count, kMaxSharedGroup);
  for (const Operand& input : inputs) {
    if (!is_sequence(input)) continue;
    CallBuilder call("sequence", "count_alike", {input.tensor.type()});
    call.input("sequence", input.tensor).scalar("start", start).scalar("most", count);
    call.scalar("most_bytes", targets_gpu() ? kGpuGroupBytes : kCpuGroupBytes);
    count = call.scalar_output("count", new_symbol(kInt64, "alike", {1, kMaxSize}));
    call.finish();
  }
  return count;
}

Tensor stack_range(const Operand& sequence, Expr start, Expr count) {
  const Shape shape = inserted(shape_at(sequence, start), 0, count);
  CallBuilder call("sequence", "stack_range", {sequence.tensor.type()});
  call.where().input("sequence", sequence.tensor).scalar("rank", std::ssize(shape) - 1);
  call.scalar("start", start).scalar("count", count);
  const Tensor stacked = call.output("output", sequence.tensor.type(), shape);
  call.finish();
  return stacked;
}

// Makes `loop` carry a sequence that each trip adds `part` to, and returns its final value.
Tensor collect_parts(Loop& loop, const Operand& part) {
  const Type type = part.tensor.type();
  const Shape sizes = invariant_sizes(part.tensor.shape(), loop.index);
  const Tensor initial = empty_sequence(type, sizes).tensor;
  Value* argument = new_sequence(type, sizes);
  const Insertion in_body(loop.body);
  CallBuilder call("sequence", part.stacked ? "unstack" : "extend_sequence", {type});
  if (part.stacked) {
    call.input("stacked", part.stacked).scalar("length", part.length);
    call.list("shape", part.tensor.shape());
  } else {
    call.input("from", part.tensor);
  }
  const Tensor next = call.update("sequence", argument);
  call.finish();
  loop.values.push_back({new_sequence(type, sizes), argument, initial.value(), next.value()});
  return loop.values.back().result;
}

// Brings the elements of each shape together, and maps them one such group at a time.
Operands map_groups(Op& op, Operands inputs, Expr length) {
  const auto ragged = std::ranges::find_if(inputs, may_be_ragged);
  Operand key = ragged != inputs.end() ? *ragged : inputs.front();
  key.length = length;
  for (Operand& input : inputs) {
    if (is_sequence(input)) input = reordered("group_elements", key, input);
  }
  Loop loop{.index = new_size("group"), .trip_limit = length};
  const Expr start = new_size("start");
  loop.condition = new_symbol(kBool, "go_on");
  Operands parts;
  {
    const Insertion in_body(loop.body);
    const Expr count = count_alike(inputs, start, length);
    for (Operand& input : inputs) {
      if (is_sequence(input)) input.stacked = stack_range(input, start, count);
    }
    parts = map_elements(op, inputs, count);
    loop.scalars = {{start, 0, start + count},
                    {loop.condition, boolean(true), start + count < length}};
  }
  Operands results;
  for (const Operand& part : parts) results.push_back({collect_parts(loop, part)});
  append(std::move(loop));
  for (Operand& result : results) result = reordered("ungroup_elements", key, result);
  return results;
}

}  // namespace

void sequence_map(Op& op) {
  const OnnxGraph& body = graph_attribute(op, "body");
  Operands inputs;
  for (int k = 0; k < op.input_count(); ++k) inputs.push_back(input_operand(op, k));
  const Expr length = length_of(inputs.front());
  // Batching is worth a copy where each element would start a kernel, or read all the weights.
  bool batches = targets_gpu() || has_product(body);
  bool is_stacked = true;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (!is_sequence(inputs[k])) continue;
    if (k != 0) require_equal(length_of(inputs[k]), length, text("the length of input {}", k));
    if (k < body.inputs.size()) assume_rank(inputs[k], body.inputs[k]->type);
    batches &= inputs[k].tensor.type() != kString;
    is_stacked &= static_cast<bool>(inputs[k].stacked);
  }
  const bool groups =
      batches && !is_stacked && (!targets_gpu() || std::ranges::any_of(inputs, may_be_ragged));
  for (Operand& input : inputs) {
    if (batches && !groups && is_sequence(input)) input.stacked = stack(input);
  }
  const Operands results =
      groups ? map_groups(op, inputs, length) : map_elements(op, inputs, length);
  for (int k = 0; k < std::ssize(results); ++k) set_operand(op, k, results[k]);
}

}  // namespace onnxc::frontend
