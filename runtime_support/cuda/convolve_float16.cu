#include "cuda/convolve.cuh"

namespace onnxc::cuda {

template <>
void convolve(Context& device, const Convolution<Float16>& convolution) {
  convolve_with(device, convolution, sixteen_bit_variants<Float16>());
}

}  // namespace onnxc::cuda
