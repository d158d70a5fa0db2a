#pragma once

#include <cstdint>

#include "onnxc/context.h"
#include "onnxc/cpu/epilogue.h"
#include "onnxc/strided.h"

// y = clamp(a b + bias + addend, low, high), then the epilogue. y and the addend are dense.
namespace onnxc::cpu {

struct PackedMatMul {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Strided<float, 2> a;             // with contiguous rows
  const float* b;                  // in panels; see onnxc/cpu/packing.h
  const float* balance = nullptr;  // likewise
  const float* bias = nullptr;
  const float* addend = nullptr;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  float* y;
  Epilogue epilogue;
};

void packed_matmul(Context& host, const PackedMatMul& p);

// b[k, n] = (steps[k, n] - zeros[k / block, n]) * scales[k / block, n]
struct LowBitMatMul {
  int64_t rows;
  int64_t columns;
  int64_t depth;  // a multiple of 8, as is the block
  int64_t bits;   // of a step: 4 or 8
  int64_t block;
  Strided<float, 2> a;   // with contiguous rows
  const uint8_t* steps;  // in panels, lowest bits first
  const uint8_t* zeros;  // [panels, blocks, kPanel], as are the scales
  const float* scales;
  const float* bias = nullptr;
  const float* addend = nullptr;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  float* y;
  Epilogue epilogue;
};

void low_bit_matmul(Context& host, const LowBitMatMul& p);

struct MatMul {
  int64_t batches[2];
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Strided<float, 4> a;  // with contiguous rows
  Strided<float, 4> b;  // with contiguous rows or columns
  const float* bias = nullptr;
  const float* addend = nullptr;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  float* y;
  Epilogue epilogue;
};

void matmul(Context& host, const MatMul& p);

}  // namespace onnxc::cpu
