#pragma once

#include <cstdint>
#include <type_traits>

#include "onnxc/narrow_types.h"
#include "onnxc/portable.h"

// Conversions between element types, defined for every input and alike on the host and the GPU.
namespace onnxc::scalar {

template <class T>
concept IsNarrowFloat = requires { T::kMantissaBits; };
template <class T>
concept IsNarrowInteger = requires { T::kSpareBits; };

// Keeps the low bits of an integer, converts to a narrow float by rounding once to nearest even,
// and truncates a float. A float beyond the range of a float type becomes infinity, else NaN, else
// the largest value, whichever that type has. See detail::truncate for integer types.
template <class To, class From>
ONNXC_HOST_DEVICE inline To cast(From x);

template <class To, class From>
ONNXC_HOST_DEVICE inline To bit_cast(From x) {
  static_assert(sizeof(To) == sizeof(From));
  if constexpr (IsNarrowInteger<To> || std::is_same_v<To, bool>) {
    return cast<To>(bit_cast<uint8_t>(x));
  } else if constexpr (std::is_same_v<To, Float4E2M1>) {
    return To{{static_cast<uint8_t>(bit_cast<uint8_t>(x) & 0xF)}};
  } else {
    To result;
    ONNXC_LIBC(memcpy)(static_cast<void*>(&result), &x, sizeof result);
    return result;
  }
}

template <class T>
ONNXC_HOST_DEVICE inline T infinity() {
  return cast<T>(bit_cast<float>(0x7F800000U));
}

template <class T>
ONNXC_HOST_DEVICE inline T nan() {
  return cast<T>(bit_cast<float>(0x7FC00000U));
}

namespace detail {

// The layout of float or double.
template <class T>
struct Ieee {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static constexpr int kMantissaBits = sizeof(T) == 4 ? 23 : 52;
  static constexpr int kBias = sizeof(T) == 4 ? 127 : 1023;
  static constexpr Bits kSignBit = Bits{1} << (8 * sizeof(T) - 1);
};

template <class Bits>
ONNXC_HOST_DEVICE inline Bits shift_to_nearest_even(Bits x, int shift) {
  return (x + (Bits{1} << (shift - 1)) - 1 + ((x >> shift) & 1)) >> shift;
}

// The bits of To for a source magnitude, as if To had no largest exponent.
template <class To, class Source>
ONNXC_HOST_DEVICE inline typename Source::Bits round_magnitude(typename Source::Bits magnitude) {
  using Bits = typename Source::Bits;
  constexpr int kDropped = Source::kMantissaBits - To::kMantissaBits;
  constexpr int kRebias = Source::kBias - To::kBias;
  constexpr Bits kOne = Bits{1} << Source::kMantissaBits;
  const int exponent = static_cast<int>(magnitude >> Source::kMantissaBits);
  if (kRebias == 0 || exponent > kRebias) {
    return shift_to_nearest_even<Bits>(magnitude - kRebias * kOne, kDropped);
  }
  const int shift = kDropped + kRebias + 1 - exponent;  // the result is subnormal
  if (shift > Source::kMantissaBits + 1) return 0;
  return shift_to_nearest_even<Bits>((magnitude & (kOne - 1)) | kOne, shift);
}

template <class To, class From>
ONNXC_HOST_DEVICE inline uint32_t encode(From x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<To, Float16> && std::is_same_v<From, float>) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
  }
#endif
  using Source = Ieee<From>;
  const auto bits = bit_cast<typename Source::Bits>(x);
  const uint32_t sign = (bits & Source::kSignBit) != 0 ? To::kSignBit : 0;
  const auto rounded = round_magnitude<To, Source>(bits & ~Source::kSignBit);
  const bool is_finite = rounded <= To::kLargest;
  const auto magnitude = static_cast<uint32_t>(rounded);
  if constexpr (To::kSpecials == Specials::kNanForMinusZero) {
    if (!is_finite) return To::kSignBit;
    return magnitude == 0 ? 0 : sign | magnitude;
  } else if constexpr (To::kSpecials == Specials::kNone) {
    if (x != x) return 0;
    return sign | (is_finite ? magnitude : To::kLargest);
  } else {
    if (x != x) return sign | (To::kSignBit - 1);
    return sign | (is_finite ? magnitude : To::kLargest + 1);
  }
}

template <class From>
ONNXC_HOST_DEVICE inline float decode(From x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<From, Float16>) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
    return result;
  }
#endif
  constexpr int kRebias = 127 - From::kBias;
  constexpr int kMantissa = From::kMantissaBits;
  const uint32_t magnitude = x.bits & (From::kSignBit - 1);
  const uint32_t sign = (x.bits & From::kSignBit) != 0 ? 0x80000000U : 0;
  uint32_t bits = (magnitude << (23 - kMantissa)) + (kRebias << 23);
  if constexpr (kRebias != 0) {
    if (From::kSpecials == Specials::kNanForMinusZero && x.bits == From::kSignBit) {
      bits = 0x7FC00000U;
    } else if (magnitude > From::kLargest) {
      const bool is_infinite =
          From::kSpecials == Specials::kInfinityAndNan && magnitude == From::kLargest + 1;
      bits = is_infinite ? 0x7F800000U : 0x7FC00000U;
    } else if (magnitude < (1U << kMantissa)) {
      const auto smallest = bit_cast<float>((kRebias + 1 - kMantissa) << 23);
      bits = bit_cast<uint32_t>(static_cast<float>(magnitude) * smallest);
    }
  }
  return bit_cast<float>(sign | bits);
}

// The nearest power of two, the larger on a tie; NaN when there is none in range.
ONNXC_HOST_DEVICE inline Float8E8M0 encode_power_of_two(double x) {
  const uint64_t exponent = (bit_cast<uint64_t>(x) + (uint64_t{1} << 51)) >> 52;
  const uint64_t biased = exponent - (1023 - 127);
  return {static_cast<uint8_t>(biased < 0xFF ? biased : 0xFF)};
}

ONNXC_HOST_DEVICE inline float decode(Float8E8M0 x) {
  if (x.bits == 0xFF) return bit_cast<float>(0x7FC00000U);
  return bit_cast<float>(x.bits == 0 ? 0x00400000U : uint32_t{x.bits} << 23);
}

// A float or double that rounds to any narrow float as x itself would.
template <class From>
ONNXC_HOST_DEVICE inline auto before_rounding(From x) {
  if constexpr (std::is_floating_point_v<From>) {
    return x;
  } else if constexpr (sizeof(From) <= 2) {
    return static_cast<float>(x);
  } else if constexpr (sizeof(From) == 4) {
    return static_cast<double>(x);
  } else {
    const auto nearest = static_cast<double>(x);
    if (nearest > -0x1p53 && nearest < 0x1p53) return nearest;
    // Bits that a double would lose collapse into one that it keeps.
    constexpr From kLost = 0x7FF;
    return static_cast<double>((x & kLost) != 0 ? (x & ~kLost) | (kLost + 1) : x);
  }
}

// NaN gives 0. The value saturates at the range of int32, or of a 64-bit integer where int32 is too
// small for To; a narrower To then keeps the low bits, as it does in numpy.
template <class To, class From>
ONNXC_HOST_DEVICE inline To truncate(From x) {
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (x >= From{0x1p63}) return x < From{0x1p64} ? static_cast<To>(x) : UINT64_MAX;
  }
  constexpr bool kFitsInt32 = sizeof(To) < 4 || std::is_same_v<To, int32_t>;
  using Wide = std::conditional_t<kFitsInt32, int32_t, int64_t>;
  constexpr Wide kHighest = kFitsInt32 ? INT32_MAX : INT64_MAX;
  constexpr From kLimit = kFitsInt32 ? 0x1p31 : 0x1p63;
  if (x >= -kLimit && x < kLimit) return static_cast<To>(static_cast<Wide>(x));
  return static_cast<To>(x != x ? 0 : x > 0 ? kHighest : -kHighest - 1);
}

template <class T>
ONNXC_HOST_DEVICE inline auto low_bits(uint8_t byte) {
  using Storage = decltype(T::value);
  return static_cast<Storage>(static_cast<Storage>(byte << T::kSpareBits) >> T::kSpareBits);
}

}  // namespace detail

template <class To, class From>
ONNXC_HOST_DEVICE inline To cast(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (IsNarrowInteger<From>) {
    return cast<To>(detail::low_bits<From>(static_cast<uint8_t>(x.value)));
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return cast<To>(detail::decode(x));
  } else if constexpr (IsNarrowInteger<To>) {
    return To{{detail::low_bits<To>(cast<uint8_t>(x))}};
  } else if constexpr (IsNarrowFloat<To>) {
    return To{{static_cast<decltype(To::bits)>(detail::encode<To>(detail::before_rounding(x)))}};
  } else if constexpr (std::is_same_v<To, Float8E8M0>) {
    return detail::encode_power_of_two(detail::before_rounding(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return detail::truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace onnxc::scalar
