#include "cuda/convolve_kernel.cuh"

namespace onnxc::cuda {
namespace {

const Variant<float> kFmaVariants[] = {variant<float, Fma, Tile32x32>({800, 260, 220}),
                                       variant<float, Fma, Tile64x64>({1000, 900, 850})};

const Variant<float> kSplitVariants[] = {variant<float, SplitTf32, Tile16x32>({750, 140, 100}),
                                         variant<float, SplitTf32, Tile32x32>({800, 180, 130}),
                                         variant<float, SplitTf32, Tile64x32>({900, 260, 230}),
                                         variant<float, SplitTf32, Tile64x64>({1000, 470, 430}),
                                         variant<float, SplitTf32, Tile128x64>({1600, 950, 780})};

const Variant<float> kTf32Variants[] = {variant<float, Tf32, Tile16x32>({750, 110, 90}),
                                        variant<float, Tf32, Tile32x32>({800, 130, 110}),
                                        variant<float, Tf32, Tile64x32>({900, 170, 150}),
                                        variant<float, Tf32, Tile64x64>({1000, 240, 200}),
                                        variant<float, Tf32, Tile128x64>({1600, 420, 320}),
                                        variant<float, Tf32, Tile128x128>({2600, 700, 550})};

}  // namespace

template <>
Variants<float> warp_variants(const Capability& capability, bool tf32) {
  if (tf32 && capability.tf32) return kTf32Variants;
  if (capability.fast_tf32) return kSplitVariants;
  return kFmaVariants;
}

template void convolve(Context&, const Convolution<float>&);

}  // namespace onnxc::cuda
