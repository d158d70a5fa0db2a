#pragma once

// Which instruction set runs, and which ones a translation unit builds.

#include <cstdlib>
#include <cstring>

#include "onnxc/fail.h"

namespace onnxc::cpu {

// In rising order. The baseline is SSE2 on x86-64 and NEON on AArch64.
enum class Isa { kBaseline, kAvx2, kAvx512 };

constexpr const char* name_of(Isa isa) {
  return isa == Isa::kAvx512 ? "avx512" : isa == Isa::kAvx2 ? "avx2" : "baseline";
}

// The best that this CPU has.
inline Isa native_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
    return wide ? Isa::kAvx512 : Isa::kAvx2;
  }
#endif
  return Isa::kBaseline;
}

// native_isa(), or the lower one that the environment variable ONNXC_MAX_ISA names.
[[gnu::noinline]] inline Isa permitted_isa() {
  const Isa native = native_isa();
  const char* limit = std::getenv("ONNXC_MAX_ISA");
  for (const Isa isa : {Isa::kBaseline, Isa::kAvx2}) {
    if (limit != nullptr && isa < native && std::strcmp(limit, name_of(isa)) == 0) return isa;
  }
  return native;
}

// The one in use. Tests may lower it while no model runs.
inline Isa& active_isa() {
  static Isa isa = permitted_isa();
  return isa;
}

template <class T>
T pick(T avx512, T avx2, T baseline) {
  const Isa isa = active_isa();
  return isa == Isa::kAvx512 ? avx512 : isa == Isa::kAvx2 ? avx2 : baseline;
}

template <class T>
T require(Isa isa, T function) {
  if (active_isa() < isa) [[unlikely]] {
    fail_with(ONNXC_UNAVAILABLE, "the model was compiled for %s, which this CPU lacks",
              name_of(isa));
  }
  return function;
}

}  // namespace onnxc::cpu

// Defining one of ONNXC_ONLY_AVX512, ONNXC_ONLY_AVX2 and ONNXC_ONLY_BASELINE before this header
// builds that instruction set alone. ONNXC_DISPATCH(f) is a pointer to the version of f to run.
#if (defined(ONNXC_ONLY_AVX512) || defined(ONNXC_ONLY_AVX2)) && !defined(__x86_64__)
#error "This model was compiled for an x86-64 instruction set"
#elif defined(ONNXC_ONLY_AVX512)
#define ONNXC_BUILDS_AVX512
#define ONNXC_DISPATCH(...) ::onnxc::cpu::require(::onnxc::cpu::Isa::kAvx512, &avx512::__VA_ARGS__)
#elif defined(ONNXC_ONLY_AVX2)
#define ONNXC_BUILDS_AVX2
#define ONNXC_DISPATCH(...) ::onnxc::cpu::require(::onnxc::cpu::Isa::kAvx2, &avx2::__VA_ARGS__)
#elif defined(ONNXC_ONLY_BASELINE) || !defined(__x86_64__)
#define ONNXC_BUILDS_BASELINE
#define ONNXC_DISPATCH(...) (&baseline::__VA_ARGS__)
#else
#define ONNXC_BUILDS_AVX512
#define ONNXC_BUILDS_AVX2
#define ONNXC_BUILDS_BASELINE
#define ONNXC_DISPATCH(...) \
  ::onnxc::cpu::pick(&avx512::__VA_ARGS__, &avx2::__VA_ARGS__, &baseline::__VA_ARGS__)
#endif
