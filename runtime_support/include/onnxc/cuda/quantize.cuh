#pragma once

#include <cstdint>

#include "onnxc/cuda/context.h"

namespace onnxc::cuda {

// ONNX's DynamicQuantizeLinear.
struct DynamicQuantization {
  int64_t count;
  const float* x;
  uint8_t* y;
  float* scale;
  uint8_t* zero;
};

void quantize_dynamically(Context& device, const DynamicQuantization& quantization);

}  // namespace onnxc::cuda
