#include "cuda/convolve_kernel.cuh"

namespace onnxc::cuda {

template <>
Variants<Float16> warp_variants(const Capability& /*capability*/, bool /*tf32*/) {
  return packed_variants<Float16, SixteenBit<Float16>>();
}

template void convolve(Context&, const Convolution<Float16>&);

}  // namespace onnxc::cuda
