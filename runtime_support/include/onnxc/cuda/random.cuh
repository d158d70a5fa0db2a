#pragma once

#include "onnxc/cpu/random.h"
#include "onnxc/cuda/context.h"

namespace onnxc::cuda {

inline void next_seed(Context& device, const cpu::NextSeed& parameters) {
  // The key reaches kernels as an argument, which a replayed graph would repeat. A run that
  // synchronises is never recorded.
  device.synchronize();
  cpu::next_seed(device.host(), parameters);
}

}  // namespace onnxc::cuda
