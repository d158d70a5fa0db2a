#pragma once

#include "cuda/convolve_plan.h"
#include "device_test.h"

// What the tests of convolutions share. `Sizes` is a Convolution<T> or a ByteConvolution.
namespace onnxc::cuda {

// With as much padding after the image as before it.
template <class Sizes>
Sizes with_output_size(Sizes c) {
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t reach = (c.window[axis] - 1) * c.dilations[axis] + 1;
    c.output_size[axis] = (c.size[axis] + 2 * c.pads_before[axis] - reach) / c.strides[axis] + 1;
  }
  return c;
}

// Of term(place in x, place in w), for one element of y.
template <class Sizes, class Term>
auto window_sum(const Sizes& c, int64_t pixel, int64_t channel, const Term& term) {
  const int64_t image = pixel / c.output_size[1] / c.output_size[0];
  const int64_t top = pixel / c.output_size[1] % c.output_size[0] * c.strides[0];
  const int64_t left = pixel % c.output_size[1] * c.strides[1];
  const int64_t taps = c.window[0] * c.window[1];
  decltype(term(0, 0)) sum = 0;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t row = top + tap / c.window[1] * c.dilations[0] - c.pads_before[0];
    const int64_t column = left + tap % c.window[1] * c.dilations[1] - c.pads_before[1];
    if (row < 0 || row >= c.size[0] || column < 0 || column >= c.size[1]) continue;
    const int64_t from =
        ((image * c.size[0] + row) * c.size[1] + column) * c.groups + channel / c.outputs;
    for (int64_t k = 0; k < c.inputs; ++k) {
      sum += term(from * c.inputs + k, (channel * taps + tap) * c.inputs + k);
    }
  }
  return sum;
}

// The weights of groups of one channel, as a depthwise kernel takes them.
template <class To, class From>
std::vector<To> by_tap(const std::vector<From>& by_channel, int64_t channels) {
  const int64_t taps = std::ssize(by_channel) / channels;
  std::vector<To> weights;
  for (int64_t i = 0; i < std::ssize(by_channel); ++i) {
    weights.push_back(by_channel[i % channels * taps + i / channels]);
  }
  return weights;
}

template <class T, class Sizes, class IsRight>
void expect_every_plan(Context& device, const Sizes& c, bool tf32, const IsRight& is_right) {
  for_each_plan<T>(device, tf32, [&](const Plan<T>& plan) {
    start(device, describe(device, c), c.groups, plan);
    EXPECT_TRUE(is_right()) << plan.variant->rows << " x " << plan.variant->columns << ", "
                            << plan.variant->threads << " threads, " << plan.shares << " shares";
  });
}

}  // namespace onnxc::cuda
