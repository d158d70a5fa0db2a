#pragma once

// Defines the vector layer once for each instruction set that this translation unit builds. Code
// reaches it as `simd`, inside a section of onnxc/cpu/each_isa.h. The operations are in
// the headers that simd_layer.h includes.

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>

#include "onnxc/cpu/isa.h"
#include "onnxc/narrow_types.h"

#define HWY_HEADER_ONLY
#ifdef __x86_64__
#define HWY_COMPILE_ALL_ATTAINABLE
#else
// Vectors of unknown length cannot be held in arrays.
#define HWY_DISABLED_TARGETS (HWY_ALL_SVE | HWY_RVV)
#endif
#include "hwy/detect_targets.h"

#ifdef ONNXC_BUILDS_BASELINE
#ifdef __x86_64__
#undef HWY_TARGET
#define HWY_TARGET HWY_SSE2
#endif
#define ONNXC_LAYER baseline
#include "onnxc/cpu/simd_layer.h"
#endif

#ifdef ONNXC_BUILDS_AVX2
#undef HWY_TARGET
#define HWY_TARGET HWY_AVX2
#define ONNXC_LAYER avx2
#include "onnxc/cpu/simd_layer.h"
#endif

#ifdef ONNXC_BUILDS_AVX512
#undef HWY_TARGET
#define HWY_TARGET HWY_AVX3
#define ONNXC_LAYER avx512
#include "onnxc/cpu/simd_layer.h"
#endif
