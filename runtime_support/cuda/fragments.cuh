#pragma once

#include "cuda/instructions.cuh"
#include "onnxc/cuda/threads.cuh"
#include "onnxc/scalar.h"

// Products of 16 x 8 tiles, spread over a warp as tensor cores have them. With g = lane / 4 and
// t = lane % 4, a lane holds
//   of the left operand  (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4),
//   of the right operand (t, g), (t + 4, g), and
//   of the sums          (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1).
// An operand's element is one number, or the narrow ones that fill four bytes along the depth.
//
// Each arithmetic has a Left and a Right, made from such elements, and a Sum of their products.
namespace onnxc::cuda {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

__device__ inline int lane_id() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int warp_id() { return static_cast<int>(threadIdx.x / kWarpSize); }
__device__ inline int lane_group() { return lane_id() / 4; }
__device__ inline int lane_in_group() { return lane_id() % 4; }

// Numbers that one instruction moves.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Packet {
  T items[kCount];

  // The first `count`, which may be any number, one by one from any address. The rest are zero.
  __device__ static Packet load(const T* from, int count) {
    Packet packet{};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) packet.items[i] = from[i];
    }
    return packet;
  }

  __device__ void store(T* to, int count) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) to[i] = items[i];
    }
  }
};

// A left operand, or two right ones, from shared memory: see ptx::load_matrices().
__device__ inline Packet<float, 4> load_fragment(const void* row) {
  uint32_t words[4];
  ptx::load_matrices(words, row);
  return {{__uint_as_float(words[0]), __uint_as_float(words[1]), __uint_as_float(words[2]),
           __uint_as_float(words[3])}};
}

// The column to put in place n of a right operand, so that a lane's sums in neighbouring tiles
// are those of kRun adjacent columns. It only permutes the bits of n.
template <int kRun>
__device__ constexpr int dealt(int n) {
  return (n & ~(4 * kRun - 2)) | (n & 6) * (kRun / 2) | (n >> 2 & (kRun - 2));
}

template <class T>
__device__ uint32_t pair_of(float low, float high) {
#if __CUDA_ARCH__ >= 800
  return std::is_same_v<T, Float16> ? ptx::pair_of_float16(low, high)
                                    : ptx::pair_of_bfloat16(low, high);
#else
  return scalar::cast<T>(low).bits | uint32_t{scalar::cast<T>(high).bits} << 16;
#endif
}

// kCount numbers, each rounded to T.
template <class T, int kCount, class From>
__device__ Packet<T, kCount> narrowed(const From* numbers) {
  Packet<T, kCount> packet;
  if constexpr (sizeof(T) < sizeof(From)) {
    Packet<uint32_t, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount; i += 2) pairs.items[i / 2] = pair_of<T>(numbers[i], numbers[i + 1]);
    packet = scalar::bit_cast<Packet<T, kCount>>(pairs);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) packet.items[i] = numbers[i];
  }
  return packet;
}

template <class T>
struct PlainSum {
  T totals[4] = {};
  __device__ T operator[](int i) const { return totals[i]; }
};

// Ordinary multiply-adds, for the types that a GPU has no tensor cores for.
template <class T>
struct Shuffled {
  using Number = T;
  using Left = Packet<T, 4>;
  using Right = Packet<T, 2>;
  using Sum = PlainSum<T>;
  __device__ static Left left(const T* a) { return {{a[0], a[1], a[2], a[3]}}; }
  __device__ static Right right(const T* b) { return {{b[0], b[1]}}; }

  __device__ static void add(Sum& sum, const Left& a, const Right& b) {
#pragma unroll 1
    for (int t = 0; t < 4; ++t) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int half = i / 4;
        const int at = i % 4;
        sum.totals[at] +=
            __shfl_sync(kWholeWarp, a.items[2 * half + at / 2], 4 * lane_group() + t) *
            __shfl_sync(kWholeWarp, b.items[half], 4 * (2 * lane_in_group() + at % 2) + t);
      }
    }
  }
};

#if __CUDA_ARCH__ >= 800 || !defined(__CUDA_ARCH__)
// Tensor cores drop the last 13 bits of a float. After a product with this, which adds about half
// of what those bits can hold, that rounds it. Unlike adding to its bits, a product keeps a NaN
// one.
inline constexpr float kHalfStepUp = 1 + 0.69F * 0x1p-11F;

struct Tf32 {
  using Number = float;
  using Left = Packet<uint32_t, 4>;
  using Right = Packet<uint32_t, 2>;
  using Sum = PlainSum<float>;

  // Toward zero, so that a finite number stays finite.
  __device__ static uint32_t rounded(float x) { return __float_as_uint(__fmul_rz(x, kHalfStepUp)); }

  __device__ static Left left(const float* a) {
    return {{rounded(a[0]), rounded(a[1]), rounded(a[2]), rounded(a[3])}};
  }
  __device__ static Right right(const float* b) { return {{rounded(b[0]), rounded(b[1])}}; }
  __device__ static void add(Sum& sum, const Left& a, const Right& b) {
    ptx::mma_tf32(sum.totals, a.items, b.items);
  }
};

// Float accuracy from three TF32 products: each operand is a high part plus a low part. One side's
// high parts are rounded, so that the omitted product of the low parts has no bias. That side is
// also halved, or rounding up could make an operand or a sum near the largest float infinite.
struct SplitTf32 {
  using Number = float;
  template <int kCount>
  struct Parts {
    uint32_t high[kCount];
    uint32_t low[kCount];
  };
  using Left = Parts<4>;
  using Right = Parts<2>;

  static constexpr uint32_t kHighBits = 0xFFFFE000;

  // An infinite operand makes the corrections NaN, so they count only beside a finite sum.
  __device__ static float total(float main, float corrections) {
    return 2 * (isfinite(main) ? main + corrections : main);
  }

  struct Sum {
    float main[4] = {};
    float corrections[4] = {};
    __device__ float operator[](int i) const { return total(main[i], corrections[i]); }
  };

  // A signalling NaN may count as an infinity.
  template <int kCount>
  __device__ static Parts<kCount> truncated(const float* x) {
    Parts<kCount> parts;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      parts.high[i] = __float_as_uint(x[i]) & kHighBits;
      parts.low[i] = __float_as_uint(x[i] - __uint_as_float(parts.high[i]));
    }
    return parts;
  }

  template <int kCount>
  __device__ static Parts<kCount> halved(const float* x) {
    Parts<kCount> parts;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      parts.high[i] = __float_as_uint(x[i] * (0.5F * kHalfStepUp)) & kHighBits;
      parts.low[i] = __float_as_uint(fmaf(x[i], 0.5F, -__uint_as_float(parts.high[i])));
    }
    return parts;
  }

  __device__ static Left left(const float* a) { return truncated<4>(a); }
  __device__ static Right right(const float* b) { return halved<2>(b); }

  __device__ static void add(Sum& sum, const Left& a, const Right& b) {
    // Tensor cores round toward zero, which would shrink a long sum. So this one is kept outside.
    float product[4] = {};
    ptx::mma_tf32(product, a.high, b.high);
    ptx::mma_tf32(sum.corrections, a.low, b.high);
    ptx::mma_tf32(sum.corrections, a.high, b.low);
#pragma unroll
    for (int i = 0; i < 4; ++i) sum.main[i] += product[i];
  }
};

// For weights on the right, whose NaNs can be made quiet ahead of time.
struct MirroredSplitTf32 : SplitTf32 {
  __device__ static Left left(const float* a) { return halved<4>(a); }
  __device__ static Right right(const float* b) { return truncated<2>(b); }
};
#else
struct Tf32 : Shuffled<float> {};
struct SplitTf32 : Shuffled<float> {};
struct MirroredSplitTf32 : Shuffled<float> {};
#endif

// Elements of several numbers, passed as the bits of a float.
struct PackedOperands {
  using Left = Packet<uint32_t, 4>;
  using Right = Packet<uint32_t, 2>;
  __device__ static Left left(const float* a) {
    return {{__float_as_uint(a[0]), __float_as_uint(a[1]), __float_as_uint(a[2]),
             __float_as_uint(a[3])}};
  }
  __device__ static Right right(const float* b) {
    return {{__float_as_uint(b[0]), __float_as_uint(b[1])}};
  }
};

// Unsigned bytes on the left, and signed ones on the right.
struct EightBit : PackedOperands {
  using Number = uint8_t;
  using Sum = PlainSum<uint32_t>;

  __device__ static void add(Sum& sum, const Left& a, const Right& b) {
    ptx::mma_bytes(sum.totals, a.items, b.items);
  }
};

// T is Float16 or BFloat16.
template <class T>
struct SixteenBit : PackedOperands {
  using Number = T;
  using Sum = PlainSum<float>;

  __device__ static void add(Sum& sum, const Left& a, const Right& b) {
    if constexpr (std::is_same_v<T, Float16>) {
      ptx::mma_float16(sum.totals, a.items, b.items);
    } else {
#if __CUDA_ARCH__ >= 800
      ptx::mma_bfloat16(sum.totals, a.items, b.items);
#else
#pragma unroll 1
      for (int shift = 0; shift <= 16; shift += 16) {
        const auto half = [&](uint32_t pair) { return __uint_as_float(pair >> shift << 16); };
        Shuffled<float>::add(
            sum, {{half(a.items[0]), half(a.items[1]), half(a.items[2]), half(a.items[3])}},
            {{half(b.items[0]), half(b.items[1])}});
      }
#endif
    }
  }
};

// Products that are 16 numbers deep in every arithmetic. A product may take its depth in any order,
// so each lane gives four adjacent numbers: of rows g and g + 8 on the left, of column g on the
// right.
template <class Arithmetic>
struct Deep {
  using Quad = Packet<typename Arithmetic::Number, 4>;
  using Sum = typename Arithmetic::Sum;
  using Element = std::conditional_t<sizeof(Quad) == 8, float, typename Arithmetic::Number>;
  static constexpr int kProducts = sizeof(Quad) / sizeof(Element) / 2;
  using Elements = Packet<Element, 2 * kProducts>;

  struct Left {
    __device__ Left(const Quad& upper, const Quad& lower) {
      const auto a = scalar::bit_cast<Elements>(upper);
      const auto b = scalar::bit_cast<Elements>(lower);
#pragma unroll
      for (int i = 0; i < 2 * kProducts; i += 2) {
        const Element elements[] = {a.items[i], b.items[i], a.items[i + 1], b.items[i + 1]};
        parts[i / 2] = Arithmetic::left(elements);
      }
    }
    typename Arithmetic::Left parts[kProducts];
  };

  __device__ static void add(Sum& sum, const Left& left, const Quad& right) {
    const auto elements = scalar::bit_cast<Elements>(right);
#pragma unroll
    for (int i = 0; i < kProducts; ++i) {
      Arithmetic::add(sum, left.parts[i], Arithmetic::right(elements.items + 2 * i));
    }
  }
};

}  // namespace onnxc::cuda
