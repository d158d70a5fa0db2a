#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "onnxc/cuda/context.h"
#include "onnxc/definition.h"
#include "onnxc/scalar.h"

// What the tests of the GPU's kernels share.
namespace onnxc::cuda {

// Each test runs with all that the GPU has, and again with only what compute capability 7.5 has.
class DeviceTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) GTEST_SKIP() << "no GPU";
    setenv("ONNXC_MAX_CUDA_CAPABILITY", GetParam(), 1);
  }
};

#define ONNXC_ON_EACH_PATH(suite) \
  using suite = DeviceTest;       \
  INSTANTIATE_TEST_SUITE_P(Capability, suite, testing::Values("999", "75"))

// Runs `body` as the code of a model with no inputs or outputs, and returns its error.
inline std::string run_on_device(const std::function<void(Context&)>& body,
                                 std::span<const std::byte> weights = {}) {
  static const std::function<void(Context&)>* current;
  current = &body;
  const Definition definition{
      .weights = reinterpret_cast<const char*>(weights.data()),
      .weight_bytes = weights.size(),
      .create_backend = [](onnxc::Context& host, const onnxc_options& options) {
        return create_backend(
            host, options, [](onnxc::Context& /*host*/, Context& device) { (*current)(device); });
      }};
  onnxc_model* model = nullptr;
  if (abi::create(definition, nullptr, &model) == ONNXC_OK) abi::run(model, nullptr, 0, nullptr, 0);
  std::string error = abi::error(model);
  abi::destroy(model);
  return error;
}

template <class T>
std::vector<T> random_numbers(int64_t count, double limit = 1) {
  static std::minstd_rand generator(1);
  std::uniform_real_distribution<double> distribution(-limit, limit);
  std::vector<T> numbers(count);
  for (T& number : numbers) number = scalar::cast<T>(distribution(generator));
  return numbers;
}

template <class T>
double wide(T number) {
  return scalar::cast<double>(number);
}

// A copy on the device, which starts `offset` elements past an aligned address.
template <class T>
class DeviceArray {
 public:
  DeviceArray(Context& device, const std::vector<T>& numbers, size_t offset = 0)
      : device_(device),
        count_(numbers.size()),
        memory_(allocate((offset + count_) * sizeof(T))),
        data_(static_cast<T*>(memory_.get()) + offset) {
    device.upload(data_, numbers.data(), count_ * sizeof(T));
  }
  DeviceArray(Context& device, int64_t count) : DeviceArray(device, std::vector<T>(count)) {
    fill_with_nan();
  }

  T* data() const { return data_; }

  void fill_with_nan() const {
    check(cudaMemsetAsync(data_, 0xFF, count_ * sizeof(T), device_.stream()), "filling");
  }

  // `tolerance` is absolute, but relative for numbers near the largest float. Numbers that are not
  // finite must be the same.
  testing::AssertionResult is_near(const std::vector<double>& expected, double tolerance) const {
    constexpr double kHuge = 1e30;
    std::vector<T> numbers(count_);
    device_.download(numbers.data(), data_, count_ * sizeof(T));
    for (size_t i = 0; i < count_; ++i) {
      const double actual = wide(numbers[i]);
      const double error =
          std::abs(expected[i]) > kHuge ? actual / expected[i] - 1 : actual - expected[i];
      if (std::abs(error) <= tolerance || actual == expected[i]) continue;
      if (std::isnan(actual) && std::isnan(expected[i])) continue;
      return testing::AssertionFailure() << "element " << i << " of " << count_ << " is " << actual
                                         << ", expected " << expected[i] << " +- " << tolerance;
    }
    return testing::AssertionSuccess();
  }

 private:
  Context& device_;
  size_t count_;
  DeviceMemory memory_;
  T* data_;
};

// The relative error of rounding one number.
template <class T>
double rounding_error(bool tf32 = false) {
  if constexpr (scalar::IsNarrowFloat<T>) return std::ldexp(1, -1 - T::kMantissaBits);
  return std::ldexp(1, std::is_same_v<T, double> ? -53 : tf32 ? -11 : -24);
}

// Calls body.template operator()<T>(tf32) for each way to store and multiply.
template <class Body>
void for_each_format(const Body& body) {
  const auto run = [&]<class T>(const char* name, T /*type*/, bool tf32) {
    SCOPED_TRACE(name);
    body.template operator()<T>(tf32);
  };
  run("fp32", float{}, false);
  run("tf32", float{}, true);
  run("fp16", Float16{}, false);
  run("bf16", BFloat16{}, false);
}

}  // namespace onnxc::cuda
