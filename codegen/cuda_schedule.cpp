#include "codegen/kernel.h"

namespace onnxc::codegen {

void emit_cuda_kernel(const LoopNest&, const LaunchSite&) {
  refuse("generated CUDA kernels are not available");
}

}  // namespace onnxc::codegen
