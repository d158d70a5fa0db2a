#pragma once

#include <cstdint>

// The weight layouts that the compiler writes and the kernels read.
namespace onnxc::cpu {

// A matrix b[K, N] is packed as [ceil(N / kPanel)][K][kPanel], padded with zeros: a row of a panel
// is one cache line and a whole number of vectors on every instruction set. With bfloat16 or int8,
// each 32-bit word of a panel holds 2 or 4 consecutive values of K.
inline constexpr int64_t kPanel = 16;

// Kernels work on up to this many columns at once.
inline constexpr int64_t kStrip = 4 * kPanel;

// Winograd's F(m, r) evaluates at n = m + r - 1 points: 0, then +p and -p for each of these, then
// infinity. Points near 1 keep the rounding error low.
constexpr double winograd_point(int n, int pair) {
  constexpr double kPoints[3][3] = {{1}, {0.625, 1.5}, {0.5, 1, 2}};
  return kPoints[n / 2 - 2][pair];
}

}  // namespace onnxc::cpu
