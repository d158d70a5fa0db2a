#pragma once

#include <cub/block/block_scan.cuh>

#include "onnxc/algorithms/prefix_scan.h"
#include "onnxc/cuda/for_each.cuh"

namespace onnxc::cuda {

inline constexpr int kScanThreads = 256;
inline constexpr int kScanItems = 8;
inline constexpr int kScanTile = kScanThreads * kScanItems;

// A block scans each tile of each line. With `totals` it stores only what the tile adds up to;
// otherwise it stores the scan, continued from the tile's entry in `carries` if there are any.
template <class T, class Combine>
__global__ void __launch_bounds__(kScanThreads)
    scan_tiles(algorithms::PrefixScan<T> scan, int64_t tiles, T* totals, const T* carries) {
  using BlockScan = cub::BlockScan<T, kScanThreads>;
  __shared__ typename BlockScan::TempStorage storage;
  const Combine combine;
  const T identity = Combine::kIdentity;
  for (int64_t tile = blockIdx.x; tile < scan.outer * scan.inner * tiles; tile += gridDim.x) {
    const int64_t block = tile / tiles / scan.inner;
    const int64_t column = tile / tiles % scan.inner;
    const int64_t first = tile % tiles * kScanTile + threadIdx.x * kScanItems;
    T items[kScanItems];
    T before[kScanItems];
    for (int k = 0; k < kScanItems; ++k) {
      items[k] = first + k < scan.length ? scan.x[scan.offset(block, first + k, column)] : identity;
    }
    T total;
    BlockScan(storage).ExclusiveScan(items, before, carries ? carries[tile] : identity, combine,
                                     total);
    if (totals == nullptr) {
      for (int k = 0; k < kScanItems && first + k < scan.length; ++k) {
        scan.y[scan.offset(block, first + k, column)] =
            scan.exclusive ? before[k] : combine(before[k], items[k]);
      }
    } else if (threadIdx.x == 0) {
      totals[tile] = total;
    }
    __syncthreads();
  }
}

// Each level of tiles takes its totals and their scan from `scratch`. Unlike a single-pass scan,
// this adds floats in the same order on every run.
template <class Combine, class T>
void scan_by_tiles(Context& device, const algorithms::PrefixScan<T>& scan, T* scratch) {
  const int64_t lines = scan.outer * scan.inner;
  const int64_t tiles = (scan.length + kScanTile - 1) / kScanTile;
  const LaunchShape shape = block_per_item(lines * tiles, kScanThreads);
  T* carries = nullptr;
  if (tiles > 1) {
    carries = scratch + lines * tiles;
    device.launch(scan_tiles<T, Combine>, shape, scan, tiles, scratch, nullptr);
    scan_by_tiles<Combine, T>(device, {lines, tiles, 1, true, false, scratch, carries},
                              carries + lines * tiles);
  }
  device.launch(scan_tiles<T, Combine>, shape, scan, tiles, nullptr, carries);
}

template <class Combine, class T>
void prefix_scan(Context& device, const algorithms::PrefixScan<T>& scan) {
  constexpr int64_t kShortLine = 32;
  constexpr int64_t kManyColumns = 1024;
  if (scan.length <= kShortLine || scan.inner >= kManyColumns) {
    ForEach{device}(scan.outer, scan.inner, 1, algorithms::ScanLine<T, Combine>{scan});
    return;
  }
  // Each level has at most half the tiles of the one below.
  const int64_t tiles = scan.outer * scan.inner * (scan.length / kScanTile + 1);
  scan_by_tiles<Combine>(device, scan, static_cast<T*>(device.workspace(4 * tiles * sizeof(T))));
}

template <class T>
void prefix_sum(Context& device, const algorithms::PrefixScan<T>& scan) {
  prefix_scan<algorithms::Sum<T>>(device, scan);
}

template <class T>
void prefix_product(Context& device, const algorithms::PrefixScan<T>& scan) {
  prefix_scan<algorithms::Product<T>>(device, scan);
}

}  // namespace onnxc::cuda
