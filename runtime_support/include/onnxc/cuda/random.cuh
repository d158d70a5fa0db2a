#pragma once

#include "onnxc/cpu/random.h"
#include "onnxc/cuda/context.h"

namespace onnxc::cuda {

inline void next_seed(Context& device, const cpu::NextSeed& parameters) {
  cpu::next_seed(device.host(), parameters);
}

}  // namespace onnxc::cuda
