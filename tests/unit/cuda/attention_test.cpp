#include <algorithm>
#include <cfloat>

#include "device_test.h"
#include "onnxc/cuda/products.cuh"

namespace onnxc::cuda {
namespace {

ONNXC_ON_EACH_PATH(GpuAttention);

// Operands are [batch, positions, heads, width], and the bias is [batch, queries, keys].
template <class T>
struct Problem {
  Problem(Extents sizes, bool tf32) {
    const int64_t* size = sizes.begin();
    p = {size[0], size[1], size[2], size[3], size[4], size[5]};
    attended = p.keys;
    p.scale = 2 / std::sqrt(static_cast<float>(p.key_width));
    p.tf32 = tf32;
    q = operand(p.q, p.queries, p.key_width);
    k = operand(p.k, p.keys, p.key_width);
    v = operand(p.v, p.keys, p.value_width);
    p.bias = {.strides = {p.queries * p.keys, 0, p.keys, 1}};
    bias = random_numbers<float>(p.batch * p.queries * p.keys, 2);
  }

  std::vector<T> operand(Strided<T, 4>& view, int64_t positions, int64_t width) const {
    view = {.strides = {positions * p.heads * width, width, p.heads * width, 1}};
    return random_numbers<T>(p.batch * view.strides[0]);
  }

  // The other keys hold NaN.
  Problem& attending_to(int64_t keys) {
    attended = keys;
    const auto spoil = [&]<class U>(std::vector<U>& numbers, int64_t per_key) {
      for (int64_t i = 0; i < std::ssize(numbers); ++i) {
        if (i / per_key % p.keys >= keys) numbers[i] = scalar::cast<U>(NAN);
      }
    };
    spoil(k, p.heads * p.key_width);
    spoil(v, p.heads * p.value_width);
    spoil(bias, 1);
    return *this;
  }

  // `row` counts through y.
  void append_result(int64_t row, std::vector<double>& y) const {
    const int64_t query = row / p.heads;
    std::vector<double> sums(p.value_width);
    double total = 0;
    for (int64_t key = 0; key < attended; ++key) {
      const int64_t key_row = (query / p.queries * p.keys + key) * p.heads + row % p.heads;
      double score = 0;
      for (int64_t i = 0; i < p.key_width; ++i) {
        score += wide(q[row * p.key_width + i]) * wide(k[key_row * p.key_width + i]);
      }
      const double weight = std::exp(score * p.scale + bias[query * p.keys + key]);
      total += weight;
      for (int64_t i = 0; i < p.value_width; ++i) {
        sums[i] += weight * wide(v[key_row * p.value_width + i]);
      }
    }
    const bool is_void = total == 0 && (p.zeroes_nan_rows || attended == 0);
    for (const double sum : sums) y.push_back(is_void ? 0 : sum / total);
  }

  void check(size_t offset = 0) {
    std::vector<double> expected;
    for (int64_t row = 0; row < p.batch * p.queries * p.heads; ++row) append_result(row, expected);
    const auto run = [&](Context& device) {
      const DeviceArray<T> operands[] = {DeviceArray(device, q, offset), DeviceArray(device, k),
                                         DeviceArray(device, v, offset)};
      const DeviceArray mask(device, bias);
      const DeviceArray<T> y(device, std::ssize(expected));
      p.q.data = operands[0].data();
      p.k.data = operands[1].data();
      p.v.data = operands[2].data();
      p.bias.data = mask.data();
      p.y = y.data();
      const DeviceArray count(device, std::vector{attended});
      p.valid_keys = attended < p.keys ? count.data() : nullptr;
      attend(device, p);
      EXPECT_TRUE(y.is_near(expected, 3 * rounding_error<T>(p.tf32) + 1e-6))
          << p.queries << " queries, " << p.keys << " keys, width " << p.key_width;
    };
    EXPECT_EQ(run_on_device(run), "");
  }

  Attention<T> p;
  int64_t attended;
  std::vector<T> q;
  std::vector<T> k;
  std::vector<T> v;
  std::vector<float> bias;
};

TEST_P(GpuAttention, RaggedSizes) {
  for_each_format([]<class T>(bool tf32) {
    Problem<T>({2, 3, 19, 150, 32, 32}, tf32).check();
    Problem<T>({1, 2, 1, 37, 64, 40}, tf32).check();
    Problem<T>({1, 2, 33, 1, 100, 128}, tf32).check();
    Problem<T>({1, 2, 70, 300, 128, 96}, tf32).check();
    Problem<T>({2, 1, 40, 52, 32, 32}, tf32).check();
    Problem<T>({2, 1, 5, 0, 8, 8}, tf32).check();
  });
}

TEST_P(GpuAttention, EnoughHeadsToFillTheGpu) {
  for_each_format([]<class T>(bool tf32) { Problem<T>({9, 10, 70, 41, 8, 4}, tf32).check(); });
}

TEST_P(GpuAttention, SeveralRoundsOfKeysInAStage) {
  for_each_format([]<class T>(bool tf32) { Problem<T>({4, 34, 33, 171, 8, 8}, tf32).check(); });
}

TEST_P(GpuAttention, UnalignedOperands) {
  for_each_format([]<class T>(bool tf32) {
    Problem<T>({2, 2, 7, 9, 5, 3}, tf32).check();
    Problem<T>({2, 2, 17, 9, 16, 16}, tf32).check(1);
  });
}

TEST_P(GpuAttention, FewQueries) {
  for_each_format([]<class T>(bool tf32) {
    Problem<T>({1, 2, 1, 1100, 128, 100}, tf32).check();
    Problem<T>({2, 3, 4, 70, 24, 64}, tf32).check();
    Problem<T>({30, 10, 1, 9, 4, 3}, tf32).check();
  });
}

TEST_P(GpuAttention, RoomBeyondTheValidKeys) {
  for_each_format([]<class T>(bool tf32) {
    for (const int64_t keys : {0, 1, 33, 128, 299}) {
      Problem<T>({2, 2, 1, 300, 64, 64}, tf32).attending_to(keys).check();
      Problem<T>({1, 2, 40, 300, 5, 12}, tf32).attending_to(keys).check();
    }
  });
}

TEST_P(GpuAttention, MaskedKeysAndQueries) {
  static constexpr int kKeys = 140;
  for_each_format([]<class T>(bool tf32) {
    for (const bool zeroes_nan_rows : {false, true}) {
      for (const int64_t queries : {4, 12}) {
        Problem<T> problem({1, 2, queries, kKeys, 64, 16}, tf32);
        problem.p.zeroes_nan_rows = zeroes_nan_rows;
        // The first query sees no key, and the second only the last.
        std::fill_n(problem.bias.begin(), 2 * kKeys - 1, -INFINITY);
        problem.check();
      }
    }
  });
}

// A key that no query looks at holds a mask's value, and so does its value.
TEST_P(GpuAttention, HugeOperandsStayFinite) {
  constexpr int kWidth = 16;
  for (const bool tf32 : {false, true}) {
    Problem<float> problem({1, 1, 4, 9, kWidth, kWidth}, tf32);
    for (int query = 0; query < 4; ++query) problem.q[query * kWidth] = 0.5;
    problem.q[1] = problem.k[0] = problem.v[3] = -FLT_MAX;
    for (int key = 0; key < 9; ++key) problem.k[key * kWidth + 1] = 0;
    problem.check();
  }
}

}  // namespace
}  // namespace onnxc::cuda
