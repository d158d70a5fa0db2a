#include <algorithm>

#include "onnxc/custom.h"

void moving_median(const onnxc::CustomCall& call) {
  const std::span<const float> x = call.input<float>(0);
  const std::span<float> y = call.output<float>(0);
  const int64_t window = call.integer("window", 1);
  float* const sorted = static_cast<float*>(call.host().workspace(window * sizeof(float)));
  for (size_t i = 0; i < y.size(); ++i) {
    std::copy_n(&x[i], window, sorted);
    std::nth_element(sorted, sorted + window / 2, sorted + window);
    y[i] = sorted[window / 2];
  }
}
