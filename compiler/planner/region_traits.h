#pragma once

#include "compiler/planner/region_contents.h"

// What decides how the GPU can run a region.
namespace onnxc::planner {

using ExprTest = FunctionRef<bool(ir::Expr)>;

// Whether `expr` loads a tensor that the host would have to wait for.
bool loads_gpu_data(ir::Expr expr, FunctionRef<bool(ir::Value*)> belongs_on_host);

// Whether a scalar or a condition within the region comes from GPU data.
bool waits_for_gpu(const RegionContents& contents, ExprTest is_gpu_data);

// Whether it has only tensors of numbers.
bool has_plain_tensors(const RegionContents& contents);

// Whether the host can lay out all of the region's memory before it starts.
bool has_steady_tensors(const RegionContents& contents, ExprTest varies);

bool fits_one_kernel(const RegionContents& contents);

// Whether no step is so large that a kernel of its own would repay its start.
bool has_small_steps(const RegionContents& contents);

// The scalars that the host does not know when the GPU steers a region.
class GpuScalars {
 public:
  GpuScalars(const RegionContents& contents, ExprTest is_gpu_data);
  bool are_in(ir::Expr expr) const;

 private:
  std::unordered_set<ir::Expr> symbols_;
};

// Whether the host can queue every node without those. Shapes and loops are not looked at.
bool is_queued_alike(const RegionContents& contents, const GpuScalars& unknown);

}  // namespace onnxc::planner
