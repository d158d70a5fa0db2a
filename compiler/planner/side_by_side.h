#pragma once

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Moves each kernel of a placed program up beside an earlier kernel that it does not depend on, and
// marks it Node::is_alongside. Such kernels may start without waiting.
void run_side_by_side(ir::Program& program);

}  // namespace onnxc::planner
