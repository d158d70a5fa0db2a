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

// So few columns would leave most of a panel empty; dot products serve them better.
inline constexpr int64_t kThin = 3;
// Unless they are so short that adding up their lanes takes longer.
inline constexpr int64_t kLeastDepthPerDot = 16;

// A matrix b[K, N] may be balanced, so that a CPU can pair its rows (see cpu/paired.h): each column
// is scaled by a power of two to a root mean square near kBalancedSize. Its Balance is three arrays
// in a row:
//   scales[N]     undo that
//   products[N]   the sum of b[k + 3] b[k + 4] - b[k] b[k + 1] over each whole period of rows
//   energies[K]   each row's mean square, over that of the matrix
inline constexpr float kBalancedSize = 0x1p-8f;  // small, so that no sum overflows sooner
inline constexpr int64_t kPairPeriod = 6;

// Winograd's F(m, r) evaluates at n = m + r - 1 points: 0, then +p and -p for each of these, then
// infinity. Points near 1 keep the rounding error low.
constexpr double winograd_point(int n, int pair) {
  constexpr double kPoints[4][4] = {{1}, {0.625, 1.5}, {0.5, 1, 2}, {0.375, 0.75, 1.3125, 2.625}};
  return kPoints[n / 2 - 2][pair];
}

// Along one line, a kernel is cut into pieces of so many taps, which count as more channels.
constexpr int winograd_line_taps(int64_t kernel) {
  if (kernel <= 3) return 3;
  return 2 * ((kernel + 4) / 5) < 3 * ((kernel + 6) / 7) ? 5 : 7;
}

// For 3, 5 or 7 taps along one line. More points would lose more than they save.
constexpr int winograd_line_points(int64_t taps) { return taps == 3 ? 8 : 10; }

// F(4, 3) in whole numbers, at 0, 1, -1, 2, -2 and infinity: each point's factors of the three
// taps. They are 24 times the true ones, but 12 times for the last, so that 16 bits hold the
// results. The sums then come out 576 = 9 * 64 times too large. Multiplying undoes the 9 modulo
// 2^32, which leaves 26 bits for a sum.
inline constexpr int32_t kIntegerWinogradFactors[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                                          {1, 2, 4}, {1, -2, 4},   {0, 0, 12}};
inline constexpr int64_t kIntegerWinogradLargestWeight = INT16_MAX / (12 * 12);
inline constexpr int64_t kIntegerWinogradLargestSum = (1 << 25) - 1;
inline constexpr int64_t kIntegerWinogradChannels = 32;

}  // namespace onnxc::cpu
