#pragma once

#include <algorithm>
#include <span>

#include "cuda/capability.h"
#include "cuda/convolve_kernel.cuh"

// Chooses and starts a kernel of cuda/convolve_kernel.cuh. Each element type has its own source
// file, so a product links only those that it uses.
namespace onnxc::cuda {

using Tile32x32 = Tiling<32, 32, 32, 32, 4, 6>;
using Tile64x32 = Tiling<64, 32, 32, 32, 4, 5>;
using Tile64x64 = Tiling<64, 64, 32, 32, 2, 4>;
using Tile128x64 = Tiling<128, 64, 64, 32, 1, 3>;
using Tile128x128 = Tiling<128, 128, 64, 64, 1, 3>;

// A block's time in nanoseconds, fitted to measurements on an H100. Only ratios matter.
struct Cost {
  float fixed;
  float line_alone;   // per line of depth, with a multiprocessor to itself
  float line_shared;  // what each block adds when they keep one busy
};

template <class T>
struct Variant {
  void (*kernel)(Product<T>);
  int rows;
  int columns;
  int threads;
  int shared_bytes;
  Cost cost;
};

template <class T, class Arithmetic, class Tile>
Variant<T> variant(Cost cost) {
  return {convolve_tiles<T, Arithmetic, Tile>,
          Tile::kRows,
          Tile::kColumns,
          Tile::kThreads,
          Tile::kSharedBytes,
          cost};
}

template <class T>
std::span<const Variant<T>> sixteen_bit_variants() {
  using Arithmetic = SixteenBit<T>;
  static const Variant<T> variants[] = {variant<T, Arithmetic, Tile32x32>({800, 130, 110}),
                                        variant<T, Arithmetic, Tile64x32>({900, 170, 150}),
                                        variant<T, Arithmetic, Tile64x64>({1000, 240, 200}),
                                        variant<T, Arithmetic, Tile128x64>({1600, 420, 320}),
                                        variant<T, Arithmetic, Tile128x128>({2600, 700, 550})};
  return variants;
}

template <class T>
Product<T> describe(const Convolution<T>& c) {
  const auto divisor = [](int64_t size) {
    return Divisor(checked_int(std::max<int64_t>(size, 1)));
  };
  Product<T> p{.x = c.x, .w = c.w, .bias = c.bias, .addend = c.addend, .y = c.y};
  p.low = c.low;
  p.high = c.high;
  p.constant_weights = c.constant_weights;
  p.whole_packs = c.outputs * sizeof(T) % kChunkBytes == 0 && is_aligned(c.y, kChunkBytes) &&
                  is_aligned(c.bias, kChunkBytes) && is_aligned(c.addend, kChunkBytes);
  p.rows = checked_int(c.batch * c.output_size[0] * c.output_size[1]);
  p.columns = checked_int(c.outputs);
  p.depth = checked_int(c.window[0] * c.window[1] * c.inputs);
  p.x_stride = checked_int(c.groups * c.inputs);
  p.y_stride = checked_int(c.groups * c.outputs);
  for (int axis = 0; axis < 2; ++axis) {
    p.size[axis] = checked_int(c.size[axis]);
    p.strides[axis] = checked_int(c.strides[axis]);
    p.dilations[axis] = checked_int(c.dilations[axis]);
    p.pads_before[axis] = checked_int(c.pads_before[axis]);
    p.output_size[axis] = divisor(c.output_size[axis]);
    checked_int((c.output_size[axis] - 1) * c.strides[axis] +
                (c.window[axis] - 1) * c.dilations[axis]);
  }
  p.inputs = divisor(c.inputs);
  p.window_width = divisor(c.window[1]);
  return p;
}

// Copies an operand that does not start on a chunk, as a caller's tensor or a view may not.
template <class T>
void align_operands(Context& device, const Convolution<T>& c, Product<T>& p) {
  const auto bytes = [](const T* operand, Extents shape) {
    return is_aligned(operand, kChunkBytes) ? 0 : checked_bytes(sizeof(T), shape);
  };
  const size_t x_bytes = bytes(c.x, {c.batch, c.size[0], c.size[1], p.x_stride});
  const size_t w_bytes = bytes(c.w, {p.y_stride, p.depth});
  if (x_bytes + w_bytes == 0) return;
  T* const x = static_cast<T*>(device.workspace(x_bytes + w_bytes));
  T* const w = x + x_bytes / sizeof(T);
  if (x_bytes > 0) {
    device.copy(x, c.x, x_bytes);
    p.x = x;
  }
  if (w_bytes > 0) {
    device.copy(w, c.w, w_bytes);
    p.w = w;
    p.constant_weights = false;
  }
}

template <class T>
struct Plan {
  const Variant<T>* variant;
  int shares;

  int64_t blocks(const Product<T>& p) const {
    return ceil_div(p.rows, variant->rows) * ceil_div(p.columns, variant->columns) * shares;
  }
  int lines(const Product<T>& p) const {
    return static_cast<int>(ceil_div(ceil_div(p.depth * sizeof(T), kLineBytes), shares));
  }

  float estimate(const Product<T>& p, int64_t groups, int multiprocessors) const {
    constexpr float kClusterCost = 500;
    const Cost& cost = variant->cost;
    const auto rounds = static_cast<float>(ceil_div(blocks(p) * groups, multiprocessors));
    return (cost.fixed + (shares > 1 ? kClusterCost : 0)) * (rounds + 1) / 2 +
           lines(p) * std::max(cost.line_alone, rounds * cost.line_shared);
  }
};

template <class T>
Plan<T> choose_plan(Context& device, const Product<T>& p, int64_t groups,
                    std::span<const Variant<T>> variants) {
  const cudaDeviceProp& gpu = device.properties();
  const int max_shares = capability_of(device).clusters ? kMaxShares : 1;
  const auto time = [&](const Plan<T>& plan) {
    return plan.estimate(p, groups, gpu.multiProcessorCount);
  };
  Plan<T> best{&variants.front(), 1};
  for (const Variant<T>& candidate : variants) {
    if (static_cast<size_t>(candidate.shared_bytes) > gpu.sharedMemPerBlockOptin) continue;
    for (Plan<T> plan{&candidate, 1}; plan.shares <= max_shares; ++plan.shares) {
      if (time(plan) < time(best)) best = plan;
    }
  }
  return best;
}

template <class T>
void start(Context& device, Product<T> p, int64_t groups, const Plan<T>& plan) {
  p.column_tiles = Divisor(static_cast<int>(ceil_div(p.columns, plan.variant->columns)));
  p.shares = Divisor(plan.shares);
  p.lines_per_share = plan.lines(p);
  device.launch(plan.variant->kernel,
                {.grid = dim3(checked_int(plan.blocks(p)), checked_int(groups)),
                 .block = dim3(plan.variant->threads),
                 .shared_bytes = static_cast<size_t>(plan.variant->shared_bytes),
                 .cluster = static_cast<unsigned>(plan.shares),
                 .overlaps = true},
                p);
}

template <class T>
void convolve_with(Context& device, const Convolution<T>& c, std::span<const Variant<T>> variants) {
  Product<T> product = describe(c);
  if (product.rows == 0 || product.columns == 0) return;
  align_operands(device, c, product);
  start(device, product, c.groups, choose_plan(device, product, c.groups, variants));
}

}  // namespace onnxc::cuda
