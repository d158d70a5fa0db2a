#pragma once

#include <string>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/planner/memory_plan.h"

namespace onnxc::codegen {

class WeightTable;

// The model's own code, which the source writer wraps in its API.
struct ExecuteSource {
  std::vector<std::string> headers;  // as they stand between the quotes of an #include
  // Functions to compile once per CPU instruction set; see onnxc/cpu/each_isa.h.
  std::string vector_kernels;
  // The other kernels, then `void execute(onnxc::Context& host)`, which for CUDA also takes
  // `onnxc::cuda::Context& device`. Belongs in the model's unnamed namespace.
  std::string functions;
  // With Options::profile, the label of each section that execute() times.
  std::vector<std::string> profile_labels;
};

ExecuteSource write_execute(ir::Program& program, const planner::MemoryPlan& plan,
                            WeightTable& weights);

}  // namespace onnxc::codegen
