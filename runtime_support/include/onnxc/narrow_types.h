#pragma once

#include <cstdint>

// Element types that C++ lacks. They only store: scalar::cast of onnxc/scalar.h converts them.
namespace onnxc {

// The values that a float format has beside its finite numbers.
enum class Specials : uint8_t {
  kInfinityAndNan,   // as in IEEE 754
  kNan,              // the largest magnitude is NaN
  kNanForMinusZero,  // the sign bit alone is NaN
  kNone,
};

template <class Storage, int kExponent, int kMantissa, int kExponentBias, Specials kSpecialValues>
struct NarrowFloat {
  static constexpr int kMantissaBits = kMantissa;
  static constexpr int kBias = kExponentBias;
  static constexpr Specials kSpecials = kSpecialValues;
  static constexpr uint32_t kSignBit = 1U << (kExponent + kMantissa);
  // The bits of the largest finite value.
  static constexpr uint32_t kLargest = kSpecials == Specials::kInfinityAndNan
                                           ? kSignBit - 1 - (1U << kMantissa)
                                           : kSignBit - (kSpecials == Specials::kNan ? 2 : 1);

  Storage bits;
};

struct Float16 : NarrowFloat<uint16_t, 5, 10, 15, Specials::kInfinityAndNan> {};
struct BFloat16 : NarrowFloat<uint16_t, 8, 7, 127, Specials::kInfinityAndNan> {};
struct Float8E4M3FN : NarrowFloat<uint8_t, 4, 3, 7, Specials::kNan> {};
struct Float8E4M3FNUZ : NarrowFloat<uint8_t, 4, 3, 8, Specials::kNanForMinusZero> {};
struct Float8E5M2 : NarrowFloat<uint8_t, 5, 2, 15, Specials::kInfinityAndNan> {};
struct Float8E5M2FNUZ : NarrowFloat<uint8_t, 5, 2, 16, Specials::kNanForMinusZero> {};
struct Float4E2M1 : NarrowFloat<uint8_t, 2, 1, 1, Specials::kNone> {};

// 2 to the power of bits - 127, or NaN when every bit is set.
struct Float8E8M0 {
  uint8_t bits;
};

// The byte holds the number itself, so a negative one is sign-extended.
template <class Storage, int kBits>
struct NarrowInteger {
  static constexpr int kSpareBits = 8 - kBits;

  Storage value;
};

struct Int4 : NarrowInteger<int8_t, 4> {};
struct UInt4 : NarrowInteger<uint8_t, 4> {};
struct Int2 : NarrowInteger<int8_t, 2> {};
struct UInt2 : NarrowInteger<uint8_t, 2> {};

}  // namespace onnxc
