#include "cuda/convolve.cuh"

namespace onnxc::cuda {

template <>
void convolve(Context& device, const Convolution<BFloat16>& convolution) {
  convolve_with(device, convolution, sixteen_bit_variants<BFloat16>());
}

}  // namespace onnxc::cuda
