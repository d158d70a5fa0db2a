#pragma once

#include <cstdint>

#include "onnxc/cuda/threads.cuh"

namespace onnxc::cuda {

// For a kernel whose blocks stride over `count` items.
inline LaunchShape block_per_item(int64_t count, unsigned threads) {
  constexpr int64_t kMostBlocks = 1 << 16;
  return {.grid = static_cast<unsigned>(count < kMostBlocks ? count : kMostBlocks),
          .block = threads};
}

template <class Body>
__global__ void for_each_kernel(int64_t a, int64_t b, int64_t c, Body body) {
  for_each_thread(a * b * c, [&](int64_t item) { body(item / c / b, item / c % b, item % c); });
}

// How the GPU runs the steps of onnxc/algorithms/: a thread calls body(i, j, k) for each index
// below (a, b, c).
struct ForEach {
  Context& device;

  template <class Body>
  void operator()(int64_t a, int64_t b, int64_t c, const Body& body) const {
    if (a * b * c == 0) return;
    device.launch(for_each_kernel<Body>, device.threads_for(a * b * c), a, b, c, body);
  }
};

}  // namespace onnxc::cuda
