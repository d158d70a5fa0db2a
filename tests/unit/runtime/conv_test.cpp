#include "onnxc/cpu/conv.h"

#include "dense_test.h"
#include "onnxc/scalar.h"

namespace onnxc::cpu {
namespace {

ONNXC_TEST_EACH_ISA(ConvKernels);

ConvAxis axis(int64_t input, int64_t kernel, int64_t stride = 1, int64_t dilation = 1,
              int64_t before = 0, int64_t after = 0) {
  const int64_t output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
  return {input, output, kernel, stride, dilation, before};
}

ConvAxis same(int64_t input, int64_t kernel, int64_t stride = 1) {
  return axis(input, kernel, stride, 1, kernel / 2, kernel / 2);
}

// Random operands, with w as [groups, taps, channels of a group, filters of a group].
struct Problem {
  Problem(ConvShape shape, ConvAxis height, ConvAxis width, bool channels_first = false)
      : channels(shape.channels / shape.groups),
        filters(shape.filters / shape.groups),
        taps(height.kernel * width.kernel),
        x(random_floats(shape.batch * height.input * width.input * shape.channels)),
        w(random_floats(taps * channels * shape.filters)),
        p{shape, height, width} {
    const int64_t pixels = height.input * width.input;
    const int64_t step = channels_first ? 1 : shape.channels;
    p.x = {x.data(),
           {pixels * shape.channels, width.input * step, step, channels_first ? pixels : 1}};
  }

  int64_t rows() const { return p.shape.batch * p.height.output * p.width.output; }

  double product(int64_t row, int64_t filter) const {
    const int64_t line = row / p.width.output;
    const int64_t group = filter / filters;
    const auto position = [](const ConvAxis& a, int64_t output, int64_t tap) {
      return output % a.output * a.stride + tap * a.dilation - a.pad;
    };
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t down = position(p.height, line, tap / p.width.kernel);
      const int64_t across = position(p.width, row, tap % p.width.kernel);
      if (down < 0 || down >= p.height.input || across < 0 || across >= p.width.input) continue;
      const float* pixel = x.data() + line / p.height.output * p.x.strides[0] +
                           down * p.x.strides[1] + across * p.x.strides[2];
      const float* weights =
          w.data() + (group * taps + tap) * channels * filters + filter % filters;
      for (int64_t c = 0; c < channels; ++c) {
        sum += pixel[(group * channels + c) * p.x.strides[3]] * weights[c * filters];
      }
    }
    return sum;
  }

  template <class Weight>
  void check(void (*kernel)(Context&, const FloatConv<Weight>&), const std::vector<Weight>& packed,
             const float* balance = nullptr, const int8_t* signs = nullptr) const {
    SCOPED_TRACE(testing::Message() << p.shape.channels << " channels, " << p.height.kernel << " x "
                                    << p.width.kernel << " on width " << p.width.input);
    const StagedOutput output(rows(), p.shape.filters);
    const auto call = output.attach(
        FloatConv<Weight>{p.shape, p.height, p.width, p.x, packed.data(), balance, signs});
    with_context(rows() > 300 ? 3 : 1, [&](Context& host) { kernel(host, call); });
    output.expect(2e-4, [&](int64_t row, int64_t filter) { return product(row, filter); });
  }

  // Each group's panels, with as many channels in a word as fit.
  template <class Weight>
  std::vector<Weight> packed() const {
    constexpr int64_t kPerWord = 4 / sizeof(Weight);
    const int64_t words = (channels + kPerWord - 1) / kPerWord;
    std::vector<Weight> result;
    for (int64_t group = 0; group < p.shape.groups; ++group) {
      std::vector<std::array<Weight, kPerWord>> matrix(taps * words * filters);
      for (int64_t i = 0; i < taps * channels * filters; ++i) {
        const int64_t c = i / filters % channels;
        matrix[(i / filters / channels * words + c / kPerWord) * filters + i % filters]
              [c % kPerWord] = scalar::cast<Weight>(w[group * taps * channels * filters + i]);
      }
      for (const auto& word : in_panels(matrix.data(), taps * words, filters)) {
        result.insert(result.end(), word.begin(), word.end());
      }
    }
    return result;
  }

  std::vector<float> by_tap() const {
    std::vector<float> result(w.size());
    for (int64_t i = 0; i < std::ssize(w); ++i) {
      const int64_t filter = i % p.shape.filters;
      const int64_t row = filter / filters * taps * channels + i / p.shape.filters;
      result[i] = w[row * filters + filter % filters];
    }
    return result;
  }

  int64_t channels;
  int64_t filters;
  int64_t taps;
  std::vector<float> x;
  std::vector<float> w;
  Conv p;
};

template <class Weight, class Packing>
void check_integers(Problem& problem, void (*kernel)(Context&, const IntegerConv<uint8_t, Weight>&),
                    const Packing& pack) {
  // The extremes, whose products would saturate 16 bits in pairs, are as likely as the rest.
  constexpr uint8_t kPadding = 200;
  std::vector<uint8_t> x;
  for (float& value : problem.x) {
    x.push_back(static_cast<uint8_t>(std::clamp(128 + 250 * value, 0.0f, 255.0f)));
    value = static_cast<float>(x.back() - kPadding);
  }
  for (float& value : problem.w) value = std::round(std::clamp(250 * value, -128.0f, 127.0f));
  const Conv& p = problem.p;
  const int64_t per_group = problem.taps * problem.channels * problem.filters;
  std::vector<int32_t> bias(p.shape.filters);
  for (int64_t i = 0; i < std::ssize(problem.w); ++i) {
    bias[i / per_group * problem.filters + i % problem.filters] -=
        kPadding * static_cast<int>(problem.w[i]);
  }
  const std::vector<Weight> w = pack();
  std::vector<int32_t> y(problem.rows() * p.shape.filters, INT32_MIN);
  IntegerConv<uint8_t, Weight> call{p.shape,  p.height,    p.width, {x.data()}, &kPadding,
                                    w.data(), bias.data(), nullptr, nullptr,    y.data()};
  std::ranges::copy(p.x.strides, call.x.strides);
  with_context(2, [&](Context& host) { kernel(host, call); });
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    ASSERT_EQ(y[i], problem.product(i / p.shape.filters, i % p.shape.filters)) << "at " << i;
  }
  // An epilogue must see each of those sums once.
  const auto subtract = [&](const int32_t* sums, int64_t row, int64_t row_end, int64_t begin,
                            int64_t end) {
    for (; row < row_end; ++row) {
      for (int64_t n = begin; n < end; ++n) y[row * p.shape.filters + n] -= sums[row * kStrip + n];
    }
  };
  call.epilogue = subtract;
  with_context(2, [&](Context& host) { kernel(host, call); });
  EXPECT_EQ(std::ranges::count(y, 0), std::ssize(y));
}

// With float, bfloat16 and integer weights.
void check_direct(Problem&& problem) {
  problem.check(conv, problem.packed<float>());
  if (problem.p.shape.groups == 1 && problem.channels > 0) {
    const Balanced w(problem.w, problem.taps * problem.channels, problem.filters);
    problem.check(conv, w.panels, w.balance.data());
  }
  for (std::vector<float>* values : {&problem.x, &problem.w}) {
    for (float& value : *values) value = scalar::cast<float>(scalar::cast<BFloat16>(value));
  }
  problem.check(bfloat16_conv, problem.packed<BFloat16>());
  check_integers(problem, integer_conv<uint8_t>, [&] { return problem.packed<int8_t>(); });
}

TEST_P(ConvKernels, Direct) {
  check_direct({{2, 3, 20}, same(23, 7, 2), same(37, 7, 2), true});
  check_direct({{2, 5, 70}, axis(9, 1, 2), axis(8, 1, 2)});
  check_direct({{1, 6, 9, 3}, axis(9, 3, 1, 2, 1, 3), axis(11, 2, 3, 3, 4, 0)});
  check_direct({{2, 8, 40, 2}, same(20, 3), same(21, 3)});
  check_direct({{1, 200, 17}, same(4, 3), same(5, 3)});
  check_direct({{1, 1, 18}, axis(1, 1), axis(100, 32, 16)});
  check_direct({{1, 131, 90}, axis(20, 1), axis(21, 1)});
  check_direct({{1, 12, 80}, same(13, 3, 2), axis(16, 3, 1, 2, 2, 2)});
  check_direct({{2, 16, 64}, axis(9, 1, 2), axis(30, 1, 2)});
  check_direct({{1, 8, 64}, same(1, 3), same(20, 3)});
  check_direct({{0, 4, 4}, same(3, 3), same(3, 3)});
  check_direct({{1, 0, 4}, same(3, 3), same(3, 3)});
}

TEST_P(ConvKernels, SkipsTapsThatMeetOnlyPadding) {
  for (const int input : {0, 1, 2}) {
    check_direct({{2, 7, 16}, axis(1, 1), axis(input, 3, 2, 1, 1, 2)});
    check_direct({{1, 7, 16}, axis(input, 5, 1, 2, 5, 4), same(4, 3)});
    check_direct({{1, 7, 16}, axis(1, 1), axis(input + 4, 2, 9, 3, 2, 0)});
  }
}

TEST_P(ConvKernels, NarrowGroups) {
  for (const int64_t channels : {2, 3, 4, 8}) {
    for (const int64_t filters : {1, 4, 5, 8}) {
      const Problem problem({2, 7 * channels, 7 * filters, 7}, axis(1, 3, 1, 1, 1, 1),
                            same(57, 3, 2));
      problem.check(narrow_groups_conv, problem.by_tap());
    }
  }
}

void check_depthwise(int64_t channels, ConvAxis height, ConvAxis width) {
  const Problem problem({2, channels, channels, channels}, height, width);
  problem.check(depthwise_conv, problem.by_tap());
}

TEST_P(ConvKernels, Depthwise) {
  for (const int channels : {3, 16, 37}) {
    for (const int kernel : {2, 3, 5, 7}) {
      for (const int stride : {1, 2}) {
        check_depthwise(channels, same(4, kernel, stride), same(33, kernel, stride));
      }
    }
    check_depthwise(channels, axis(2, 3, 1, 1, 4, 3), axis(12, 3, 1, 1, 3, 4));
    check_depthwise(channels, axis(5, 1), axis(20, 5, 2, 1, 0, 1));
    check_depthwise(channels, axis(5, 3, 1, 3, 8, 2), axis(6, 3, 3, 2, 1, 7));
  }
  check_depthwise(130, axis(1, 1), same(500, 3));
}

void check_bottleneck(const Problem& first, int64_t kernel, int64_t stride, int threads) {
  const int64_t batch = first.p.shape.batch;
  const int64_t wide = first.filters;
  Problem middle({batch, wide, wide, wide}, same(first.p.height.output, kernel, stride),
                 same(first.p.width.output, kernel, stride));
  Problem last({batch, wide, 53}, axis(middle.p.height.output, 1), axis(middle.p.width.output, 1));
  const auto bias = random_floats(2 * wide);
  for (int64_t i = 0; i < std::ssize(middle.x); ++i) {
    middle.x[i] = std::clamp<float>(first.product(i / wide, i % wide) + bias[i % wide], 0, 2);
  }
  for (int64_t i = 0; i < std::ssize(last.x); ++i) {
    last.x[i] =
        std::clamp<float>(middle.product(i / wide, i % wide) + bias[wide + i % wide], -1, 1);
  }
  const Balanced expanding(first.w, first.taps * first.channels, wide);
  const Balanced projecting(last.w, wide, last.filters);
  const std::vector<float> w[] = {expanding.panels, middle.by_tap(), projecting.panels};
  const StagedOutput output(last.rows(), last.filters);
  const BottleneckConv call{first.p.shape,
                            first.p.height,
                            first.p.width,
                            first.p.x,
                            w[0].data(),
                            expanding.balance.data(),
                            &bias[0],
                            0,
                            2,
                            middle.p.height,
                            middle.p.width,
                            w[1].data(),
                            &bias[wide],
                            -1,
                            1,
                            last.filters,
                            w[2].data(),
                            projecting.balance.data()};
  with_context(threads, [&](Context& host) { bottleneck_conv(host, output.attach(call)); });
  output.expect(1e-4, [&](int64_t row, int64_t filter) { return last.product(row, filter); });
}

TEST_P(ConvKernels, Bottleneck) {
  check_bottleneck({{2, 8, 50}, axis(37, 1), axis(50, 1)}, 3, 1, 3);
  check_bottleneck({{2, 3, 32}, same(30, 3, 2), same(41, 3, 2), true}, 3, 2, 1);
  check_bottleneck({{1, 5, 19}, axis(23, 1), axis(9, 1)}, 5, 1, 1);
  check_bottleneck({{1, 5, 19}, axis(9, 1), axis(200, 1)}, 1, 3, 1);
}

// The factor of one tap in the transformed filter at one of n points.
double winograd_factor(int n, int point, int64_t tap, int64_t taps) {
  if (point == n - 1) return tap == taps - 1;
  const auto at = [&](int i) {
    return i == 0 ? 0 : winograd_point(n, (i - 1) / 2) * (i % 2 ? 1 : -1);
  };
  double factor = std::pow(at(point), tap);
  for (int other = 0; other < n - 1; ++other) factor /= other == point ? 1 : at(point) - at(other);
  return factor;
}

// `factor` takes the points of an axis, one of them, a tap and the taps.
template <class Weight, class Factor>
std::vector<Weight> transformed(const Problem& problem, int rows, int columns, Factor factor) {
  const int64_t width = problem.p.width.kernel;
  const int64_t strip = std::min(problem.filters, kStrip);
  Problem point_problem({1, problem.channels, strip}, axis(1, 1), axis(1, 1));
  std::vector<float>& matrix = point_problem.w;
  std::vector<Weight> packed;
  for (int64_t first = 0; first < problem.filters; first += strip) {
    for (int point = 0; point < rows * columns; ++point) {
      std::ranges::fill(matrix, 0);
      for (int64_t tap = 0; tap < problem.taps; ++tap) {
        const double both = factor(rows, point % rows, tap / width, problem.taps / width) *
                            factor(columns, point / rows, tap % width, width);
        for (int64_t i = 0; i < std::ssize(matrix); ++i) {
          if (first + i % strip >= problem.filters) continue;
          const int64_t row = tap * problem.channels + i / strip;
          matrix[i] +=
              static_cast<float>(both * problem.w[row * problem.filters + first + i % strip]);
        }
      }
      std::ranges::copy(point_problem.packed<Weight>(), std::back_inserter(packed));
    }
  }
  return packed;
}

// With infinities, which the clamp brings back to numbers. A NaN would fail the check.
void check_winograd(void (*kernel)(Context&, const Conv&), int rows, int columns,
                    Problem&& problem) {
  problem.x.front() = INFINITY;
  problem.x[problem.x.size() / 2 + 5] = -INFINITY;
  std::vector<int8_t> signs;
  for (int64_t filter = 0; filter < problem.filters; ++filter) {
    for (int64_t i = filter; i < std::ssize(problem.w); i += problem.filters) {
      signs.push_back(problem.w[i] < 0 ? -1 : 1);
    }
  }
  problem.check(kernel, transformed<float>(problem, rows, columns, winograd_factor), nullptr,
                signs.data());
}

TEST_P(ConvKernels, Winograd) {
  for (const int n : {4, 6}) {
    const auto kernel = n == 4 ? winograd_conv_2x2 : winograd_conv_4x4;
    check_winograd(kernel, n, n, {{2, 19, 21}, same(7, 3), axis(10, 3, 1, 1, 0, 2)});
    check_winograd(kernel, n, n, {{1, 16, 70}, same(30, 3), same(33, 3)});
    check_winograd(kernel, n, n, {{2, 16, 16}, axis(13, 3, 1, 2, 2, 2), axis(29, 3, 1, 3, 0, 1)});
  }
  for (const int kernel : {3, 5, 7}) {
    for (const int dilation : {1, 2, 12}) {
      check_winograd(winograd_conv_1d, 1, winograd_line_points(kernel),
                     {{2, 17, 35}, axis(2, 1), axis(233, kernel, 1, dilation, 9, 5)});
    }
  }
}

TEST_P(ConvKernels, BFloat16Winograd) {
  // Small whole numbers stay exact through the transforms.
  Problem problem({2, 38, 70}, same(7, 3), same(9, 3));
  for (std::vector<float>* values : {&problem.x, &problem.w}) {
    for (float& value : *values) value = std::round(value);
  }
  problem.check(bfloat16_winograd_conv, transformed<BFloat16>(problem, 4, 4, winograd_factor));
}

void check_integer_winograd(Problem&& problem) {
  check_integers(problem, integer_winograd_conv<uint8_t>, [&] {
    return transformed<int16_t>(problem, 6, 6, [](int, int point, int64_t tap, int64_t) {
      return kIntegerWinogradFactors[point][tap];
    });
  });
}

TEST_P(ConvKernels, IntegerWinograd) {
  check_integer_winograd({{2, 32, 33}, same(7, 3), axis(22, 3, 1, 1, 0, 2)});
  check_integer_winograd({{1, 50, 70}, same(30, 3), same(33, 3)});
}

}  // namespace
}  // namespace onnxc::cpu
