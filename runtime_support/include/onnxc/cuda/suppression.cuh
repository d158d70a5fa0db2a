#pragma once

#include "onnxc/algorithms/suppression.h"
#include "onnxc/cuda/sort.cuh"

namespace onnxc::cuda {

// A block walks each list in order of score, and its threads share the boxes kept so far. Each
// thread reads back only the entries of `kept` that it wrote.
template <class Candidate>
__global__ void suppress_lists(algorithms::Suppression task, const Candidate* sorted) {
  for (int64_t list = blockIdx.x; list < task.lists; list += gridDim.x) {
    const float* corners = task.corners_of(list);
    int64_t* kept = task.kept + list * task.limit;
    int64_t count = 0;
    for (int64_t rank = 0; rank < task.boxes && count < task.limit; ++rank) {
      const Candidate candidate = sorted[list * task.boxes + rank];
      if (!task.admits(candidate.value)) {
        if (candidate.value != candidate.value) continue;  // NaN sorts first
        break;
      }
      const int64_t box = candidate.index - list * task.boxes;
      bool suppressed = false;
      for (int64_t k = threadIdx.x; k < count && !suppressed; k += blockDim.x) {
        suppressed = task.overlap(corners + 4 * box, corners + 4 * kept[k]);
      }
      if (__syncthreads_or(suppressed)) continue;
      if (count % blockDim.x == threadIdx.x) kept[count] = box;
      ++count;
    }
    if (threadIdx.x == 0) task.counts[list] = count;
  }
}

inline void suppress_boxes(Context& device, const algorithms::Suppression& task) {
  if (task.lists == 0) return;
  const auto* sorted =
      task.boxes == 0 ? nullptr : sort_each_row(device, task.scores, task.lists, task.boxes, true);
  device.launch(suppress_lists<algorithms::Candidate<float>>,
                block_per_item(task.lists, kSelectionThreads), task, sorted);
}

}  // namespace onnxc::cuda
