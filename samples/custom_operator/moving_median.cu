#include "onnxc/custom.h"

namespace {

// The median is the largest element that at most half of the window lies below.
__global__ void medians(const float* x, int64_t window, float* y, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  float median = -INFINITY;
  for (int64_t candidate = i; candidate < i + window; ++candidate) {
    int64_t below = 0;
    for (int64_t other = i; other < i + window; ++other) below += x[other] < x[candidate];
    if (below <= window / 2) median = fmaxf(median, x[candidate]);
  }
  y[i] = median;
}

}  // namespace

void moving_median(const onnxc::CustomCall& call) {
  constexpr int kBlock = 256;
  const std::span<float> y = call.output<float>(0);
  medians<<<(y.size() + kBlock - 1) / kBlock, kBlock, 0,
            static_cast<cudaStream_t>(call.stream())>>>(
      call.input<float>(0).data(), call.integer("window", 1), y.data(), y.size());
}
