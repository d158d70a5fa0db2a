#pragma once

#include <cstdint>

#include "onnxc/cuda/context.h"

namespace onnxc::cuda {

inline constexpr int kWarpSize = 32;

// See LaunchShape::overlaps. Also lets the next kernel start, up to its own call of this.
__device__ inline void await_predecessors() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// Calls body(item) for each item in [0, count), spread over a one-dimensional grid of any size.
template <class Body>
__device__ void for_each_thread(int64_t count, const Body& body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < count; item += step) {
    body(item);
  }
}

}  // namespace onnxc::cuda
