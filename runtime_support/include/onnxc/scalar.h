#pragma once

#include <cstdint>
#include <type_traits>

#include "onnxc/element_type.h"
#include "onnxc/scalar_cast.h"

// The primitives of generated code and of constant folding. Each is defined for every input:
// integers wrap, integer division by zero gives 0, and min and max keep NaN.
namespace onnxc::scalar {

namespace detail {

// The type in which arithmetic on T cannot overflow: T itself, or an unsigned type that wraps.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <class T>
ONNXC_HOST_DEVICE inline bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) {
    return x < 0;
  } else {
    return false;
  }
}

// The divisor with which the lowest integer overflows.
template <class T>
ONNXC_HOST_DEVICE inline bool is_minus_one(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

// SplitMix64's finaliser, in which each input bit changes about half of the output bits.
ONNXC_HOST_DEVICE inline uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
  return x ^ (x >> 31);
}

}  // namespace detail

#define ONNXC_FROM_LIBC(name, libc_name)      \
  template <class T>                          \
  ONNXC_HOST_DEVICE inline T name(T x) {      \
    if constexpr (std::is_same_v<T, float>) { \
      return ONNXC_LIBC(libc_name##f)(x);     \
    } else {                                  \
      return ONNXC_LIBC(libc_name)(x);        \
    }                                         \
  }
ONNXC_FROM_LIBC(floor, floor)
ONNXC_FROM_LIBC(ceil, ceil)
ONNXC_FROM_LIBC(round, rint)
ONNXC_FROM_LIBC(sqrt, sqrt)
ONNXC_FROM_LIBC(exp, exp)
ONNXC_FROM_LIBC(expm1, expm1)
ONNXC_FROM_LIBC(log, log)
ONNXC_FROM_LIBC(log1p, log1p)
ONNXC_FROM_LIBC(erf, erf)
ONNXC_FROM_LIBC(sin, sin)
ONNXC_FROM_LIBC(cos, cos)
ONNXC_FROM_LIBC(tan, tan)
ONNXC_FROM_LIBC(asin, asin)
ONNXC_FROM_LIBC(acos, acos)
ONNXC_FROM_LIBC(atan, atan)
ONNXC_FROM_LIBC(sinh, sinh)
ONNXC_FROM_LIBC(cosh, cosh)
ONNXC_FROM_LIBC(tanh, tanh)
ONNXC_FROM_LIBC(asinh, asinh)
ONNXC_FROM_LIBC(acosh, acosh)
ONNXC_FROM_LIBC(atanh, atanh)
#undef ONNXC_FROM_LIBC

#define ONNXC_FROM_OPERATOR(name, op)                                            \
  template <class T>                                                             \
  ONNXC_HOST_DEVICE inline T name(T a, T b) {                                    \
    using Wrapping = detail::Wrapping<T>;                                        \
    return static_cast<T>(static_cast<Wrapping>(a) op static_cast<Wrapping>(b)); \
  }
ONNXC_FROM_OPERATOR(add, +)
ONNXC_FROM_OPERATOR(sub, -)
ONNXC_FROM_OPERATOR(mul, *)
ONNXC_FROM_OPERATOR(bit_and, &)
ONNXC_FROM_OPERATOR(bit_or, |)
ONNXC_FROM_OPERATOR(bit_xor, ^)
ONNXC_FROM_OPERATOR(logical_and, &)
ONNXC_FROM_OPERATOR(logical_or, |)
#undef ONNXC_FROM_OPERATOR

template <class T>
ONNXC_HOST_DEVICE inline T neg(T x) {
  return static_cast<T>(-static_cast<detail::Wrapping<T>>(x));
}

template <class T>
ONNXC_HOST_DEVICE inline T abs(T x) {
  if constexpr (std::is_same_v<T, float>) {
    return ONNXC_LIBC(fabsf)(x);
  } else if constexpr (std::is_same_v<T, double>) {
    return ONNXC_LIBC(fabs)(x);
  } else {
    return detail::is_negative(x) ? scalar::neg(x) : x;
  }
}

template <class T>
ONNXC_HOST_DEVICE inline T sigmoid(T x) {
  const T decay = scalar::exp(-scalar::abs(x));
  return (x < 0 ? decay : T{1}) / (1 + decay);
}

template <class T>
ONNXC_HOST_DEVICE inline T bit_not(T x) {
  return static_cast<T>(~x);
}

template <class T>
ONNXC_HOST_DEVICE inline T logical_not(T x) {
  return !x;
}

template <class T>
ONNXC_HOST_DEVICE inline T div(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return 0;
    if (detail::is_minus_one(b)) return scalar::neg(a);
  }
  return static_cast<T>(a / b);
}

template <class T>
ONNXC_HOST_DEVICE inline T rem(T a, T b) {
  if constexpr (std::is_same_v<T, float>) {
    return ONNXC_LIBC(fmodf)(a, b);
  } else if constexpr (std::is_same_v<T, double>) {
    return ONNXC_LIBC(fmod)(a, b);
  } else {
    return b == 0 || detail::is_minus_one(b) ? T{0} : static_cast<T>(a % b);
  }
}

template <class T>
ONNXC_HOST_DEVICE inline T floor_div(T a, T b) {
  const bool rounded_up =
      scalar::rem(a, b) != 0 && detail::is_negative(a) != detail::is_negative(b);
  return static_cast<T>(scalar::div(a, b) - rounded_up);
}

template <class T>
ONNXC_HOST_DEVICE inline T floor_mod(T a, T b) {
  const T rest = scalar::rem(a, b);
  const bool wrong_sign = rest != 0 && detail::is_negative(rest) != detail::is_negative(b);
  return wrong_sign ? static_cast<T>(rest + b) : rest;
}

template <class T>
ONNXC_HOST_DEVICE inline T min(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b != b) return b;
  }
  return b < a ? b : a;
}

template <class T>
ONNXC_HOST_DEVICE inline T max(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b != b) return b;
  }
  return a < b ? b : a;
}

// For integers, a negative exponent gives the reciprocal rounded toward zero.
template <class T>
ONNXC_HOST_DEVICE inline T pow(T base, T exponent) {
  if constexpr (std::is_same_v<T, float>) {
    return ONNXC_LIBC(powf)(base, exponent);
  } else if constexpr (std::is_same_v<T, double>) {
    return ONNXC_LIBC(pow)(base, exponent);
  } else {
    if (detail::is_negative(exponent) && base != 1 && !detail::is_minus_one(base)) return 0;
    T result = 1;
    for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1) {
      if ((rest & 1) != 0) result = scalar::mul(result, base);
      base = scalar::mul(base, base);
    }
    return result;
  }
}

// A count that is negative or too large shifts every bit out.
template <class T>
ONNXC_HOST_DEVICE inline T shift_left(T x, T count) {
  if (static_cast<uint64_t>(count) >= 8 * sizeof(T)) return 0;
  return static_cast<T>(static_cast<detail::Wrapping<T>>(x) << count);
}

template <class T>
ONNXC_HOST_DEVICE inline T shift_right(T x, T count) {
  if (static_cast<uint64_t>(count) >= 8 * sizeof(T)) {
    return static_cast<T>(detail::is_negative(x) ? -1 : 0);
  }
  return static_cast<T>(x >> count);
}

// Element `counter` of the SplitMix64 stream that `key` selects.
template <class T>
ONNXC_HOST_DEVICE inline T random_bits(T key, T counter) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15U;
  const uint64_t start = detail::mix(static_cast<uint64_t>(key) + kGoldenRatio);
  return static_cast<T>(detail::mix(start + static_cast<uint64_t>(counter) * kGoldenRatio));
}

template <class T>
ONNXC_HOST_DEVICE inline bool equal(T a, T b) {
  if constexpr (std::is_same_v<T, String>) {
    if (a.size != b.size) return false;
    for (int64_t i = 0; i < a.size; ++i) {
      if (a.data[i] != b.data[i]) return false;
    }
    return true;
  } else {
    return a == b;
  }
}

template <class T>
ONNXC_HOST_DEVICE inline bool not_equal(T a, T b) {
  return !scalar::equal(a, b);
}

template <class T>
ONNXC_HOST_DEVICE inline bool less(T a, T b) {
  return a < b;
}

template <class T>
ONNXC_HOST_DEVICE inline bool less_equal(T a, T b) {
  return a <= b;
}

}  // namespace onnxc::scalar
