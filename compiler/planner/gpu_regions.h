#pragma once

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Takes the host out of an If or a Loop where it can.
//
// A region of generated kernels becomes one kernel: a Call whose inputs are the region's
// RegionContents::outer_tensors, and whose outputs are its tensors and then its scalars. Another
// region that depends on GPU data hands on all of its scalars as tensors, and its condition becomes
// a load. Kernels load the scalars that come from GPU data, so the host waits only for those that
// it needs itself.
void move_regions_to_gpu(ir::Program& program, FunctionRef<bool(ir::Value*)> belongs_on_host);

// Whether the GPU decides what a region runs, though the host queues its kernels.
inline bool is_steered_by_gpu(const ir::Node& node) {
  if (const auto* branch = node.as<ir::If>()) return branch->condition->has_load;
  return node.as<ir::Loop>() != nullptr && node.as<ir::Loop>()->condition->has_load;
}

}  // namespace onnxc::planner
