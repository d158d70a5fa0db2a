#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "cuda/capability.h"
#include "cuda/divisor.h"
#include "onnxc/cuda/products.cuh"

// Chooses and starts a kernel of cuda/convolve_kernel.cuh.
namespace onnxc::cuda {

// What becomes of the sums.
template <class T>
struct Ending {
  const T* bias;
  const T* addend;
  T* y;
  float low;
  float high;
  Curve curve;
};

template <>
struct Ending<uint8_t> {
  ByteConvolution steps;
  const uint8_t* addend;
};

// T is uint8_t for a ByteConvolution.
template <class T>
struct Product : Ending<T> {
  const T* x;
  const T* w;
  bool constant_weights;  // so they may be read while earlier kernels still run
  bool whole_chunks;      // y and what goes into it can be reached a chunk at a time
  int rows;
  int columns;  // per group, as are `depth` and `inputs`
  int depth;
  int x_stride;  // from one pixel to the next
  int y_stride;
  int size[2];
  int strides[2];
  int dilations[2];
  int pads_before[2];
  Divisor output_size[2];
  Divisor inputs;
  Divisor window_width;
  Divisor column_tiles;
  Divisor shares;  // blocks per cluster
  int lines_per_share;
};

inline constexpr int kLineBytes = 128;
inline constexpr int kChunksPerLine = kLineBytes / kChunkBytes;
inline constexpr int kSlicesPerLine = 4;  // a slice is the depth of one tensor-core product
inline constexpr int kMaxShares = 8;

// A block's time in nanoseconds, which tests/benchmarks/cuda/fit_costs.py fits to measurements on
// an H100. Only ratios matter. Blocks that are resident together make one wave.
struct Cost {
  float wave;
  float block;
  float cluster;     // what sharing out the depth adds to each block
  float wave_line;   // per line of depth, while latency decides
  float block_line;  // and once the blocks keep their multiprocessor busy
};

template <class T>
struct Variant {
  void (*kernel)(Product<T>, bool is_alongside);
  int rows;
  int columns;
  int threads;
  int shared_bytes;
  int resident;  // blocks per multiprocessor
  int max_shares;
  Cost cost;
};

template <class T>
using Variants = std::span<const Variant<T>>;

// Each element type has its own source file, so a product links only those that it uses.
template <class T>
Variants<T> warp_variants(const Capability& capability, bool tf32);
template <class T>
Variants<T> warpgroup_variants(bool tf32);

#define ONNXC_X(T)                                                    \
  template <>                                                         \
  Variants<T> warp_variants(const Capability& capability, bool tf32); \
  template <>                                                         \
  Variants<T> warpgroup_variants(bool tf32);
ONNXC_X(float)
ONNXC_X(Float16)
ONNXC_X(BFloat16)
ONNXC_X(uint8_t)
#undef ONNXC_X

// `c` is a Convolution<T> or a ByteConvolution.
template <class T, class Sizes>
Product<T> describe(Context& device, const Sizes& c, const Ending<T>& ending, bool whole_chunks) {
  const auto divisor = [](int64_t size) {
    return Divisor(checked_int(std::max<int64_t>(size, 1)));
  };
  Product<T> p{ending, static_cast<const T*>(c.x), static_cast<const T*>(c.w)};
  const auto weights = reinterpret_cast<uintptr_t>(device.weights<std::byte>(0));
  p.constant_weights = reinterpret_cast<uintptr_t>(c.w) - weights < device.host().weight_bytes();
  p.whole_chunks = whole_chunks;
  p.rows = checked_int(c.batch * c.output_size[0] * c.output_size[1]);
  checked_int(c.batch * c.size[0] * c.size[1]);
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

template <class... Addresses>
bool start_on_chunks(const Addresses*... addresses) {
  return (is_aligned(addresses, kChunkBytes) && ...);
}

template <class T>
Product<T> describe(Context& device, const Convolution<T>& c) {
  return describe<T>(
      device, c, {c.bias, c.addend, c.y, c.low, c.high, c.curve},
      c.outputs * sizeof(T) % kChunkBytes == 0 && start_on_chunks(c.y, c.bias, c.addend));
}

inline Product<uint8_t> describe(Context& device, const ByteConvolution& c) {
  return describe<uint8_t>(
      device, c, {c, static_cast<const uint8_t*>(c.addend)},
      c.outputs * sizeof(int32_t) % kChunkBytes == 0 &&
          start_on_chunks(c.y, c.filter_sums, c.bias, c.scales, c.offsets, c.addend));
}

// Copies an operand that does not start on a chunk, as a caller's tensor or a view may not.
template <class T>
void align_operands(Context& device, int64_t batch, Product<T>& p) {
  const auto bytes = [](const T* operand, Extents shape) {
    return start_on_chunks(operand) ? 0 : checked_bytes(sizeof(T), shape);
  };
  const size_t x_bytes = bytes(p.x, {batch, p.size[0], p.size[1], p.x_stride});
  const size_t w_bytes = bytes(p.w, {p.y_stride, p.depth});
  if (x_bytes + w_bytes == 0) return;
  T* const x = static_cast<T*>(device.workspace(x_bytes + w_bytes));
  T* const w = x + x_bytes / sizeof(T);
  if (x_bytes > 0) {
    device.copy(x, p.x, x_bytes);
    p.x = x;
  }
  if (w_bytes > 0) {
    device.copy(w, p.w, w_bytes);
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
    // A cluster lies within one group of about 16 multiprocessors, which leaves some of them over.
    const int in_clusters = std::max(multiprocessors * 10 / 11 * (16 / shares * shares) / 16, 1);
    const int usable = shares > 2 ? in_clusters : multiprocessors;
    const int64_t busiest = ceil_div(blocks(p) * groups, usable);
    const auto count = static_cast<float>(busiest);
    const auto waves = static_cast<float>(ceil_div(busiest, variant->resident));
    const Cost& cost = variant->cost;
    return waves * cost.wave + count * (cost.block + (shares > 1 ? cost.cluster : 0)) +
           lines(p) * std::hypot(waves * cost.wave_line, count * cost.block_line);
  }
};

// Calls visit(plan) for each plan that this GPU can run.
template <class T, class Visit>
void for_each_plan(Context& device, bool tf32, const Visit& visit) {
  const Capability& capability = capability_of(device);
  for (const Variants<T> variants :
       {warp_variants<T>(capability, tf32),
        capability.warpgroups ? warpgroup_variants<T>(tf32) : Variants<T>()}) {
    for (const Variant<T>& variant : variants) {
      if (static_cast<size_t>(variant.shared_bytes) > capability.shared_bytes) continue;
      for (int shares = 1; shares <= (capability.clusters ? variant.max_shares : 1); ++shares) {
        visit(Plan<T>{&variant, shares});
      }
    }
  }
}

// Blocks that start while an earlier kernel still runs pile up where it left room. Where that would
// cost more than a late start, they reserve so much shared memory that they must spread evenly.
// Long kernels also take whole fractions of it, or the gaps that one leaves could be too small for
// the next one's blocks, and keep some for another wave.
template <class T>
size_t shared_bytes_for(Context& device, const Product<T>& p, int64_t groups, const Plan<T>& plan) {
  constexpr float kLateStart = 800;
  constexpr float kLong = 15000;
  const cudaDeviceProp& gpu = device.properties();
  auto bytes = static_cast<size_t>(plan.variant->shared_bytes);
  if (!capability_of(device).clusters) return bytes;  // early starts came with them
  const size_t whole = gpu.sharedMemPerMultiprocessor;
  const int64_t even = ceil_div(plan.blocks(p) * groups, gpu.multiProcessorCount);
  if (even <= 2 && plan.lines(p) * plan.variant->cost.block_line >= kLateStart) {
    bytes = std::max(bytes, whole / (even + 1));
  }
  if (plan.estimate(p, groups, gpu.multiProcessorCount) <= kLong) return bytes;
  const size_t unit = gpu.reservedSharedMemPerBlock;
  const size_t blocks = std::min<size_t>(plan.variant->resident, whole / (bytes + unit));
  return std::max(bytes, whole / blocks / unit * unit - unit);
}

template <class T>
void start(Context& device, Product<T> p, int64_t groups, const Plan<T>& plan) {
  p.column_tiles = Divisor(static_cast<int>(ceil_div(p.columns, plan.variant->columns)));
  p.shares = Divisor(plan.shares);
  p.lines_per_share = plan.lines(p);
  LaunchShape shape{.grid = dim3(checked_int(plan.blocks(p)), checked_int(groups)),
                    .block = dim3(plan.variant->threads),
                    .shared_bytes = static_cast<size_t>(plan.variant->shared_bytes),
                    .cluster = static_cast<unsigned>(plan.shares)};
  if (!device.starts_alongside(shape))
    shape.shared_bytes = shared_bytes_for(device, p, groups, plan);
  device.launch_in_turn(plan.variant->kernel, shape, p);
}

template <class T>
bool is_matrix_product(const Convolution<T>& c) {
  const auto keeps = [&](int axis) {
    return c.window[axis] == 1 && c.strides[axis] == 1 && c.pads_before[axis] == 0 &&
           c.output_size[axis] == c.size[axis];
  };
  return c.groups == 1 && keeps(0) && keeps(1);
}

inline constexpr int kFewRows = 4;

// For a matrix product of up to kFewRows rows.
template <class T>
void multiply_few_rows(Context& device, const Product<T>& product);

template <class T>
void start_best_plan(Context& device, const Product<T>& product, int64_t groups, bool tf32) {
  const int multiprocessors = device.properties().multiProcessorCount;
  Plan<T> best{};
  float shortest = 0;
  for_each_plan<T>(device, tf32, [&](const Plan<T>& plan) {
    const float time = plan.estimate(product, groups, multiprocessors);
    if (best.variant != nullptr && time >= shortest) return;
    best = plan;
    shortest = time;
  });
  start(device, product, groups, best);
}

template <class T>
void convolve(Context& device, const Convolution<T>& c) {
  Product<T> product = describe(device, c);
  if (product.rows == 0 || product.columns == 0) return;
  align_operands(device, c.batch, product);
  if (product.rows <= kFewRows && is_matrix_product(c)) return multiply_few_rows(device, product);
  start_best_plan(device, product, c.groups, c.tf32);
}

extern template void convolve(Context&, const Convolution<float>&);
extern template void convolve(Context&, const Convolution<Float16>&);
extern template void convolve(Context&, const Convolution<BFloat16>&);

}  // namespace onnxc::cuda
