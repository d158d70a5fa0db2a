#pragma once

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Lets the GPU run a loop that appends to sequences or grows tensors, though only the host can
// allocate. The loop becomes a host loop of stages, each of which reserves memory for many trips
// and makes them in an inner loop whose shapes are steady.
void split_loops_into_stages(ir::Program& program, FunctionRef<bool(ir::Value*)> belongs_on_host);

// Whether a tensor is only memory, which nothing has written.
bool is_unwritten(const ir::Value& value);

}  // namespace onnxc::planner
