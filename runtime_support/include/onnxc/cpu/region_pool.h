#pragma once

#include "onnxc/algorithms/region_pool.h"
#include "onnxc/cpu/for_each.h"

namespace onnxc::cpu {

inline constexpr int64_t kCostOfBin = 32;

template <class T>
void roi_align(Context& host, const algorithms::RegionPool<T>& pool) {
  constexpr int kChannels = 8;
  ParallelForEach{host, kChannels * kCostOfBin}(
      pool.regions, (pool.channels + kChannels - 1) / kChannels, pool.bins(),
      algorithms::AlignBin<T, kChannels>{pool});
}

template <class T>
void max_roi_pool(Context& host, const algorithms::RegionPool<T>& pool) {
  ParallelForEach{host, kCostOfBin}(pool.regions, pool.channels, pool.bins(),
                                    algorithms::MaximumOfBin<T>{pool});
}

}  // namespace onnxc::cpu
