#pragma once

#include "cuda/convolve_plan.h"
#include "cuda/fragments.cuh"

// How a thread turns the sums of a few adjacent columns into elements of y. Each call here takes
// how many of those columns exist. With kWhole that is all or none, and addresses are aligned.
namespace onnxc::cuda {

// Abramowitz and Stegun's 7.1.26: half the work of erff(), and more exact than 16 bits need.
__device__ inline float quick_gelu(float x) {
  const float t = ptx::reciprocal(1 + 0.23164189F * fabsf(x));
  const float series =
      t * (0.127414796F +
           t * (-0.142248368F + t * (0.7107068705F + t * (-0.7265760135F + t * 0.5307027145F))));
  const float tail = series * ptx::exp(-0.5F * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

// Out of line, since it is long and most products have none.
template <bool kIs16Bit>
__device__ __noinline__ float4 bend(Curve curve, float4 x) {
  const auto each = [&](const auto& function) {
    return float4{function(x.x), function(x.y), function(x.z), function(x.w)};
  };
  if (curve == Curve::kSilu) return each([](float v) { return __fdividef(v, 1 + __expf(-v)); });
  if (curve == Curve::kHardSwish) {
    return each([](float v) { return v * __saturatef(v * (1.0F / 6) + 0.5F); });
  }
  return each(
      [](float v) { return kIs16Bit ? quick_gelu(v) : v * 0.5F * (erff(v * 0.70710678F) + 1); });
}

template <bool kIs16Bit>
__device__ void bend_four(Curve curve, float* x) {
  const float4 bent = bend<kIs16Bit>(curve, {x[0], x[1], x[2], x[3]});
  x[0] = bent.x;
  x[1] = bent.y;
  x[2] = bent.z;
  x[3] = bent.w;
}

template <class T>
struct Chunk {
  static constexpr int kCount = kChunkBytes / sizeof(T);

  // Zeros where there is no element, or no tensor.
  template <bool kWhole>
  __device__ static Chunk load(const T* tensor, int64_t offset, int count) {
    if constexpr (kWhole) return {ptx::load(tensor + offset, tensor != nullptr && count > 0)};
    return scalar::bit_cast<Chunk>(
        Packet<T, kCount>::load(tensor + offset, tensor == nullptr ? 0 : count));
  }

  __device__ auto operator[](int i) const {
    const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
    if constexpr (std::is_same_v<T, int32_t>) {
      return words[i];
    } else if constexpr (std::is_same_v<T, float>) {
      return __uint_as_float(words[i]);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return __uint_as_float(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xFFFF0000);
    } else {
      const float2 pair = ptx::widen_float16_pair(words[i / 2]);
      return i % 2 == 0 ? pair.x : pair.y;
    }
  }

  template <bool kWhole>
  __device__ void store(T* to, int count) const {
    if constexpr (kWhole) {
      if (count > 0) ptx::store(to, bits);
    } else {
      scalar::bit_cast<Packet<T, kCount>>(bits).store(to, count);
    }
  }

  uint4 bits;
};

// As many bytes as a chunk has sums.
struct FourBytes {
  template <bool kWhole>
  __device__ static FourBytes load(const uint8_t* tensor, int64_t offset, int count) {
    if constexpr (kWhole) return {ptx::load_word(tensor + offset, tensor != nullptr && count > 0)};
    return scalar::bit_cast<FourBytes>(
        Packet<uint8_t, 4>::load(tensor + offset, tensor == nullptr ? 0 : count));
  }

  // With 128 added to a signed one.
  __device__ uint32_t as_unsigned(int i, bool is_signed) const {
    return __byte_perm(bits ^ flip(is_signed), 0, 0x4440 + i);
  }
  __device__ static uint32_t flip(bool is_signed) { return is_signed ? 0x80808080 : 0; }

  template <bool kWhole>
  __device__ void store(uint8_t* to, int count) const {
    if constexpr (kWhole) {
      if (count > 0) *reinterpret_cast<uint32_t*>(to) = bits;
    } else {
      scalar::bit_cast<Packet<uint8_t, 4>>(bits).store(to, count);
    }
  }

  uint32_t bits;
};

// What some columns have in every row, and what they do with a row's sums and its Elements.
template <class T>
struct Columns {
  using Sum = float;
  using Elements = Chunk<T>;
  static constexpr int kCount = Chunk<T>::kCount;

  __device__ static void prepare(const Ending<T>& /*p*/) {}

  template <bool kWhole>
  __device__ static Columns load(const Ending<T>& p, int64_t column, int count) {
    return {Chunk<T>::template load<kWhole>(p.bias, column, count)};
  }

  template <bool kWhole>
  __device__ void finish(const Ending<T>& p, Sum* sums, const Elements& addend, int64_t offset,
                         int count) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      sums[i] = ptx::clamp(sums[i] + bias[i] + addend[i], p.low, p.high);
    if (p.curve != Curve::kNone) {
#pragma unroll
      for (int i = 0; i < kCount; i += 4) bend_four<sizeof(T) == 2>(p.curve, sums + i);
    }
    const Chunk<T> result{scalar::bit_cast<uint4>(narrowed<T, kCount>(sums))};
    result.template store<kWhole>(p.y + offset, count);
  }

  Chunk<T> bias;
};

template <>
struct Columns<uint8_t> {
  using Sum = uint32_t;
  using Elements = FourBytes;
  static constexpr int kCount = 4;

  // Reads a field from each cache line of the parameters, while earlier kernels still run.
  __device__ static void prepare(const Ending<uint8_t>& p) {
    const ByteConvolution& c = p.steps;
    const auto addresses =
        reinterpret_cast<uintptr_t>(c.y) ^ reinterpret_cast<uintptr_t>(c.offsets);
    ptx::use(c.x_is_signed ^ c.to_float ^ c.addend_is_first ^ static_cast<uint32_t>(addresses) ^
             __float_as_uint(c.sum_rounding.high));
  }

  template <bool kWhole>
  __device__ static Columns load(const Ending<uint8_t>& p, int64_t column, int count) {
    const ByteConvolution& c = p.steps;
    return {Chunk<int32_t>::load<kWhole>(c.filter_sums, column, count),
            Chunk<int32_t>::load<kWhole>(c.bias, column, count),
            Chunk<float>::load<kWhole>(c.scales, column, count),
            Chunk<float>::load<kWhole>(c.offsets, column, count),
            c.shared_scale == nullptr ? 1 : *c.shared_scale,
            {*static_cast<const uint8_t*>(c.x_zero)}};
  }

  template <bool kWhole>
  __device__ void finish(const Ending<uint8_t>& p, Sum* sums, const Elements& addend,
                         int64_t offset, int count) const {
    const ByteConvolution& c = p.steps;
    Packet<float, kCount> results;
    auto& x = results.items;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint32_t sum =
          sums[i] + bias[i] - x_zero.as_unsigned(0, c.x_is_signed) * filter_sums[i];
      const float scale = c.scales == nullptr ? 1 : shared_scale * scales[i];
      const float real = __fmul_rn(static_cast<float>(static_cast<int32_t>(sum)), scale);
      x[i] = !c.to_float ? __uint_as_float(sum) : c.offsets == nullptr ? real : real + offsets[i];
    }
    if (!c.rounding.applies) {
      if (c.curve != Curve::kNone) bend_four<false>(c.curve, x);
      return scalar::bit_cast<Chunk<float>>(results).store<kWhole>(
          static_cast<float*>(c.y) + offset, count);
    }
#pragma unroll
    for (float& each : x) each = rounded(each, c.rounding);
    if (c.addend != nullptr) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const float own = x[i] - kWholeNumbers;
        const float other = __uint_as_float(__float_as_uint(kWholeNumbers) +
                                            addend.as_unsigned(i, c.addend_is_signed)) -
                            (c.addend_is_signed ? kWholeNumbers + 128 : kWholeNumbers);
        const float second = fmaf(c.addend_is_first ? own : other, c.ratios[1], c.shift);
        x[i] = rounded(fmaf(c.addend_is_first ? other : own, c.ratios[0], second), c.sum_rounding);
      }
    }
    const auto pair = [&](int i) {
      return __byte_perm(__float_as_uint(x[i]), __float_as_uint(x[i + 1]), 0x40);
    };
    FourBytes{__byte_perm(pair(0), pair(2), 0x5410)}.store<kWhole>(
        static_cast<uint8_t*>(c.y) + offset, count);
  }

  // Floats near this are whole numbers whose last bits count from it. Adding it rounds and converts
  // at several times the rate of the instructions for that.
  static constexpr float kWholeNumbers = 0x1.8p23F;

  // The byte plus kWholeNumbers.
  __device__ static float rounded(float x, const Rounding& to) {
    return fminf(fmaxf(x, to.low - to.zero), to.high - to.zero) + kWholeNumbers + to.zero;
  }

  Chunk<int32_t> filter_sums;
  Chunk<int32_t> bias;
  Chunk<float> scales;
  Chunk<float> offsets;
  float shared_scale;
  FourBytes x_zero;
};

}  // namespace onnxc::cuda
