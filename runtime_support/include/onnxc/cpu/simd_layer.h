// Part of onnxc/cpu/simd.h: the layer for HWY_TARGET, in the namespace ONNXC_LAYER.

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onnxc::cpu::layers::ONNXC_LAYER {
#include "onnxc/cpu/simd_basics.h"
// clang-format off: each part uses those before it
#include "onnxc/cpu/simd_memory.h"
#include "onnxc/cpu/simd_math.h"
#include "onnxc/cpu/simd_transpose.h"
// clang-format on
}  // namespace onnxc::cpu::layers::ONNXC_LAYER
HWY_AFTER_NAMESPACE();

#undef ONNXC_LAYER

// Highway's headers define their operations anew each time this macro flips.
#ifdef HWY_TARGET_TOGGLE
#undef HWY_TARGET_TOGGLE
#else
#define HWY_TARGET_TOGGLE
#endif
