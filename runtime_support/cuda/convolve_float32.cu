#include "cuda/convolve_kernel.cuh"

namespace onnxc::cuda {
namespace {

const Variant<float> kFmaVariants[] = {variant<float, Fma, Tile32x32>({1100, 300, 1000, 280, 240}),
                                       variant<float, Fma, Tile64x64>({1100, 900, 1700, 900, 850})};

const Variant<float> kSplitVariants[] = {
    variant<float, SplitTf32, Tile16x32>({821, 45, 662, 152, 101}),
    variant<float, SplitTf32, Tile32x32>({1020, 97, 794, 179, 158}),
    variant<float, SplitTf32, Tile64x32>({956, 283, 1427, 263, 301}),
    variant<float, SplitTf32, Tile64x64>({794, 812, 1338, 594, 655}),
    variant<float, SplitTf32, Tile128x64>({1672, 0, 1562, 1067, 942})};

const Variant<float> kTf32Variants[] = {
    variant<float, Tf32, Tile16x32>({1074, 0, 661, 111, 53}),
    variant<float, Tf32, Tile32x32>({1098, 47, 878, 131, 75}),
    variant<float, Tf32, Tile64x32>({1050, 163, 1441, 210, 125}),
    variant<float, Tf32, Tile64x64>({1108, 342, 1305, 275, 205}),
    variant<float, Tf32, Tile128x64>({1374, 0, 1798, 442, 291}),
    variant<float, Tf32, Tile128x128>({2428, 77, 2732, 528, 528})};

}  // namespace

template <>
Variants<float> warp_variants(const Capability& capability, bool tf32) {
  if (tf32 && capability.tf32) return kTf32Variants;
  if (capability.fast_tf32) return kSplitVariants;
  return kFmaVariants;
}

template void convolve(Context&, const Convolution<float>&);

}  // namespace onnxc::cuda
