#pragma once

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Takes the host out of a loop's trips where it can.
//
// A loop of generated kernels becomes one kernel: a Call whose inputs are the loop's
// LoopContents::outer_tensors, and whose outputs are its carried tensors and then its scalars.
// Another loop whose condition is GPU data carries all of its scalars as tensors, so that its
// condition is a load.
void move_loops_to_gpu(ir::Program& program, FunctionRef<bool(ir::Value*)> belongs_on_host);

// Whether the GPU decides how many trips a loop makes, though the host queues its kernels.
inline bool is_steered_by_gpu(const ir::Loop& loop) { return loop.condition->has_load; }

}  // namespace onnxc::planner
