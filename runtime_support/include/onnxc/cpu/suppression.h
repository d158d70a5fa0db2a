#pragma once

#include <algorithm>

#include "onnxc/algorithms/sort.h"
#include "onnxc/algorithms/suppression.h"
#include "onnxc/cpu/for_each.h"

namespace onnxc::cpu {

// A heap yields the boxes in order of score, so those after the last one kept are never sorted.
inline void suppress_list(const algorithms::Suppression& task, int64_t list,
                          algorithms::Candidate<float>* heap) {
  const auto is_worse = [](const auto& a, const auto& b) {
    return algorithms::IsBetter{.largest = true}(b, a);
  };
  int64_t size = 0;
  for (int64_t box = 0; box < task.boxes; ++box) {
    const float score = task.scores[list * task.boxes + box];
    if (task.admits(score)) heap[size++] = {score, box};
  }
  std::make_heap(heap, heap + size, is_worse);
  const float* corners = task.corners_of(list);
  int64_t* kept = task.kept + list * task.limit;
  int64_t count = 0;
  for (; size > 0 && count < task.limit; --size) {
    const int64_t box = heap[0].index;
    std::pop_heap(heap, heap + size, is_worse);
    const auto suppresses = [&](int64_t other) {
      return task.overlap(corners + 4 * box, corners + 4 * other);
    };
    if (std::none_of(kept, kept + count, suppresses)) kept[count++] = box;
  }
  task.counts[list] = count;
}

inline void suppress_boxes(Context& host, const algorithms::Suppression& task) {
  using Candidate = algorithms::Candidate<float>;
  auto* heaps =
      static_cast<Candidate*>(host.workspace(host.threads() * task.boxes * sizeof(Candidate)));
  for_each_row(host, task.lists, task.boxes, heaps, task.boxes,
               [&](int64_t list, Candidate* heap) { suppress_list(task, list, heap); });
}

}  // namespace onnxc::cpu
