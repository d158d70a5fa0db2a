#include <algorithm>
#include <array>
#include <utility>

#include "convolution_loops.h"
#include "onnxc/cuda/quantize.cuh"

namespace onnxc::cuda {
namespace {

ONNXC_ON_EACH_PATH(GpuBytes);

// Bytes take any value of their type.
template <class T>
std::vector<T> random_bytes(int64_t count) {
  const std::vector<int32_t> numbers = random_numbers<int32_t>(count, 1 << 20);
  return {numbers.begin(), numbers.end()};
}

enum class Steps : uint8_t { kSums, kFloats, kRounded, kAdded };

float rounded(float x, const Rounding& to) {
  return std::clamp(std::nearbyint(x) + to.zero, to.low, to.high);
}

// Random operands for the sizes in `c`. X is the type of x, the addend and a rounded y.
template <class X>
class Problem {
 public:
  Problem(const ByteConvolution& sizes, Steps steps) : c_(with_output_size(sizes)), steps_(steps) {
    const int64_t depth = c_.window[0] * c_.window[1] * c_.inputs;
    const int64_t channels = c_.groups * c_.outputs;
    const float least = std::numeric_limits<X>::min();
    x_ = random_bytes<X>(c_.batch * c_.size[0] * c_.size[1] * c_.groups * c_.inputs);
    w_ = random_bytes<int8_t>(channels * depth);
    addend_ = random_bytes<X>(c_.batch * c_.output_size[0] * c_.output_size[1] * channels);
    bias_ = random_numbers<int32_t>(channels, 9000);
    scales_ = random_numbers<float>(channels, 0.05 / std::sqrt(depth));
    offsets_ = random_numbers<float>(channels, 9);
    filter_sums_.resize(channels);
    for (int64_t i = 0; i < std::ssize(w_); ++i) filter_sums_[i / depth] += w_[i];
    c_.x_is_signed = c_.addend_is_signed = c_.addend_is_first = std::is_signed_v<X>;
    c_.to_float = steps >= Steps::kFloats;
    c_.rounding = {steps >= Steps::kRounded, least + 101, least + 3, least + 255};
    c_.sum_rounding = {true, 0, least, least + 250};
    c_.ratios[0] = 0.5;  // which makes ties
    c_.ratios[1] = 0.75;
    c_.shift = -11;
  }

  void check_every_plan() const {
    with_operands(w_, [](Context& device, const ByteConvolution& c, const auto& is_right) {
      expect_every_plan<uint8_t>(device, c, false, is_right);
    });
  }

  void check_depthwise() const {
    const auto run = [](Context& device, ByteConvolution c, const auto& is_right) {
      c.inputs = c.outputs = std::exchange(c.groups, 1);
      convolve_bytes_depthwise(device, c);
      EXPECT_TRUE(is_right());
    };
    with_operands(by_tap<int32_t>(w_, c_.groups), run);
  }

 private:
  static constexpr X kZero = 77;
  static constexpr float kSharedScale = 0.7F;

  double result(int64_t at) const {
    const int64_t channel = at % std::ssize(bias_);
    const auto term = [&](int64_t i, int64_t k) { return (x_[i] - kZero) * w_[k]; };
    const int32_t sum = bias_[channel] + window_sum(c_, at / std::ssize(bias_), channel, term);
    if (steps_ == Steps::kSums) return sum;
    const volatile float scaled = static_cast<float>(sum) * (kSharedScale * scales_[channel]);
    const float real = scaled + offsets_[channel];
    if (steps_ == Steps::kFloats) return real;
    float terms[] = {rounded(real, c_.rounding), static_cast<float>(addend_[at])};
    if (steps_ == Steps::kRounded) return terms[0];
    if (c_.addend_is_first) std::swap(terms[0], terms[1]);
    return rounded(terms[0] * c_.ratios[0] + (terms[1] * c_.ratios[1] + c_.shift), c_.sum_rounding);
  }

  template <class W, class Body>
  void with_operands(const std::vector<W>& weights, const Body& body) const {
    std::vector<double> expected;
    for (int64_t at = 0; at < std::ssize(addend_); ++at) expected.push_back(result(at));
    const auto run = [&](Context& device) {
      const DeviceArray x(device, x_);
      const DeviceArray w(device, weights);
      const DeviceArray zeros(device, std::vector<X>(kChunkBytes, kZero));
      const DeviceArray filter_sums(device, filter_sums_);
      const DeviceArray bias(device, bias_);
      const DeviceArray scales(device, scales_);
      const DeviceArray shared_scale(device, std::vector{kSharedScale});
      const DeviceArray offsets(device, offsets_);
      const DeviceArray addend(device, addend_);
      ByteConvolution c = c_;
      c.x = x.data();
      c.w = w.data();
      c.x_zero = c.padding = zeros.data();
      c.filter_sums = filter_sums.data();
      c.bias = bias.data();
      if (steps_ >= Steps::kFloats) {
        c.scales = scales.data();
        c.shared_scale = shared_scale.data();
        c.offsets = offsets.data();
      }
      if (steps_ == Steps::kAdded) c.addend = addend.data();
      const auto into = [&]<class Y>(Y /*type*/) {
        const DeviceArray<Y> y(device, std::ssize(expected));
        c.y = y.data();
        body(device, c, [&] {
          const testing::AssertionResult verdict = y.is_near(expected, 0);
          y.fill_with_nan();
          return verdict;
        });
      };
      steps_ == Steps::kSums     ? into(int32_t{})
      : steps_ == Steps::kFloats ? into(float{})
                                 : into(X{});
    };
    EXPECT_EQ(run_on_device(run), "");
  }

  ByteConvolution c_;
  Steps steps_;
  std::vector<X> x_;
  std::vector<int8_t> w_;
  std::vector<X> addend_;
  std::vector<int32_t> filter_sums_;
  std::vector<int32_t> bias_;
  std::vector<float> scales_;
  std::vector<float> offsets_;
};

// Calls check(problem).
template <class Check>
void for_each_ending(const ByteConvolution& sizes, const Check& check) {
  for (const Steps steps : {Steps::kSums, Steps::kFloats, Steps::kRounded, Steps::kAdded}) {
    SCOPED_TRACE(static_cast<int>(steps));
    check(Problem<uint8_t>(sizes, steps));
    check(Problem<int8_t>(sizes, steps));
  }
}

const auto kEveryPlan = [](const auto& problem) { problem.check_every_plan(); };

TEST_P(GpuBytes, EveryPlanMultipliesLargeRaggedMatrices) {
  for_each_ending({.batch = 133, .inputs = 592, .outputs = 259}, kEveryPlan);
}

// One tile, for which every stage of shared memory is used again.
TEST_P(GpuBytes, EveryPlanMultipliesThinMatrices) {
  Problem<int8_t>({.batch = 5, .inputs = int64_t{7} * kLineBytes, .outputs = 8}, Steps::kAdded)
      .check_every_plan();
}

TEST_P(GpuBytes, EveryPlanTakesLargeStridedDilatedPaddedGroups) {
  for_each_ending({.batch = 3,
                   .inputs = 48,
                   .outputs = 72,
                   .groups = 2,
                   .size = {13, 9},
                   .window = {3, 2},
                   .strides = {2, 1},
                   .dilations = {1, 3},
                   .pads_before = {1, 2}},
                  kEveryPlan);
}

// The last has enough pixels for strips.
TEST_P(GpuBytes, Depthwise) {
  for (const auto [channels, side, stride] : {std::array{40, 11, 2}, {13, 9, 1}, {128, 45, 1}}) {
    for_each_ending({.batch = 2,
                     .inputs = 1,
                     .outputs = 1,
                     .groups = channels,
                     .size = {side, side + 3},
                     .window = {2, 5},
                     .strides = {1, stride},
                     .pads_before = {1, 1}},
                    [](const auto& problem) { problem.check_depthwise(); });
  }
}

void check_quantization(const std::vector<float>& x, size_t offset) {
  float low = 0;
  float high = 0;
  for (const float each : x) {
    low = std::min(low, each);
    high = std::max(high, each);
  }
  const float step = (low == high ? 1 : high - low) / 255;
  const Rounding rounding{true, std::nearbyint(-low / step), 0, 255};
  std::vector<double> expected;
  for (const float each : x) expected.push_back(rounded(each / step, rounding));
  const auto run = [&](Context& device) {
    const DeviceArray input(device, x, offset);
    const DeviceArray<uint8_t> y(device, std::ssize(x));
    const DeviceArray<float> scale(device, 1);
    const DeviceArray<uint8_t> zero(device, 1);
    quantize_dynamically(device,
                         {std::ssize(x), input.data(), y.data(), scale.data(), zero.data()});
    EXPECT_TRUE(y.is_near(expected, 0)) << x.size() << " elements";
    EXPECT_TRUE(scale.is_near({step}, 0));
    EXPECT_TRUE(zero.is_near({rounding.zero}, 0));
  };
  EXPECT_EQ(run_on_device(run), "");
}

TEST_P(GpuBytes, DynamicQuantization) {
  for (const int64_t count : {0, 1, 5001, 49'152, 200'003, 400'001}) {
    std::vector<float> x = random_numbers<float>(count);
    if (count > 1) x.back() = 3;
    check_quantization(x, count % 3);
  }
  check_quantization(std::vector<float>(9000), 0);
}

}  // namespace
}  // namespace onnxc::cuda
