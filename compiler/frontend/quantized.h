#pragma once

#include "compiler/frontend/convolution.h"

// Products of quantised tensors.
namespace onnxc::frontend {

// As int32. x has one zero point, and w one or one per filter.
Tensor convolve_integers(const Convolution& convolution, Tensor x_zero, Tensor w_zero);

// Where both float operands have just been dequantised from 8 bits, as in QDQ models, these give
// the float result by way of the target's integer kernels. Otherwise they give null.
Tensor convolve_dequantized(const Convolution& convolution);
Tensor multiply_dequantized(Tensor a, Tensor b, Tensor bias = {});

}  // namespace onnxc::frontend
