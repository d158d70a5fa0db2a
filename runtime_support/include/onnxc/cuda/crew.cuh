#pragma once

#include <cooperative_groups.h>

#include <cstddef>
#include <cstdint>

#include "onnxc/cuda/team.cuh"

// What a kernel that runs a whole If or Loop is made of.
namespace onnxc::cuda {

// All the threads of such a kernel, in blocks of kThreads.
template <int kThreads, bool kOneBlock>
class Crew {
 public:
  // For steps of up to `items` items.
  template <class Kernel>
  static LaunchShape shape_for(Context& device, Kernel* kernel, int64_t items) {
    if (kOneBlock) return {.grid = 1, .block = kThreads};
    return device.resident_grid(reinterpret_cast<const void*>(kernel), kThreads, items);
  }

  __device__ explicit Crew(const Stop& stop) : stop_(stop) {}

  __device__ bool is_leader() const { return blockIdx.x == 0 && threadIdx.x == 0; }

  // Calls body(item) for this thread's share of [0, count).
  template <class Body>
  __device__ void for_each(int64_t count, const Body& body) const {
    if constexpr (kOneBlock) {
      for (int64_t first = 0; first < count; first += kThreads) {
        if (first + threadIdx.x < count) body(first + threadIdx.x);
      }
    } else {
      for_each_thread(count, body);
    }
  }

  __device__ void synchronize() const {
    if (kOneBlock || gridDim.x == 1) {
      __syncthreads();
    } else {
      cooperative_groups::this_grid().sync();
    }
  }

  // Whether the run has failed or been cancelled, which all threads find out on the same trip.
  __device__ bool must_stop() {
    if (++trips_ % kTripsPerLook != 0) return false;
    if (is_leader()) stop_.fail_if_cancelled();
    synchronize();
    const bool has_failed = stop_.has_failed();
    synchronize();
    return has_failed;
  }

 private:
  // A look at the host's memory takes about 2 us, which is many trips of one block.
  static constexpr unsigned kTripsPerLook = kOneBlock ? 512 : 64;

  Stop stop_;
  unsigned trips_ = 0;
};

template <class T>
__device__ void trade(T*& a, T*& b) {
  T* const held = a;
  a = b;
  b = held;
}

// Pieces of the workspace.
template <size_t kCount>
struct Slots {
  void* at[kCount];
};

template <size_t kCount>
Slots<kCount> slots_for(Context& device, const size_t (&sizes)[kCount]) {
  const auto padded = [](size_t bytes) { return (bytes | 127) + 1; };
  size_t total = 0;
  for (const size_t bytes : sizes) total += padded(bytes);
  auto* next = static_cast<char*>(device.workspace(total));
  Slots<kCount> slots;
  for (size_t k = 0; k < kCount; next += padded(sizes[k++])) slots.at[k] = next;
  return slots;
}

}  // namespace onnxc::cuda
