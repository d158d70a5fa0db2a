#pragma once

#include "compiler/ir/program.h"
#include "compiler/planner/memory_plan.h"

namespace onnxc {

// Takes an imported program to the form that codegen prints.
planner::MemoryPlan optimize_and_plan(ir::Program& program);

}  // namespace onnxc
