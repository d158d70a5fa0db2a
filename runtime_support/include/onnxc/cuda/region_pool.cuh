#pragma once

#include "onnxc/algorithms/region_pool.h"
#include "onnxc/cuda/for_each.cuh"

namespace onnxc::cuda {

template <class T>
void roi_align(Context& device, const algorithms::RegionPool<T>& pool) {
  ForEach{device}(pool.regions, pool.channels, pool.bins(), algorithms::AlignBin<T, 1>{pool});
}

template <class T>
void max_roi_pool(Context& device, const algorithms::RegionPool<T>& pool) {
  ForEach{device}(pool.regions, pool.channels, pool.bins(), algorithms::MaximumOfBin<T>{pool});
}

}  // namespace onnxc::cuda
