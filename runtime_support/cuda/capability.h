#pragma once

#include <cstdint>

#include "onnxc/cuda/context.h"

namespace onnxc::cuda {

// What the runtime's kernels may use: what the GPU has and they were built for, unless the
// environment variable ONNXC_MAX_CUDA_CAPABILITY (75, say) names less.
struct Capability {
  bool tf32;
  bool fast_tf32;  // three TF32 products outrun one in float, which they do not on graphics cards
  bool clusters;
  bool warpgroups;      // the products of compute capability 9 alone
  size_t shared_bytes;  // per block
};

const Capability& capability_of(Context& device);

// A size as the 32-bit number that a kernel counts with. Fails the run when it is too large.
int checked_int(int64_t size);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline bool is_aligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

}  // namespace onnxc::cuda
