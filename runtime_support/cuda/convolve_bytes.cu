#include "cuda/convolve_kernel.cuh"

namespace onnxc::cuda {

template <>
Variants<uint8_t> warp_variants(const Capability& /*capability*/, bool /*tf32*/) {
  return packed_variants<uint8_t, EightBit>();
}

void convolve_bytes(Context& device, const ByteConvolution& c) {
  Product<uint8_t> product = describe(device, c);
  if (product.rows == 0 || product.columns == 0) return;
  align_operands(device, c.batch, product);
  start_best_plan(device, product, c.groups, false);
}

}  // namespace onnxc::cuda
