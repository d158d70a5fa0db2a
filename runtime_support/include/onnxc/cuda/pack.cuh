#pragma once

#include <cstdint>

namespace onnxc::cuda {

// Neighbouring elements that move in one access, when there are kSize of them and their address
// allows it. `count` is how many exist, at least 1.
template <class T, int kSize>
struct alignas(sizeof(T) * kSize) Pack {
  T items[kSize];

  // The last element that exists fills the rest.
  __device__ static Pack load(const T* from, int count) {
    if (is_whole(from, count)) return *reinterpret_cast<const Pack*>(from);
    Pack pack;
#pragma unroll
    for (int k = 0; k < kSize; ++k) pack.items[k] = from[min(k, count - 1)];
    return pack;
  }

  __device__ void store(T* to, int count) const {
    if (is_whole(to, count)) {
      *reinterpret_cast<Pack*>(to) = *this;
      return;
    }
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      if (k < count) to[k] = items[k];
    }
  }

 private:
  __device__ static bool is_whole(const T* address, int count) {
    return count == kSize && reinterpret_cast<uintptr_t>(address) % (sizeof(T) * kSize) == 0;
  }
};

}  // namespace onnxc::cuda
