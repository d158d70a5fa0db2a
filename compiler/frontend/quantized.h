#pragma once

#include <optional>

#include "compiler/frontend/convolution.h"

// Products of quantised tensors.
namespace onnxc::frontend {

// Stands for (values - zero) * scale; the last two broadcast to the first.
struct Quantized {
  Tensor values;
  Tensor zero;  // of the values' type
  Tensor scale;
};

// As int32. x has one zero point, and w one or one per filter.
Tensor convolve_integers(const Convolution& convolution, Tensor x_zero, Tensor w_zero);

// Where both float operands have just been dequantised from 8 bits, as in QDQ models, these give
// the float result by way of the target's integer kernels. Otherwise they give null.
Tensor convolve_dequantized(const Convolution& convolution);
Tensor multiply_dequantized(Tensor a, Tensor b);

}  // namespace onnxc::frontend
