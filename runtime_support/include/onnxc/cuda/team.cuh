#pragma once

#include <cstdint>
#include <type_traits>

#include "onnxc/cuda/threads.cuh"

namespace onnxc::cuda {

// A count that is known at compile time.
template <int kCount>
struct Fixed {};

// The values of each run of `lanes` threads combined, for all of them.
template <class T, class Operation>
__device__ T across_lanes(T value, unsigned lanes, const Operation& operation) {
  using Word = std::conditional_t<(sizeof(T) < sizeof(int)), int, T>;
#pragma unroll
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance >= lanes) break;
    const Word other = __shfl_xor_sync(~0U, static_cast<Word>(value), static_cast<int>(distance));
    value = operation(value, static_cast<T>(other));
  }
  return value;
}

// The threads that share a row, as Context::teams_for() lays them out: a power of two of them,
// chosen at run time. They are adjacent when a row's items are neighbours in memory; otherwise
// adjacent threads take adjacent rows.
template <bool kAdjacent>
class Team {
 public:
  __device__ bool is_leader() const { return member() == 0; }

  // Calls body(row, is_own). All of a block's threads make as many calls, since they wait for each
  // other in combine(); a team past the end repeats the last row, and must not store it.
  template <class Body>
  __device__ void for_each_row(int64_t rows, const Body& body) const {
    const int64_t teams = kAdjacent ? blockDim.y : blockDim.x;
    for (int64_t first = blockIdx.x * teams; first < rows; first += gridDim.x * teams) {
      const int64_t row = first + (kAdjacent ? threadIdx.y : threadIdx.x);
      body(row < rows ? row : rows - 1, row < rows);
    }
  }

  // Calls body(item) for this thread's share of [0, count).
  template <class Body>
  __device__ void for_each(int64_t count, const Body& body) const {
    // With a known number of turns, the compiler can start several loads at once.
    const int shift = __ffs(static_cast<int>(size())) - 1;
    const int64_t turns = (count - member() + size() - 1) >> shift;
#pragma unroll 4
    for (int64_t turn = 0; turn < turns; ++turn) body((turn << shift) + member());
  }

  // Every member's value combined, for every member.
  template <class T, class Operation>
  __device__ T combine(T value, const Operation& operation) const {
    if constexpr (kAdjacent) {
      value = across_lanes(value, min(size(), unsigned{kWarpSize}), operation);
      if (size() <= kWarpSize) return value;
      __shared__ T of_warps[kWarpSize];
      const unsigned warps = size() / kWarpSize;
      T* const own = of_warps + threadIdx.y * warps;
      __syncthreads();
      if (member() % kWarpSize == 0) own[member() / kWarpSize] = value;
      __syncthreads();
      return across_lanes(own[member() & (warps - 1)], warps, operation);
    } else {
      __shared__ T of_threads[kMaxBlock];
      T* const own = of_threads + threadIdx.y * blockDim.x + threadIdx.x;
      if (size() == 1) return value;
      __syncthreads();
      *own = value;
      for (unsigned half = size() / 2; half > 0; half /= 2) {
        __syncthreads();
        if (member() < half) *own = operation(*own, own[half * blockDim.x]);
      }
      __syncthreads();
      return of_threads[threadIdx.x];
    }
  }

 private:
  static constexpr int kMaxBlock = 1024;

  __device__ unsigned member() const { return kAdjacent ? threadIdx.x : threadIdx.y; }
  __device__ unsigned size() const { return kAdjacent ? blockDim.x : blockDim.y; }
};

// One thread's share of a row that a warp takes, in registers.
template <class T, int kCount>
struct HeldRow {
  T items[(kCount + kWarpSize - 1) / kWarpSize];
};

// Team's calls, for a warp per row in a one-dimensional grid.
class WarpTeam {
 public:
  __device__ bool is_leader() const { return threadIdx.x % kWarpSize == 0; }

  template <class Body>
  __device__ void for_each_row(int64_t rows, const Body& body) const {
    const int64_t warps = gridDim.x * (blockDim.x / kWarpSize);
    const int64_t own = blockIdx.x * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
    for (int64_t row = own; row < rows; row += warps) body(row, true);
  }

  template <class Body>
  __device__ void for_each(int64_t count, const Body& body) const {
#pragma unroll 4
    for (int64_t item = threadIdx.x % kWarpSize; item < count; item += kWarpSize) body(item);
  }

  // Calls body(item, turn) in unrolled turns, so that `turn` can index a HeldRow.
  template <int kCount, class Body>
  __device__ void for_each(Fixed<kCount> /*count*/, const Body& body) const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int first = 0; first < kCount; first += kWarpSize) {
      if (first + lane < kCount) body(first + lane, first / kWarpSize);
    }
  }

  template <int kCount, class Load>
  __device__ auto hold(Fixed<kCount> count, const Load& load) const {
    HeldRow<decltype(load(0)), kCount> row{};
    for_each(count, [&](int item, int turn) { row.items[turn] = load(item); });
    return row;
  }

  template <class T, class Operation>
  __device__ T combine(T value, const Operation& operation) const {
    return across_lanes(value, kWarpSize, operation);
  }
};

}  // namespace onnxc::cuda
