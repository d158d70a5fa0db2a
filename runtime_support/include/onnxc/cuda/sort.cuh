#pragma once

#include <algorithm>
#include <cub/block/block_reduce.cuh>
#include <cub/device/device_merge_sort.cuh>

#include "onnxc/algorithms/sort.h"
#include "onnxc/cuda/for_each.cuh"

namespace onnxc::cuda {

inline constexpr int kSelectionThreads = 256;

template <class Key, class KeyOf>
struct MakeKeys {
  Key* keys;
  KeyOf key_of;
  __device__ void operator()(int64_t item, int64_t, int64_t) const { keys[item] = key_of(item); }
};

// Sorts key_of(0), key_of(1) and so on into the workspace.
template <class Key, class KeyOf, class Less>
Key* sort_keys(Context& device, int64_t count, const KeyOf& key_of, const Less& less) {
  Key* keys = nullptr;
  size_t cub_bytes = 0;
  check(cub::DeviceMergeSort::SortKeys(nullptr, cub_bytes, keys, count, less, device.stream()),
        "sizing a sort");
  constexpr size_t kAlignment = 256;
  const size_t key_bytes = (count * sizeof(Key) + kAlignment - 1) / kAlignment * kAlignment;
  auto* memory = static_cast<char*>(device.workspace(key_bytes + cub_bytes));
  keys = reinterpret_cast<Key*>(memory);
  ForEach{device}(count, 1, 1, MakeKeys<Key, KeyOf>{keys, key_of});
  check(cub::DeviceMergeSort::SortKeys(memory + key_bytes, cub_bytes, keys, count, less,
                                       device.stream()),
        "sorting");
  return keys;
}

// A candidate's index counts through all the rows, which stay apart and in order.
template <class T>
struct EachRowBestFirst {
  const T* x;
  int64_t length;
  algorithms::IsBetter is_better;

  __device__ algorithms::Candidate<T> operator()(int64_t item) const { return {x[item], item}; }
  __device__ bool operator()(const algorithms::Candidate<T>& a,
                             const algorithms::Candidate<T>& b) const {
    return a.index / length == b.index / length ? is_better(a, b) : a.index < b.index;
  }
};

template <class T>
const algorithms::Candidate<T>* sort_each_row(Context& device, const T* x, int64_t rows,
                                              int64_t length, bool largest) {
  const EachRowBestFirst<T> order{x, length, {largest}};
  return sort_keys<algorithms::Candidate<T>>(device, rows * length, order, order);
}

template <class T>
struct TakeBest {
  algorithms::TopK<T> top;
  const algorithms::Candidate<T>* sorted;

  __device__ void operator()(int64_t row, int64_t rank, int64_t) const {
    const algorithms::Candidate<T> candidate = sorted[row * top.length + rank];
    top.values[row * top.k + rank] = candidate.value;
    top.indices[row * top.k + rank] = candidate.index - row * top.length;
  }
};

// A block finds the winners of a row one by one. Each thread holds the best that is left of its
// share, and looks again only after it has won. An index of -1 stands for no candidate.
template <class T>
__global__ void __launch_bounds__(kSelectionThreads) select_best(algorithms::TopK<T> top) {
  using Candidate = algorithms::Candidate<T>;
  using BlockReduce = cub::BlockReduce<Candidate, kSelectionThreads>;
  __shared__ typename BlockReduce::TempStorage storage;
  __shared__ int64_t winner;
  const algorithms::IsBetter is_better{top.largest};
  const auto better = [is_better](const Candidate& a, const Candidate& b) {
    return b.index < 0 || (a.index >= 0 && is_better(a, b)) ? a : b;
  };
  for (int64_t row = blockIdx.x; row < top.rows; row += gridDim.x) {
    const auto best_after = [&](const Candidate& taken) {
      Candidate best = {T{}, -1};
      for (int64_t i = threadIdx.x; i < top.length; i += kSelectionThreads) {
        const Candidate candidate = {top.x[row * top.length + i], i};
        if (taken.index < 0 || is_better(taken, candidate)) best = better(best, candidate);
      }
      return best;
    };
    Candidate own = best_after({T{}, -1});
    for (int64_t rank = 0; rank < top.k; ++rank) {
      const Candidate best = BlockReduce(storage).Reduce(own, better);
      if (threadIdx.x == 0) {
        top.values[row * top.k + rank] = best.value;
        top.indices[row * top.k + rank] = winner = best.index;
      }
      __syncthreads();
      if (own.index == winner && rank + 1 < top.k) own = best_after(own);
      __syncthreads();
    }
  }
}

template <class T>
void top_k(Context& device, const algorithms::TopK<T>& top) {
  if (top.k == 0 || top.rows == 0) return;
  // Beyond this, the rounds of one block take longer than a sort by all of them.
  constexpr int64_t kMostSelectionWork = 1 << 18;
  if (top.k * std::max<int64_t>(top.length, 2048) <= kMostSelectionWork) {
    device.launch(select_best<T>, block_per_item(top.rows, kSelectionThreads), top);
    return;
  }
  const auto* sorted = sort_each_row(device, top.x, top.rows, top.length, top.largest);
  ForEach{device}(top.rows, top.k, 1, TakeBest<T>{top, sorted});
}

struct RowNumber {
  __device__ int64_t operator()(int64_t item) const { return item; }
};

template <class T>
void sort_rows(Context& device, const algorithms::SortRows<T>& sort) {
  if (sort.rows == 0) return;
  const int64_t* order = sort_keys<int64_t>(device, sort.rows, RowNumber{},
                                            algorithms::RowSortsBefore<T>{sort.x, sort.width});
  device.copy(sort.order, order, sort.rows * sizeof(int64_t));
}

}  // namespace onnxc::cuda
