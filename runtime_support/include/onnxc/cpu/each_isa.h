// Compiles a section of a source file once per instruction set. The file includes itself:
//
//   #define ONNXC_ONLY_AVX2              // optional; see onnxc/cpu/isa.h
//   #include "other_headers.h"           // read on every pass, so they need guards
//   #include "onnxc/cpu/each_isa.h"
//   #ifdef ONNXC_ISA
//   namespace model {
//   namespace {
//   ONNXC_BEGIN_ISA
//   void scale(float* x) { simd::store(x, simd::mul(simd::load(x), simd::splat(2))); }
//   ONNXC_END_ISA
//   }  // namespace
//   }  // namespace model
//   #include __FILE_NAME__
//   #else
//   ... the rest of the file, which in namespace model calls ONNXC_DISPATCH(scale)(x) ...
//   #endif
//
// This header has no guard. Each inclusion moves ONNXC_ISA to the next instruction set, and the
// last leaves it undefined, so many such files can share one translation unit. Code that the
// section needs and that is compiled once goes before it, under `#ifndef ONNXC_ISA`.

#include "onnxc/cpu/simd.h"

#ifndef ONNXC_BEGIN_ISA
#define ONNXC_BEGIN_ISA \
  ONNXC_PUSH_TARGET     \
  namespace ONNXC_ISA { \
  namespace simd = ::onnxc::cpu::layers::ONNXC_ISA;
#define ONNXC_END_ISA \
  }                   \
  ONNXC_POP_TARGET
#endif

#undef ONNXC_PUSH_TARGET
#undef ONNXC_POP_TARGET

#if !defined(ONNXC_ISA) && defined(ONNXC_BUILDS_AVX512)
#define ONNXC_ISA avx512
#define ONNXC_ISA_IS_AVX512
#define ONNXC_PUSH_TARGET HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR_AVX3)
#define ONNXC_POP_TARGET HWY_POP_ATTRIBUTES

#elif (!defined(ONNXC_ISA) || defined(ONNXC_ISA_IS_AVX512)) && defined(ONNXC_BUILDS_AVX2)
#undef ONNXC_ISA
#undef ONNXC_ISA_IS_AVX512
#define ONNXC_ISA avx2
#define ONNXC_ISA_IS_AVX2
#define ONNXC_PUSH_TARGET HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR_AVX2)
#define ONNXC_POP_TARGET HWY_POP_ATTRIBUTES

#elif !defined(ONNXC_ISA_IS_BASELINE) && defined(ONNXC_BUILDS_BASELINE)
#undef ONNXC_ISA
#undef ONNXC_ISA_IS_AVX2
#define ONNXC_ISA baseline
#define ONNXC_ISA_IS_BASELINE
#define ONNXC_PUSH_TARGET
#define ONNXC_POP_TARGET

#else
#undef ONNXC_ISA
#undef ONNXC_ISA_IS_AVX512
#undef ONNXC_ISA_IS_AVX2
#undef ONNXC_ISA_IS_BASELINE
#endif
