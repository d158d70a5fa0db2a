#pragma once

#include <cstdint>

// X(enumerator, name, operands it accepts, cost in adds). Each is the function onnxc::scalar::name
// of onnxc/scalar.h, which defines its meaning for the folder and for both targets. All are total:
// integers wrap, division by zero gives 0, and min and max keep NaN.
#define ONNXC_UNARY_PRIMITIVES(X)   \
  X(kNeg, neg, kNumbers, 1)         \
  X(kAbs, abs, kNumbers, 1)         \
  X(kFloor, floor, kFloats, 1)      \
  X(kCeil, ceil, kFloats, 1)        \
  X(kRound, round, kFloats, 1)      \
  X(kSqrt, sqrt, kFloats, 6)        \
  X(kExp, exp, kFloats, 12)         \
  X(kExpm1, expm1, kFloats, 16)     \
  X(kLog, log, kFloats, 16)         \
  X(kLog1p, log1p, kFloats, 20)     \
  X(kSigmoid, sigmoid, kFloats, 16) \
  X(kErf, erf, kFloats, 20)         \
  X(kSin, sin, kFloats, 20)         \
  X(kCos, cos, kFloats, 20)         \
  X(kTan, tan, kFloats, 30)         \
  X(kAsin, asin, kFloats, 30)       \
  X(kAcos, acos, kFloats, 30)       \
  X(kAtan, atan, kFloats, 30)       \
  X(kSinh, sinh, kFloats, 30)       \
  X(kCosh, cosh, kFloats, 30)       \
  X(kTanh, tanh, kFloats, 16)       \
  X(kAsinh, asinh, kFloats, 30)     \
  X(kAcosh, acosh, kFloats, 30)     \
  X(kAtanh, atanh, kFloats, 30)     \
  X(kBitNot, bit_not, kIntegers, 1) \
  X(kNot, logical_not, kBooleans, 1)

// div and rem round integers toward zero, floor_div and floor_mod toward minus infinity.
// random_bits(key, counter) is a counter-based generator.
#define ONNXC_BINARY_PRIMITIVES(X)           \
  X(kAdd, add, kNumbers, 1)                  \
  X(kSub, sub, kNumbers, 1)                  \
  X(kMul, mul, kNumbers, 1)                  \
  X(kDiv, div, kNumbers, 4)                  \
  X(kRem, rem, kNumbers, 8)                  \
  X(kFloorDiv, floor_div, kIntegers, 4)      \
  X(kFloorMod, floor_mod, kIntegers, 4)      \
  X(kMin, min, kOrdered, 1)                  \
  X(kMax, max, kOrdered, 1)                  \
  X(kPow, pow, kNumbers, 40)                 \
  X(kBitAnd, bit_and, kIntegers, 1)          \
  X(kBitOr, bit_or, kIntegers, 1)            \
  X(kBitXor, bit_xor, kIntegers, 1)          \
  X(kShiftLeft, shift_left, kIntegers, 1)    \
  X(kShiftRight, shift_right, kIntegers, 1)  \
  X(kRandomBits, random_bits, kIntegers, 20) \
  X(kAnd, logical_and, kBooleans, 1)         \
  X(kOr, logical_or, kBooleans, 1)

// These yield bool.
#define ONNXC_COMPARISON_PRIMITIVES(X)  \
  X(kEqual, equal, kAnything, 1)        \
  X(kNotEqual, not_equal, kAnything, 1) \
  X(kLess, less, kOrdered, 1)           \
  X(kLessEqual, less_equal, kOrdered, 1)

#define ONNXC_PRIMITIVES(X)  \
  ONNXC_UNARY_PRIMITIVES(X)  \
  ONNXC_BINARY_PRIMITIVES(X) \
  ONNXC_COMPARISON_PRIMITIVES(X)

namespace onnxc::ir {

enum class Primitive : uint8_t {
#define ONNXC_X(enumerator, name, domain, cost) enumerator,
  ONNXC_PRIMITIVES(ONNXC_X)
#undef ONNXC_X
};

// kOrdered is kNumbers and bool.
enum class Domain : uint8_t { kFloats, kIntegers, kNumbers, kBooleans, kOrdered, kAnything };

struct PrimitiveInfo {
  const char* name;
  Domain domain;
  int cost;
};

inline constexpr PrimitiveInfo kPrimitives[] = {
#define ONNXC_X(enumerator, name, domain, cost) {#name, Domain::domain, cost},
    ONNXC_PRIMITIVES(ONNXC_X)
#undef ONNXC_X
};

constexpr const PrimitiveInfo& info(Primitive primitive) {
  return kPrimitives[static_cast<int>(primitive)];
}

constexpr bool is_comparison(Primitive primitive) { return primitive >= Primitive::kEqual; }

}  // namespace onnxc::ir
