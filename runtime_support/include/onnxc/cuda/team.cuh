#pragma once

#include <cstdint>
#include <type_traits>

#include "onnxc/cuda/cluster.cuh"
#include "onnxc/cuda/threads.cuh"

namespace onnxc::cuda {

// A count that is known at compile time.
template <int kCount>
struct Fixed {
  __device__ explicit operator unsigned() const { return kCount; }
};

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

// The same for each run of `warps` warps in a block, whose values have been combined already.
template <class T, class Operation>
__device__ T across_warps(T value, unsigned warps, const Operation& operation) {
  __shared__ T of_warps[kWarpSize];
  T* const own = of_warps + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % kWarpSize == 0) own[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return across_lanes(own[threadIdx.x & (warps - 1)], warps, operation);
}

// What a thread has loaded for some turns, in registers.
template <class T, int kTurns>
struct Held {
  T items[kTurns];
};

// A few of one thread's turns through a row. No load may move ahead of a store, so a pass that
// stores would wait for each of its loads in turn, unless it holds a batch of them first.
class Batch {
 public:
  // Calls body(batch) for the items of [0, count) from `first` on, `step` apart.
  template <class Body>
  __device__ static void split(int64_t first, int64_t count, int step, const Body& body) {
    for (; first < count; first += kTurns * step) {
      body(Batch(first, static_cast<int>(min(count - first, int64_t{kTurns} * step)), step));
    }
  }

  // Calls body(item, turn).
  template <class Body>
  __device__ void for_each(const Body& body) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (turn * step_ < span_) body(first_ + turn * step_, turn);
    }
  }

  template <class Load>
  __device__ auto hold(const Load& load) const {
    Held<decltype(load(0)), kTurns> held{};
    for_each([&](int64_t item, int turn) { held.items[turn] = load(item); });
    return held;
  }

 private:
  static constexpr int kTurns = 4;

  __device__ Batch(int64_t first, int span, int step) : first_(first), span_(span), step_(step) {}

  int64_t first_;
  int span_;
  int step_;
};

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

  // The same share, as calls of body(batch).
  template <class Body>
  __device__ void for_each_batch(int64_t count, const Body& body) const {
    Batch::split(member(), count, static_cast<int>(size()), body);
  }

  // Every member's value combined, for every member.
  template <class T, class Operation>
  __device__ T combine(T value, const Operation& operation) const {
    if constexpr (kAdjacent) {
      value = across_lanes(value, min(size(), unsigned{kWarpSize}), operation);
      return size() <= kWarpSize ? value : across_warps(value, size() / kWarpSize, operation);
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

// Team's calls in a one-dimensional grid, for a warp per row or else a block of kSize threads.
template <int kSize>
class FixedTeam {
 public:
  __device__ bool is_leader() const { return member() == 0; }

  template <class Body>
  __device__ void for_each_row(int64_t rows, const Body& body) const {
    const int64_t teams = gridDim.x * (blockDim.x / kSize);
    const int64_t own = blockIdx.x * (blockDim.x / kSize) + threadIdx.x / kSize;
    for (int64_t row = own; row < rows; row += teams) body(row, true);
  }

  template <class Body>
  __device__ void for_each(int64_t count, const Body& body) const {
#pragma unroll 4
    for (int64_t item = member(); item < count; item += kSize) body(item);
  }

  template <class Body>
  __device__ void for_each_batch(int64_t count, const Body& body) const {
    Batch::split(member(), count, kSize, body);
  }

  // Calls body(item, turn) in unrolled turns, so that `turn` can index what hold() returns.
  template <int kCount, class Body>
  __device__ void for_each(Fixed<kCount> /*count*/, const Body& body) const {
#pragma unroll
    for (int first = 0; first < kCount; first += kSize) {
      if (first + member() < kCount) body(first + member(), first / kSize);
    }
  }

  template <int kCount, class Load>
  __device__ auto hold(Fixed<kCount> count, const Load& load) const {
    Held<decltype(load(0)), (kCount + kSize - 1) / kSize> row{};
    for_each(count, [&](int item, int turn) { row.items[turn] = load(item); });
    return row;
  }

  template <class T, class Operation>
  __device__ T combine(T value, const Operation& operation) const {
    value = across_lanes(value, kWarpSize, operation);
    if constexpr (kSize > kWarpSize) value = across_warps(value, kSize / kWarpSize, operation);
    return value;
  }

 private:
  __device__ static int member() { return threadIdx.x % kSize; }
};

using WarpTeam = FixedTeam<kWarpSize>;

// FixedTeam's calls for a cluster per row, as Context::clusters_for() lays them out. Each block
// holds one stretch of the row in its registers.
class ClusterTeam {
 public:
  __device__ bool is_leader() const { return Cluster::rank() == 0 && threadIdx.x == 0; }

  template <class Body>
  __device__ void for_each_row(int64_t rows, const Body& body) const {
    const int64_t teams = gridDim.x / Cluster::size();
    for (int64_t row = blockIdx.x / Cluster::size(); row < rows; row += teams) body(row, true);
  }

  // `count` is a number, or Fixed.
  template <class Count, class Body>
  __device__ void for_each(Count count, const Body& body) const {
    const auto whole = static_cast<unsigned>(count);
    const unsigned warps =
        (whole + Cluster::size() * kWarpSize - 1) / (Cluster::size() * kWarpSize);
    const unsigned first = Cluster::rank() * warps * kWarpSize + threadIdx.x;
    const auto span =
        static_cast<int>(min(whole, (Cluster::rank() + 1) * warps * kWarpSize) - first);
#pragma unroll
    for (int step = 0; step < kClusterBlockItems; step += kClusterBlockThreads) {
      if (step < span) body(int64_t{first} + step, step / kClusterBlockThreads);
    }
  }

  template <class Count, class Load>
  __device__ auto hold(Count count, const Load& load) const {
    Held<decltype(load(0)), kClusterBlockItems / kClusterBlockThreads> row{};
    for_each(count, [&](int64_t item, int turn) { row.items[turn] = load(item); });
    return row;
  }

  template <class T, class Operation>
  __device__ T combine(T value, const Operation& operation) {
    return cluster_.combine(FixedTeam<kClusterBlockThreads>().combine(value, operation), operation);
  }

 private:
  Cluster cluster_;
};

}  // namespace onnxc::cuda
