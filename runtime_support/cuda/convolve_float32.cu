#include "cuda/convolve_kernel.cuh"

namespace onnxc::cuda {
namespace {

const Variant<float> kFmaVariants[] = {variant<float, Fma, Tile32x32>({1100, 300, 1000, 280, 240}),
                                       variant<float, Fma, Tile64x64>({1100, 900, 1700, 900, 850})};

const Variant<float> kSplitVariants[] = {
    variant<float, MirroredSplitTf32, Tile16x32>({490, 62, 510, 147, 101}),
    variant<float, MirroredSplitTf32, Tile32x32>({712, 131, 649, 179, 151}),
    variant<float, MirroredSplitTf32, Tile64x32>({618, 416, 1147, 279, 265}),
    variant<float, MirroredSplitTf32, Tile64x64>({568, 929, 939, 642, 579}),
    variant<float, MirroredSplitTf32, Tile128x64>({1456, 0, 1097, 1085, 911})};

const Variant<float> kTf32Variants[] = {
    variant<float, Tf32, Tile16x32>({881, 0, 567, 108, 56}),
    variant<float, Tf32, Tile32x32>({929, 55, 780, 129, 73}),
    variant<float, Tf32, Tile64x32>({925, 180, 1224, 202, 115}),
    variant<float, Tf32, Tile64x64>({1057, 343, 1027, 274, 187}),
    variant<float, Tf32, Tile128x64>({1272, 0, 1460, 446, 284}),
    variant<float, Tf32, Tile128x128>({2442, 0, 2315, 524, 532})};

}  // namespace

template <>
Variants<float> warp_variants(const Capability& capability, bool tf32) {
  if (tf32 && capability.tf32) return kTf32Variants;
  if (capability.fast_tf32) return kSplitVariants;
  return kFmaVariants;
}

template void convolve(Context&, const Convolution<float>&);

}  // namespace onnxc::cuda
