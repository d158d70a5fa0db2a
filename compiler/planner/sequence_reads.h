#pragma once

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Only the host knows where a sequence's elements lie. So when a loop depends on GPU data and reads
// elements that all have one shape, they are stacked into a tensor before it.
void stack_sequences_for_loops(ir::Block& block, FunctionRef<bool(ir::Value*)> belongs_on_host);

}  // namespace onnxc::planner
