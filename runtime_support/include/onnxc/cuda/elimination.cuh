#pragma once

#include "onnxc/algorithms/elimination.h"
#include "onnxc/cuda/for_each.cuh"

namespace onnxc::cuda {

inline void triangulate(Context& device, const algorithms::Elimination& task) {
  algorithms::triangulate(ForEach{device}, task);
}

}  // namespace onnxc::cuda
