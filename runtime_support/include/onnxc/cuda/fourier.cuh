#pragma once

#include <algorithm>

#include "onnxc/algorithms/fourier.h"
#include "onnxc/cuda/for_each.cuh"

namespace onnxc::cuda {

template <class Real, class T>
void transform_by_plan(Context& device, const algorithms::FourierTransform<T>& task,
                       algorithms::FourierPlan<Real> plan) {
  using Complex = algorithms::Complex<Real>;
  // Enough to fill the GPU, and few enough to bound the workspace.
  constexpr int64_t kElementsPerBatch = 1 << 20;
  const int64_t batch = std::clamp<int64_t>(kElementsPerBatch / plan.size, 1, task.rows);
  const int64_t count = plan.table_count() + plan.scratch_count(batch);
  const ForEach for_each{device};
  Complex* scratch =
      prepare(for_each, plan, static_cast<Complex*>(device.workspace(count * sizeof(Complex))));
  for (int64_t first = 0; first < task.rows; first += batch) {
    transform_rows(for_each, plan, task, first, std::min(batch, task.rows - first), scratch);
  }
}

template <class T>
void fourier_transform(Context& device, const algorithms::FourierTransform<T>& task) {
  algorithms::with_plan(task, [&](auto plan) { transform_by_plan(device, task, plan); });
}

}  // namespace onnxc::cuda
