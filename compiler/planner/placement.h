#pragma once

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Whether a node reads or writes strings, which only the host can hold.
bool has_strings(const ir::Node& node);

// These let the GPU run what control flow it can without the host; see loop_stages.h and
// gpu_regions.h.
void stage_loops(ir::Program& program);
void place_regions(ir::Program& program);

// Gives each node of a CUDA program a device and a reason, and each value a device, then adds the
// copies between the two that this takes.
void place(ir::Program& program);

struct PlacementCounts {
  int host_fallbacks = 0;  // ONNX nodes whose tensors the GPU cannot compute
  int copies = 0;          // between host and GPU, beside the graph's inputs and outputs
};

// All zero for a CPU program.
PlacementCounts count_placement(ir::Program& program);

}  // namespace onnxc::planner
