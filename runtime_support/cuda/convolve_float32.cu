#include "cuda/convolve.cuh"

namespace onnxc::cuda {
namespace {

const Variant<float> kFmaVariants[] = {variant<float, Fma, Tile32x32>({800, 260, 220}),
                                       variant<float, Fma, Tile64x64>({1000, 900, 850})};

const Variant<float> kSplitVariants[] = {variant<float, SplitTf32, Tile32x32>({800, 180, 130}),
                                         variant<float, SplitTf32, Tile64x32>({900, 260, 230}),
                                         variant<float, SplitTf32, Tile64x64>({1000, 470, 430}),
                                         variant<float, SplitTf32, Tile128x64>({1600, 950, 780})};

const Variant<float> kTf32Variants[] = {variant<float, Tf32, Tile32x32>({800, 130, 110}),
                                        variant<float, Tf32, Tile64x32>({900, 170, 150}),
                                        variant<float, Tf32, Tile64x64>({1000, 240, 200}),
                                        variant<float, Tf32, Tile128x64>({1600, 420, 320}),
                                        variant<float, Tf32, Tile128x128>({2600, 700, 550})};

std::span<const Variant<float>> variants_for(const Capability& capability, bool tf32) {
  if (tf32 && capability.tf32) return kTf32Variants;
  if (capability.fast_tf32) return kSplitVariants;
  return kFmaVariants;
}

}  // namespace

template <>
void convolve(Context& device, const Convolution<float>& convolution) {
  convolve_with(device, convolution, variants_for(capability_of(device), convolution.tf32));
}

}  // namespace onnxc::cuda
