#pragma once

#include <string>

#include "codegen/kernel.h"

// Defining a CPU kernel, and the statement that starts it.
namespace onnxc::codegen {

struct CpuKernel {
  const KernelParameters& parameters;
  const std::string& body;
  bool per_isa;
};

void launch_whole(const CpuKernel& kernel, const LaunchSite& site);
// The body covers the range from `begin` to `end` of `count` items.
void launch_in_parallel(const CpuKernel& kernel, ir::Expr count, ir::Expr grain,
                        const LaunchSite& site);
// The body covers the block that `row_begin`, `row_end`, `begin` and `end` bound.
std::string epilogue_closure(const CpuKernel& kernel, bool takes_sums, const LaunchSite& site);

}  // namespace onnxc::codegen
