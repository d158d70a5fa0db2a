#include "cuda/convolve_kernel.cuh"

namespace onnxc::cuda {

template <>
Variants<BFloat16> warp_variants(const Capability& /*capability*/, bool /*tf32*/) {
  return packed_variants<BFloat16, SixteenBit<BFloat16>>();
}

template void convolve(Context&, const Convolution<BFloat16>&);

}  // namespace onnxc::cuda
