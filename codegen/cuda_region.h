#pragma once

#include "codegen/kernel.h"

namespace onnxc::codegen {

// Defines and starts the kernel that runs all of call.loop; see planner::move_regions_to_gpu().
void emit_cuda_region(const ir::Call& call, const LaunchSite& site);

}  // namespace onnxc::codegen
