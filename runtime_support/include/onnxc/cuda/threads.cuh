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

// Lives as long as a kernel that Context::launch_in_turn() started.
class Turn {
 public:
  __device__ explicit Turn(bool is_alongside) : is_alongside_(is_alongside) {
#if __CUDA_ARCH__ >= 900
    if (!is_alongside_) return;
    cudaTriggerProgrammaticLaunchCompletion();
    asm volatile("fence.acq_rel.gpu;" ::: "memory");  // drops stale lines of the cache
#endif
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  // The next kernel waits for this one alone, so this one ends after the rest of its group.
  __device__ ~Turn() {
#if __CUDA_ARCH__ >= 900
    if (is_alongside_ && blockIdx.x == 0) cudaGridDependencySynchronize();
#endif
  }

  // In place of await_predecessors().
  __device__ void await() const {
    if (!is_alongside_) await_predecessors();
  }

 private:
  bool is_alongside_;
};

// Calls body(item) for each item in [0, count), spread over a one-dimensional grid of any size.
template <class Body>
__device__ void for_each_thread(int64_t count, const Body& body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < count; item += step) {
    body(item);
  }
}

// Takes the last digit off a position in nested loops: returns item % extent and leaves
// item / extent. The GPU has no divider, and emulates a narrow one much faster.
__device__ inline int64_t split_off(int64_t& item, int64_t extent) {
  const int64_t whole = item;
  if (((whole | extent) >> 32) == 0) {
    item = static_cast<uint32_t>(whole) / static_cast<uint32_t>(extent);
    return static_cast<uint32_t>(whole) % static_cast<uint32_t>(extent);
  }
  item = whole / extent;
  return whole - item * extent;
}

inline LaunchShape overlapping(LaunchShape shape) {
  shape.overlaps = true;
  return shape;
}

}  // namespace onnxc::cuda
