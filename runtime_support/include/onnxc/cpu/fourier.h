#pragma once

#include "onnxc/algorithms/fourier.h"
#include "onnxc/cpu/for_each.h"

namespace onnxc::cpu {

// Each thread takes a row through all its passes, while it is in cache.
template <class Real, class T>
void transform_by_plan(Context& host, const algorithms::FourierTransform<T>& task,
                       algorithms::FourierPlan<Real> plan) {
  using Complex = algorithms::Complex<Real>;
  const int64_t count = plan.table_count() + plan.scratch_count(host.threads());
  Complex* scratch = prepare(SerialForEach{}, plan,
                             static_cast<Complex*>(host.workspace(count * sizeof(Complex))));
  constexpr int64_t kCostPerElement = 16;
  for_each_row(
      host, task.rows, plan.size * kCostPerElement, scratch, plan.scratch_count(1),
      [&](int64_t row, Complex* own) { transform_rows(SerialForEach{}, plan, task, row, 1, own); });
}

template <class T>
void fourier_transform(Context& host, const algorithms::FourierTransform<T>& task) {
  algorithms::with_plan(task, [&](auto plan) { transform_by_plan(host, task, plan); });
}

}  // namespace onnxc::cpu
