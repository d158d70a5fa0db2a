#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <numbers>
#include <utility>

#include "convolution_loops.h"

namespace onnxc::cuda {
namespace {

ONNXC_ON_EACH_PATH(GpuConvolve);

// Random operands for the sizes in `c`, and their result.
template <class T>
struct Problem {
  explicit Problem(const Convolution<T>& sizes) : c(with_output_size(sizes)) {
    const int64_t depth = c.window[0] * c.window[1] * c.inputs;
    x = random_numbers<T>(c.batch * c.size[0] * c.size[1] * c.groups * c.inputs);
    w = random_numbers<T>(c.groups * c.outputs * depth, 2 / std::sqrt(depth + 1));
    bias = random_numbers<T>(c.groups * c.outputs);
    addend = random_numbers<T>(c.batch * c.output_size[0] * c.output_size[1] * std::ssize(bias));
  }

  double product(int64_t pixel, int64_t channel) const {
    return window_sum(c, pixel, channel,
                      [&](int64_t i, int64_t k) { return wide(x[i]) * wide(w[k]); });
  }

  std::vector<double> result() const {
    std::vector<double> y(addend.size());
    const int64_t channels = std::ssize(bias);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const double sum =
          product(i / channels, i % channels) + wide(bias[i % channels]) + wide(addend[i]);
      y[i] = std::clamp<double>(std::abs(sum) > FLT_MAX ? sum * INFINITY : sum, c.low, c.high);
      if (c.curve == Curve::kGelu) y[i] *= (1 + std::erf(y[i] / std::numbers::sqrt2)) / 2;
      if (c.curve == Curve::kHardSwish) y[i] *= std::clamp(y[i] / 6 + 0.5, 0.0, 1.0);
      if (c.curve == Curve::kSilu) y[i] /= 1 + std::exp(-y[i]);
    }
    return y;
  }

  // Results stay below 8. Float sums add errors of their own.
  double tolerance() const { return 8 * rounding_error<T>(c.tf32) + 3e-6; }

  // Calls body(device, convolution, is_right) with the operands on the device. At offset 0, w is
  // among the model's weights.
  template <class Body>
  void with_operands(size_t offset, const Body& body) const {
    const std::vector<double> expected = result();
    const auto run = [&](Context& device) {
      const DeviceArray<T> operands[] = {
          DeviceArray(device, x, offset), DeviceArray(device, w, offset),
          DeviceArray(device, bias, offset), DeviceArray(device, addend, offset)};
      const DeviceArray<T> y(device, std::ssize(addend));
      Convolution<T> bound = c;
      bound.x = operands[0].data();
      bound.w = offset == 0 ? device.weights<T>(0) : operands[1].data();
      bound.bias = operands[2].data();
      bound.addend = operands[3].data();
      bound.y = y.data();
      body(device, bound, [&] {
        const testing::AssertionResult verdict = y.is_near(expected, tolerance());
        y.fill_with_nan();
        return verdict;
      });
    };
    EXPECT_EQ(run_on_device(run, std::as_bytes(std::span(w))), "");
  }

  void check_every_plan() const {
    with_operands(0, [](Context& device, const Convolution<T>& bound, const auto& is_right) {
      expect_every_plan<T>(device, bound, bound.tf32, is_right);
    });
  }

  void check(void (*kernel)(Context&, const Convolution<T>&), size_t offset = 0) const {
    with_operands(offset, [&](Context& device, const Convolution<T>& bound, const auto& is_right) {
      kernel(device, bound);
      EXPECT_TRUE(is_right());
    });
  }

  Convolution<T> c;
  std::vector<T> x;
  std::vector<T> w;
  std::vector<T> bias;
  std::vector<T> addend;
};

template <class T>
Convolution<T> matrices(int64_t rows, int64_t depth, int64_t columns, bool tf32) {
  return {.batch = rows,
          .inputs = depth,
          .outputs = columns,
          .low = -INFINITY,
          .high = INFINITY,
          .tf32 = tf32};
}

TEST_P(GpuConvolve, EveryPlanMultipliesLargeRaggedMatrices) {
  for_each_format(
      []<class T>(bool tf32) { Problem(matrices<T>(133, 584, 259, tf32)).check_every_plan(); });
}

// One tile, for which every stage of shared memory is used again.
TEST_P(GpuConvolve, EveryPlanMultipliesThinMatrices) {
  for_each_format([]<class T>(bool tf32) {
    Problem(matrices<T>(5, 7 * kLineBytes / sizeof(T), 7, tf32)).check_every_plan();
  });
}

TEST_P(GpuConvolve, EveryPlanTakesLargeStridedDilatedPaddedGroups) {
  for_each_format([]<class T>(bool tf32) {
    Problem<T>({.batch = 3,
                .inputs = 24,
                .outputs = 72,
                .groups = 2,
                .size = {13, 9},
                .window = {3, 2},
                .strides = {2, 1},
                .dilations = {1, 3},
                .pads_before = {1, 2},
                .low = -1,
                .high = 1.5,
                .tf32 = tf32})
        .check_every_plan();
  });
}

TEST_P(GpuConvolve, SmallAndEmptySizes) {
  for_each_format([]<class T>(bool tf32) {
    Problem(matrices<T>(1, 8, 1, tf32)).check(convolve<T>);
    Problem(matrices<T>(5, 0, 7, tf32)).check(convolve<T>);
    Problem(matrices<T>(0, 16, 8, tf32)).check(convolve<T>);
  });
}

// Teams of threads are smaller than a warp, larger, and too small to cover the depth at once.
TEST_P(GpuConvolve, FewRows) {
  for_each_format([]<class T>(bool tf32) {
    for (const auto [rows, depth, columns] :
         {std::array{1, 40, 4301}, {2, 776, 45}, {3, 12'400, 3}, {4, 264, 300}, {1, 0, 5}}) {
      Convolution<T> sizes = matrices<T>(rows, depth, columns, tf32);
      if (rows == 2) sizes.curve = Curve::kGelu;
      if (rows == 4) sizes.low = -1;
      Problem(sizes).check(convolve<T>, rows % 2);
    }
  });
}

TEST_P(GpuConvolve, UnalignedOperands) {
  for_each_format(
      []<class T>(bool tf32) { Problem(matrices<T>(40, 72, 48, tf32)).check(convolve<T>, 1); });
}

// Takes groups of one channel, as convolve() describes them.
template <class T>
void as_depthwise(Context& device, const Convolution<T>& grouped) {
  const int64_t taps = grouped.window[0] * grouped.window[1];
  std::vector<T> by_channel(taps * grouped.groups);
  device.download(by_channel.data(), grouped.w, by_channel.size() * sizeof(T));
  const DeviceArray w(device, by_tap<T>(by_channel, grouped.groups));
  Convolution<T> c = grouped;
  c.inputs = c.outputs = std::exchange(c.groups, 1);
  c.w = w.data();
  convolve_depthwise(device, c);
  device.synchronize();
}

TEST_P(GpuConvolve, Depthwise) {
  for_each_format([]<class T>(bool /*tf32*/) {
    for (const auto [channels, height, offset] :
         {std::array{40, 3, 0}, {16, 7, 0}, {8, 1, 1}, {13, 4, 0}}) {
      Problem<T>({.batch = 2,
                  .inputs = 1,
                  .outputs = 1,
                  .groups = channels,
                  .size = {11, 14},
                  .window = {height, 3},
                  .strides = {1, 2},
                  .dilations = {1, 2},
                  .pads_before = {2, 1},
                  .low = -1,
                  .high = 1.5})
          .check(as_depthwise<T>, offset);
    }
  });
}

// Enough pixels for each thread to take a strip of them, which an infinity must not spread along.
TEST_P(GpuConvolve, DepthwiseInStrips) {
  for_each_format([]<class T>(bool tf32) {
    if (tf32) return;
    for (const int64_t width : {3, 4, 7}) {
      Problem<T> problem({.batch = 3,
                          .inputs = 1,
                          .outputs = 1,
                          .groups = 256,
                          .size = {90, 45},
                          .window = {2, width},
                          .strides = {2, 1},
                          .dilations = {2, 1},
                          .pads_before = {1, 2},
                          .low = -INFINITY,
                          .high = INFINITY});
      problem.x[(45 + 22) * 256] = scalar::infinity<T>();
      problem.check(as_depthwise<T>);
    }
  });
}

TEST_P(GpuConvolve, Curves) {
  for_each_format([]<class T>(bool tf32) {
    for (const Curve curve : {Curve::kGelu, Curve::kSilu, Curve::kHardSwish}) {
      Convolution<T> sizes = matrices<T>(19, 64, 44, tf32);
      sizes.curve = curve;
      Problem(sizes).check(convolve<T>);
    }
  });
}

TEST_P(GpuConvolve, InfinitiesAndNansSpreadAsInFloatArithmetic) {
  for_each_format([]<class T>(bool tf32) {
    Problem problem(matrices<T>(20, 64, 24, tf32));
    problem.x[3] = problem.w[5 * 64 + 9] = scalar::infinity<T>();
    problem.x[2 * 64] = scalar::nan<T>();
    problem.check_every_plan();
  });
}

TEST_P(GpuConvolve, NansOfAnyBitsSpread) {
  for (const bool tf32 : {false, true}) {
    Problem problem(matrices<float>(6, 32, 8, tf32));
    for (int at = 0; const uint32_t bits : {0x7F800001U, 0xFF800FFFU, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
      problem.x[33 * at++] = std::bit_cast<float>(bits);
    }
    problem.w[7] = std::bit_cast<float>(0x7FFFFFFFU);
    problem.check_every_plan();
  }
}

// One side has a mask's value in its first three places, and the other has these factors for them.
TEST_P(GpuConvolve, HugeOperandsOverflowAsInFloatArithmetic) {
  constexpr int kDepth = 32;
  constexpr float kFactors[][3] = {
      {0, 0, 0},  {1, 0, 0}, {0, -0.3F, 0},  {0, 0, 0.99999F},
      {1, -1, 0}, {1, 1, 0}, {-1e33F, 0, 0}, {0.4999F, 0.24995F, 0.24995F}};
  for (const bool tf32 : {false, true}) {
    for (const bool in_weights : {false, true}) {
      Problem problem(matrices<float>(8, kDepth, 8, tf32));
      std::vector<float>& huge = in_weights ? problem.w : problem.x;
      std::vector<float>& factors = in_weights ? problem.x : problem.w;
      std::ranges::fill(huge, 0.25);
      std::fill_n(huge.begin(), 3, -FLT_MAX);
      std::ranges::fill(factors, 0);
      for (int row = 0; row < (tf32 ? 4 : 8); ++row) {
        std::ranges::copy(kFactors[row], &factors[row * kDepth]);
      }
      problem.check_every_plan();
    }
  }
}

// Tensor cores round toward zero, which shrinks a long sum of positive terms.
TEST_P(GpuConvolve, LargeSumsKeepFloatAccuracy) {
  constexpr int kDepth = 8192;
  Problem problem(matrices<float>(8, kDepth, 8, false));
  for (float& x : problem.x) x = std::abs(x);
  for (float& w : problem.w) w = std::abs(w) / 64;
  problem.check_every_plan();
}

}  // namespace
}  // namespace onnxc::cuda
