#include <algorithm>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sole_uses.h"
#include "onnxc/cpu/packing.h"

namespace onnxc::passes {

using namespace ir;

namespace {

bool takes_epilogue(const Node& node) {
  const Call* call = node.as<Call>();
  return call && (call->header == "matmul" || call->header == "conv") && !call->find("epilogue");
}

// Requantising multiplies by the reciprocal of a scale, as integer runtimes do. That moves only
// values within a rounding error of a tie.
Expr without_divisions(Expr body) {
  return rewrite(body, [](Expr part) {
    return is_apply(part, Primitive::kRound)
               ? round(as_product(without_divisions(part->operands[0])))
               : Expr();
  });
}

// The call writes the node's result in place of its sums, which it only shows to the epilogue.
Value* take_integer_sums(Call& call, Elementwise& after, Type type) {
  Program& program = Program::current();
  Value*& result = call.find("y")->value;
  result = program.new_value(type, result->shape);
  Value* sums =
      program.new_value(kInt32, {extent_of(after.row) * cpu::kStrip + extent_of(after.column)});
  const Expr sum = load_flat(sums, after.row * cpu::kStrip + after.column);
  after.body = rewrite(without_divisions(after.body),
                       [&](Expr part) { return part == after.element ? sum : Expr(); });
  return sums;
}

}  // namespace

void attach_epilogues(Program& program) {
  const SoleUses uses(program);
  std::unordered_set<const Node*> moved;
  replace_nodes(program.body, [&](Node& node) {
    const Compute* compute = node.as<Compute>();
    if (!compute || compute->body->has_check) return false;
    for (Value* input : inputs_of(node)) {
      Node* producer = uses.producer_for(input, node);
      if (!producer || producer != input->producer || !takes_epilogue(*producer)) continue;
      const Type type = compute->output->type;
      const bool of_integers = input->type == kInt32;
      auto after = as_elementwise(*compute, input);
      if (!after || (!of_integers && type != kFloat32)) continue;
      // The call runs where the elementwise node did, by when all that node's inputs are ready.
      Call call = *producer->as<Call>();
      Value* sums = of_integers ? take_integer_sums(call, *after, type) : nullptr;
      Value* result = call.find("y")->value;
      call.arguments.push_back({.name = "epilogue",
                                .kind = Argument::Kind::kEpilogue,
                                .exprs = {after->row, after->column, after->body},
                                .value = result,
                                .initial = sums});
      Node* fused = append(std::move(call));
      if (sums) sums->producer = fused;
      fused->origins = producer->origins;
      add_origins(*fused, node);
      append(Alias{compute->output, result, 0});
      moved.insert(producer);
      return true;
    }
    return false;
  });
  replace_nodes(program.body, [&](const Node& node) { return moved.contains(&node); });
}

}  // namespace onnxc::passes
