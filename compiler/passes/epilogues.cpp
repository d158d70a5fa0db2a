#include <algorithm>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sole_uses.h"

namespace onnxc::passes {

using namespace ir;

namespace {

bool takes_epilogue(const Node& node) {
  const Call* call = node.as<Call>();
  return call && (call->header == "matmul" || call->header == "conv") && !call->find("epilogue");
}

}  // namespace

void attach_epilogues(Program& program) {
  const SoleUses uses(program);
  std::unordered_set<const Node*> moved;
  replace_nodes(program.body, [&](Node& node) {
    const Compute* compute = node.as<Compute>();
    if (!compute || compute->output->type != kFloat32 || compute->body->has_check) return false;
    for (Value* input : inputs_of(node)) {
      Node* producer = uses.producer_for(input, node);
      if (!producer || producer != input->producer || !takes_epilogue(*producer)) continue;
      const auto after = as_elementwise(*compute, input);
      if (!after) continue;
      // The call runs where the elementwise node did, by when all that node's inputs are ready.
      Call call = *producer->as<Call>();
      call.arguments.push_back({.name = "epilogue",
                                .kind = Argument::Kind::kEpilogue,
                                .exprs = {after->row, after->column, after->body},
                                .value = input});
      Node* fused = append(std::move(call));
      fused->origins = producer->origins;
      add_origins(*fused, node);
      append(Alias{compute->output, input, 0});
      moved.insert(producer);
      return true;
    }
    return false;
  });
  replace_nodes(program.body, [&](const Node& node) { return moved.contains(&node); });
}

}  // namespace onnxc::passes
