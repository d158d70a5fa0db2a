#pragma once

#include "onnxc/algorithms/elimination.h"
#include "onnxc/cpu/for_each.h"

namespace onnxc::cpu {

inline void triangulate(Context& host, const algorithms::Elimination& task) {
  algorithms::triangulate(ParallelForEach{host, task.size}, task);
}

}  // namespace onnxc::cpu
