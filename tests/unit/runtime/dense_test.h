#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "each_isa_test.h"
#include "onnxc/cpu/packing.h"
#include "onnxc/definition.h"

// What the tests of the matmul, convolution and attention kernels share.
namespace onnxc::cpu {

// Runs `body` as the code of a model with no inputs or outputs.
inline void with_context(int threads, const std::function<void(Context&)>& body) {
  static const std::function<void(Context&)>* current;
  static const Definition definition{.execute = [](Context& host) { (*current)(host); }};
  current = &body;
  const onnxc_options options{.threads = threads};
  onnxc_model* model = nullptr;
  ASSERT_EQ(abi::create(definition, &options, &model), ONNXC_OK);
  EXPECT_EQ(abi::run(model, nullptr, 0, nullptr, 0), ONNXC_OK) << abi::error(model);
  abi::destroy(model);
}

inline std::vector<float> random_floats(int64_t count) {
  static std::minstd_rand generator(1);
  std::uniform_real_distribution<float> distribution(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(generator);
  return values;
}

// A dense b[depth, columns] in panels.
template <class T>
std::vector<T> in_panels(const T* b, int64_t depth, int64_t columns) {
  std::vector<T> packed((columns + kPanel - 1) / kPanel * kPanel * depth);
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t n = 0; n < columns; ++n) {
      packed[(n / kPanel * depth + k) * kPanel + n % kPanel] = b[k * columns + n];
    }
  }
  return packed;
}

// A dense b[depth, columns] balanced and in panels, with its Balance.
struct Balanced {
  Balanced(std::vector<float> b, int64_t depth, int64_t columns) : balance(2 * columns + depth) {
    float* energies = &balance[2 * columns];
    for (int64_t n = 0; n < columns; ++n) {
      const auto at = [&](int64_t k) -> float& { return b[k * columns + n]; };
      double squares = 0;
      for (int64_t k = 0; k < depth; ++k) squares += at(k) * at(k) / static_cast<double>(depth);
      balance[n] =
          static_cast<float>(std::exp2(std::round(std::log2(squares) / 2)) / kBalancedSize);
      for (int64_t k = 0; k < depth; ++k) {
        at(k) /= balance[n];
        energies[k] += at(k) * at(k);
      }
      for (int64_t k = 0; k + kPairPeriod <= depth; k += kPairPeriod) {
        balance[columns + n] += at(k + 3) * at(k + 4) - at(k) * at(k + 1);
      }
    }
    const float mean =
        std::accumulate(energies, energies + depth, 0.0f) / static_cast<float>(depth);
    for (int64_t k = 0; k < depth; ++k) energies[k] /= mean;
    panels = in_panels(b.data(), depth, columns);
  }

  std::vector<float> balance;
  std::vector<float> panels;
};

// An output of rows by columns that uses every stage after the product. Its epilogue negates, so
// an element that it misses or meets twice comes out wrong.
struct StagedOutput {
  StagedOutput(int64_t rows, int64_t columns)
      : columns(columns),
        bias(random_floats(columns)),
        addend(random_floats(rows * columns)),
        y(rows * columns, NAN) {}

  void operator()(int64_t row, int64_t row_end, int64_t column, int64_t column_end) const {
    for (; row < row_end; ++row) {
      for (int64_t n = column; n < column_end; ++n) y[row * columns + n] *= -1;
    }
  }

  template <class Parameters>
  Parameters attach(Parameters p) const {
    p.bias = bias.data();
    p.addend = addend.data();
    p.low = kLow;
    p.high = kHigh;
    p.y = y.data();
    p.epilogue = *this;
    return p;
  }

  void expect(double tolerance, const std::function<double(int64_t, int64_t)>& product) const {
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const double sum = product(i / columns, i % columns) + bias[i % columns] + addend[i];
      ASSERT_NEAR(y[i], -std::clamp<double>(sum, kLow, kHigh), tolerance)
          << "row " << i / columns << ", column " << i % columns;
    }
  }

  static constexpr float kLow = -9;
  static constexpr float kHigh = 12;
  int64_t columns;
  std::vector<float> bias;
  std::vector<float> addend;
  mutable std::vector<float> y;
};

}  // namespace onnxc::cpu
