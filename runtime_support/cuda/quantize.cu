// Every element needs the range of them all. Rather than wait for a kernel that finds it, each
// cluster goes through a small tensor itself. A large one is first cut down to its blocks'
// extremes.

#include <algorithm>

#include "cuda/capability.h"
#include "cuda/instructions.cuh"
#include "onnxc/cuda/pack.cuh"
#include "onnxc/cuda/quantize.cuh"
#include "onnxc/cuda/team.cuh"
#include "onnxc/scalar.h"

namespace onnxc::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kPack = 4;
constexpr int kBlockItems = kThreads * kPack;
constexpr float kSteps = 255;

using Floats = Pack<float, kPack>;

// How far some numbers reach from zero.
struct Range {
  float below = 0;
  float above = 0;

  __device__ Range with(Range other) const {
    return {ptx::max_or_nan(below, other.below), ptx::max_or_nan(above, other.above)};
  }
};

__device__ int part_from(int64_t first, int64_t count) {
  return static_cast<int>(min(count - first, int64_t{kPack}));
}

// Of the share that block `block` of `blocks` has in x.
__device__ Range block_range(const float* x, int64_t count, unsigned block, unsigned blocks) {
  constexpr int kInFlight = 6;
  const int64_t step = int64_t{blocks} * kBlockItems;
  Range range;
  for (int64_t first = block * kBlockItems + threadIdx.x * kPack; first < count;
       first += kInFlight * step) {
    Floats packs[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t at = first + i * step;
      if (at < count) packs[i] = Floats::load(x + at, part_from(at, count));
    }
#pragma unroll
    for (int n = 0; n < kInFlight * kPack; ++n) {
      const float item = packs[n / kPack].items[n % kPack];
      range = range.with({-item, item});
    }
  }
  // Shuffles move numbers, not structures.
  const auto both = [](uint64_t a, uint64_t b) {
    return scalar::bit_cast<uint64_t>(scalar::bit_cast<Range>(a).with(scalar::bit_cast<Range>(b)));
  };
  return scalar::bit_cast<Range>(
      FixedTeam<kThreads>().combine(scalar::bit_cast<uint64_t>(range), both));
}

__global__ void __launch_bounds__(kThreads)
    find_extremes(const float* x, int64_t count, float2* extremes) {
  await_predecessors();
  const Range range = block_range(x, count, blockIdx.x, gridDim.x);
  if (threadIdx.x == 0) extremes[blockIdx.x] = {-range.below, range.above};
}

__device__ float saturated(float steps) { return fminf(fmaxf(steps, 0), kSteps); }

// `sample` has the range of x.
__global__ void __launch_bounds__(kThreads)
    quantize(const __grid_constant__ DynamicQuantization p, const float* sample, int64_t samples) {
  Cluster cluster;
  await_predecessors();
  const auto load = [&](int64_t at) {
    return at < p.count ? Floats::load(p.x + at, part_from(at, p.count)) : Floats{};
  };
  const int64_t step = int64_t{gridDim.x} * kBlockItems;
  int64_t at = blockIdx.x * kBlockItems + threadIdx.x * kPack;
  Floats next = load(at);
  const Range range =
      cluster.combine(block_range(sample, samples, Cluster::rank(), Cluster::size()),
                      [](Range a, Range b) { return a.with(b); });
  const float width = range.above + range.below;
  const float scale = (width == 0 ? 1 : width) / kSteps;
  const float zero = saturated(rintf(range.below / scale));
  if (at == 0) {
    *p.scale = scale;
    *p.zero = static_cast<uint8_t>(zero);
  }
  for (; at < p.count; at += step) {
    const Floats x = next;
    next = load(at + step);
    Pack<uint8_t, kPack> y;
#pragma unroll
    for (int k = 0; k < kPack; ++k) {
      y.items[k] = static_cast<uint8_t>(saturated(rintf(x.items[k] / scale) + zero));
    }
    y.store(p.y + at, part_from(at, p.count));
  }
}

}  // namespace

void quantize_dynamically(Context& device, const DynamicQuantization& p) {
  constexpr int64_t kMaxTurns = 24;  // through a share of x, which then take as long as a kernel
  constexpr int64_t kMaxClusters = 8;
  const int64_t needed = std::max<int64_t>(ceil_div(p.count, kBlockItems), 1);
  const int64_t cluster = capability_of(device).clusters ? std::min<int64_t>(needed, 8) : 1;
  LaunchShape shape{.block = kThreads, .overlaps = true};
  if (needed <= kMaxTurns * cluster) {
    shape.grid = static_cast<unsigned>(std::min(ceil_div(needed, cluster), kMaxClusters) * cluster);
    shape.cluster = static_cast<unsigned>(cluster);
    return device.launch(quantize, shape, p, p.x, p.count);
  }
  const int64_t blocks = std::min(needed, int64_t{3} * device.properties().multiProcessorCount);
  auto* const extremes = static_cast<float2*>(device.workspace(blocks * sizeof(float2)));
  shape.grid = static_cast<unsigned>(blocks);
  device.launch(find_extremes, shape, p.x, p.count, extremes);
  device.launch(quantize, shape, p, &extremes->x, 2 * blocks);
}

}  // namespace onnxc::cuda
