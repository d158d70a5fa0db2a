#pragma once

#include <bit>
#include <cstdint>

#include "onnxc/portable.h"

namespace onnxc::cuda {

// Divides numbers below 2^31 by multiplying.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int divisor) : value(divisor), shift(std::bit_width(divisor - 1U)) {
    multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  }
  ONNXC_HOST_DEVICE int quotient(int x) const {
    const auto bits = static_cast<uint32_t>(x);
    return static_cast<int>((static_cast<uint32_t>(uint64_t{bits} * multiplier >> 32) + bits) >>
                            shift);
  }

  int value;
  int shift;
  uint32_t multiplier;
};

}  // namespace onnxc::cuda
