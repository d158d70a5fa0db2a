#include "cpu/paired.h"

#include <array>
#include <bit>
#include <span>

#include "cpu/blocking.h"
#include "onnxc/cpu/each_isa.h"

#ifndef ONNXC_PAIRED_ROWS
#define ONNXC_PAIRED_ROWS
namespace onnxc::cpu {
namespace {

// Scaled copies of a's rows, with two numbers for each.
struct ScaledRows {
  ScaledRows(float* scratch, int64_t rows, int64_t depth)
      : offsets(scratch),
        scales(scratch + round_up(rows, kPanel)),
        data(scales + round_up(rows, kPanel)),
        stride(stride_for(depth)) {}

  // An odd number of cache lines, so that the rows fall on different sets.
  static int64_t stride_for(int64_t depth) { return (ceil_div(depth, kPanel) | 1) * kPanel; }

  float* offsets;  // take away what the row's own pairs add to each of its sums, once unscaled
  float* scales;   // undo the scaling
  float* data;
  int64_t stride;
};

}  // namespace
}  // namespace onnxc::cpu
#endif

#ifdef ONNXC_ISA
#ifdef ONNXC_ISA_IS_AVX512
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/paired_tiles.h"

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#endif
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

// With less, scaling a costs more than pairing saves.
constexpr int64_t kLeastPairedRows = 2 * kTileRows;
constexpr int64_t kLeastPairedColumns = 3 * kPanel;

bool pairs(int64_t rows) {
  return rows >= kLeastPairedRows && pairing_pays() && active_isa() == Isa::kAvx512;
}

}  // namespace

Pairing::Pairing(const float* balance, int64_t columns, int64_t depth, int64_t column)
    : depth(depth) {
  if (balance == nullptr) return;
  scales = balance + column;
  products = scales + columns;
  energies = balance + 2 * columns;
}

bool& pairing_pays() {
#ifdef ONNXC_BUILDS_AVX512
  static bool pays = native_isa() == Isa::kAvx512 && __builtin_cpu_is("amd");
#else
  static bool pays = false;
#endif
  return pays;
}

int64_t pairing_scratch(const float* balance, int64_t rows, int64_t depth) {
  if (balance == nullptr || !pairs(rows)) return 0;
  return 2 * round_up(rows, kPanel) + rows * ScaledRows::stride_for(depth);
}

void multiply_floats(Block<float> block, const Pairing& pairing, [[maybe_unused]] float* scratch,
                     const Epilogue& epilogue, int64_t row, int64_t column) {
  block.result.scales = pairing.scales;
#ifdef ONNXC_BUILDS_AVX512
  // A convolution may have dropped taps, which the sums over b's pairs still include.
  if (pairing.scales != nullptr && pairs(block.rows) && block.rows <= kMaxBlockRows &&
      block.columns >= kLeastPairedColumns && block.depth * block.a.taps == pairing.depth) {
    const ScaledRows a(scratch, block.rows, pairing.depth);
    if (avx512::scale_rows(block, pairing, a)) {
      const int64_t whole = block.columns / kPanel * kPanel;
      avx512::multiply_pairs(block, whole, pairing, a, epilogue, row, column);
      if (whole == block.columns) return;
      const Result<float> rest = block.result.at(0, whole);
      block = block.part(0, block.rows, whole, kPanel);
      block.result = rest;
      column += whole;
    }
  }
#endif
  multiply_and_finish(multiply_block, block, epilogue, row, column);
}

}  // namespace onnxc::cpu
#endif
