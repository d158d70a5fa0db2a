#pragma once

#include "onnxc/cuda/context.h"
#include "onnxc/custom.h"

namespace onnxc::cuda {

inline void custom(Context& device, const CustomNode& node) {
  CustomCall::run(device.host(), node, device.stream());
  check(cudaGetLastError(), node.where);
}

}  // namespace onnxc::cuda
