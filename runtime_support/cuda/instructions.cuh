#pragma once

#include <cstddef>
#include <cstdint>

#include "onnxc/cuda/cluster.cuh"

// Single GPU instructions that CUDA C++ has no plain spelling for.
namespace onnxc::cuda::ptx {

__device__ inline std::byte* shared_memory() {
  extern __shared__ __align__(1024) std::byte dynamic_shared_memory[];
  return dynamic_shared_memory;
}

__device__ inline void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Sixteen bytes that other blocks may be writing. Each number arrives whole.
__device__ inline void load_volatile(float* to, const float* from) {
  asm volatile("ld.volatile.global.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
               : "l"(from));
}

__device__ inline void load_volatile(double* to, const double* from) {
  asm volatile("ld.volatile.global.v2.f64 {%0, %1}, [%2];" : "=d"(to[0]), "=d"(to[1]) : "l"(from));
}

// Has a value worked out by here and kept. The compiler would rather save the register, and do the
// work again in a loop or after a wait.
template <class... Values>
__device__ void keep(Values&... values) {
  const auto each = [](auto& value) {
    if constexpr (sizeof value == 8) {
      asm volatile("" : "+l"(value));
    } else {
      asm volatile("" : "+r"(value));
    }
  };
  (each(values), ...);
}

// Has no effect, but not even the assembler can drop the work that gives `value`.
__device__ inline void use(uint32_t value) {
  asm volatile("{ .reg .pred p; setp.eq.b32 p, %0, 0x12345; @p nanosleep.u32 0; }" ::"r"(value));
}

// Sixteen aligned bytes, or zeros unless `valid`. Nothing waits for them until they are used.
__device__ inline uint4 load(const void* global, bool valid) {
  uint4 bits{};
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)
               : "l"(global), "r"(static_cast<int>(valid))
               : "memory");
  return bits;
}

// Likewise, for what no other thread will read, and which so stays out of the L1 cache.
__device__ inline uint4 load_once(const void* global, bool valid) {
  uint4 bits{};
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0;"
      "@p ld.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)
      : "l"(global), "r"(static_cast<int>(valid))
      : "memory");
  return bits;
}

// load() for four bytes.
__device__ inline uint32_t load_word(const void* global, bool valid) {
  uint32_t bits = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
               : "+r"(bits)
               : "l"(global), "r"(static_cast<int>(valid))
               : "memory");
  return bits;
}

// One aligned store. The compiler splits those of values that it has taken apart.
__device__ inline void store(void* global, uint4 bits) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(bits.x), "r"(bits.y),
               "r"(bits.z), "r"(bits.w)
               : "memory");
}

__device__ inline void store(void* global, uint2 bits) {
  asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(global), "r"(bits.x), "r"(bits.y)
               : "memory");
}

// Starts copying 16 bytes to shared memory, or zeros without touching `global` unless `valid`.
__device__ inline void start_copy(void* shared, const void* global, bool valid) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{ .reg .pred skips; setp.eq.b32 skips, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, "
      "skips; }" ::"r"(shared_address(shared)),
      "l"(global), "r"(static_cast<int>(valid)));
#else
  *static_cast<uint4*>(shared) = valid ? *static_cast<const uint4*>(global) : uint4{};
#endif
}

__device__ inline void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

// Waits for all but this thread's latest kPending groups.
template <int kPending>
__device__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// Four matrices of 8 rows by 16 bytes, whose rows the 32 lanes point at in turn. Lane l gets word
// l % 4 of row l / 4 of each.
__device__ inline void load_matrices(uint32_t* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row)));
}

// The same for matrices of 16-bit numbers, each transposed.
__device__ inline void load_transposed(uint32_t* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row)));
}

__device__ inline float2 widen_float16_pair(uint32_t bits) {
  float2 pair;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(pair.x), "=f"(pair.y)
      : "r"(bits));
  return pair;
}

// __expf() without its care for subnormal results.
__device__ inline float exp(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504F));
  return result;
}

__device__ inline float reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

__device__ inline float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a < b || b != b ? b : a;
#endif
}

// Keeps a NaN in x.
__device__ inline float clamp(float x, float low, float high) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1; min.NaN.f32 %0, %0, %2;" : "+f"(x) : "f"(low), "f"(high));
  return x;
#else
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
#endif
}

#if __CUDA_ARCH__ >= 800
__device__ inline uint32_t pair_of_float16(float low, float high) {
  uint32_t bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

__device__ inline uint32_t pair_of_bfloat16(float low, float high) {
  uint32_t bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}
#endif

// Tensor-core products, on the fragments that cuda/fragments.cuh describes.
#define ONNXC_MMA(shape_and_types)                                                    \
  asm volatile("mma.sync.aligned." shape_and_types                                    \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

__device__ inline void mma_float16(float* sums, const uint32_t* a, const uint32_t* b) {
#if __CUDA_ARCH__ >= 800
  ONNXC_MMA("m16n8k16.row.col.f32.f16.f16");
#else
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
  }
#endif
}

#if __CUDA_ARCH__ >= 800 || !defined(__CUDA_ARCH__)
__device__ inline void mma_bfloat16(float* sums, const uint32_t* a, const uint32_t* b) {
  ONNXC_MMA("m16n8k16.row.col.f32.bf16.bf16");
}

__device__ inline void mma_tf32(float* sums, const uint32_t* a, const uint32_t* b) {
  ONNXC_MMA("m16n8k8.row.col.f32.tf32.tf32");
}
#endif
#undef ONNXC_MMA

// Unsigned bytes by signed ones.
__device__ inline void mma_bytes(uint32_t* sums, const uint32_t* a, const uint32_t* b) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  for (int part = 0; part < 4; ++part) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(sums[part % 2 * 2]), "+r"(sums[part % 2 * 2 + 1])
                 : "r"(a[part]), "r"(b[part / 2]));
  }
#endif
}

}  // namespace onnxc::cuda::ptx
