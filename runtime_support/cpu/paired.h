#pragma once

#include "cpu/block.h"
#include "onnxc/cpu/epilogue.h"

// Products with a third fewer multiplications, by Winograd's identity of 1968:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row of a and a column of b alone. The additions are free on a core
// with adders beside its multipliers, as AMD's have. The identity is accurate only when a and b are
// of one size, so the compiler scales b's columns (see Balance) and each row of a is scaled here.
namespace onnxc::cpu {

// The arrays of a Balance, from some column on.
struct Pairing {
  Pairing(const float* balance, int64_t columns, int64_t depth, int64_t column);

  const float* scales = nullptr;  // null for weights that are not balanced
  const float* products = nullptr;
  const float* energies = nullptr;
  int64_t depth;
};

// The floats that multiply_floats() needs for so many rows of balanced weights; often none.
int64_t pairing_scratch(const float* balance, int64_t rows, int64_t depth);

// As multiply_and_finish(). It pairs where the CPU and the block's sizes favour that, and where the
// values of a leave the result about as accurate as a plain product's.
void multiply_floats(Block<float> block, const Pairing& pairing, float* scratch,
                     const Epilogue& epilogue, int64_t row, int64_t column);

// Whether this CPU pairs. Tests may change it while no model runs; it needs AVX-512.
bool& pairing_pays();

}  // namespace onnxc::cpu
