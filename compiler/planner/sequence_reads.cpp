#include "compiler/planner/sequence_reads.h"

#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/planner/region_traits.h"

namespace onnxc::planner {
namespace {

using namespace ir;

bool can_be_stacked(const Value& sequence) {
  return sequence.is_sequence && sequence.has_rank && sequence.type != kString &&
         std::ranges::count(sequence.shape, Expr()) == 0;
}

Tensor stacked(Value* sequence) {
  CallBuilder count("sequence", "sequence_length", {sequence->type});
  const Expr length = count.input("sequence", sequence).scalar_output("length", new_size("length"));
  count.finish();
  const Shape shape = inserted(sequence->shape, 0, length);
  CallBuilder join("sequence", "join_elements", {sequence->type});
  join.where().input("sequence", sequence).scalar("rank", std::ssize(sequence->shape));
  join.scalar("rows", 1).scalar("count", product(shape));
  const Tensor elements = join.output("output", sequence->type, shape);
  join.finish();
  return elements;
}

void read_from_stack(const RegionContents& contents, Value* sequence) {
  std::vector<Node*> readers;
  for (Node* node : contents.nodes) {
    if (std::ranges::count(inputs_of(*node), sequence) == 0) continue;
    const Call* call = node->as<Call>();
    if (call == nullptr || (call->kernel != "sequence_length" && call->kernel != "copy_element"))
      return;
    readers.push_back(node);
  }
  const Tensor elements = stacked(sequence);
  Block& outside = Insertion::current().block();
  replace_nodes(contents.nodes.front()->as<Loop>()->body, [&](Node& node) {
    if (std::ranges::count(readers, &node) == 0) return false;
    const Call& call = *node.as<Call>();
    if (call.kernel == "sequence_length") {
      outside.nodes.push_back(&node);
      return true;
    }
    Value* output = call.find("output")->value;
    const Index variables = new_variables(output->shape);
    const Index index = inserted(without_unit_loops(variables), 0, call.find("position")->exprs[0]);
    node.operation = Compute{output, variables, elements(index)};
    return false;
  });
}

}  // namespace

// An inner loop is left alone, as it would stack them on each trip of the outer one.
void stack_sequences_for_loops(Block& block, FunctionRef<bool(Value*)> belongs_on_host) {
  for (Node* node : std::exchange(block.nodes, {})) {
    if (node->as<Loop>() == nullptr) {
      for (Block* side : blocks_of(*node)) stack_sequences_for_loops(*side, belongs_on_host);
    } else if (const RegionContents contents(*node); waits_for_gpu(
                   contents, [&](Expr expr) { return loads_gpu_data(expr, belongs_on_host); })) {
      const Insertion insertion(block, node->origins.empty() ? nullptr : node->origins.front());
      for (Value* outer : contents.outer_tensors) {
        if (can_be_stacked(*outer)) read_from_stack(contents, outer);
      }
    }
    block.nodes.push_back(node);
  }
}

}  // namespace onnxc::planner
