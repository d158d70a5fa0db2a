#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "each_isa_test.h"
#include "onnxc/cpu/each_isa.h"
#include "onnxc/scalar.h"

// X(function, its value in double)
#define ONNXC_FUNCTIONS(X)           \
  X(exp, std::exp(x))                \
  X(expm1, std::expm1(x))            \
  X(log, std::log(x))                \
  X(log1p, std::log1p(x))            \
  X(sigmoid, 1 / (1 + std::exp(-x))) \
  X(tanh, std::tanh(x))              \
  X(erf, std::erf(x))                \
  X(sin, std::sin(x))                \
  X(cos, std::cos(x))                \
  X(atan, std::atan(x))              \
  X(asin, std::asin(x))              \
  X(acos, std::acos(x))              \
  X(round, std::nearbyint(x))        \
  X(floor, std::floor(x))            \
  X(ceil, std::ceil(x))

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#define ONNXC_X(name, reference)                                       \
  void map_##name(float* x, int64_t n) {                               \
    for (int64_t i = 0; i < n; i += simd::kLanes) {                    \
      simd::store(x + i, simd::name(simd::load(x + i, n - i)), n - i); \
    }                                                                  \
  }
ONNXC_FUNCTIONS(ONNXC_X)
#undef ONNXC_X

template <class From, class To>
void convert(const From* from, To* to, int64_t n) {
  for (int64_t i = 0; i < n; i += simd::kLanes) {
    simd::store(to + i, simd::load(from + i, n - i), n - i);
  }
}

void gather(const float* from, int64_t stride, float* to, int64_t n) {
  for (int64_t i = 0; i < n; i += simd::kLanes) {
    simd::store(to + i, simd::load_strided(from + i * stride, stride, n - i), n - i);
  }
}

// `n` is a multiple of 64.
template <class T>
void quantize_both_ways(const float* x, int64_t n, float zero, T* singly, T* by_fours) {
  for (int64_t i = 0; i < n; i += 4 * simd::kLanes) {
    simd::Float four[4];
    for (int k = 0; k < 4; ++k) {
      four[k] = simd::load(x + i + k * simd::kLanes);
      simd::store(singly + i + k * simd::kLanes, simd::quantize<T>(four[k], zero));
    }
    simd::store_quantized(by_fours + i, four, zero);
  }
}

float smaller(float a, float b) {
  return simd::reduce_min(simd::select(simd::first(1), simd::min(simd::splat(a), simd::splat(b)),
                                       simd::splat(INFINITY)));
}

float larger(float a, float b) {
  return simd::reduce_max(simd::select(simd::first(1), simd::max(simd::splat(a), simd::splat(b)),
                                       simd::splat(-INFINITY)));
}

bool differ(float a, float b) { return simd::any(simd::not_equal(simd::splat(a), simd::splat(b))); }

float product_of_first(int count) {
  return simd::reduce_mul(simd::select(simd::first(count), simd::iota(2), simd::splat(1)));
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

ONNXC_TEST_EACH_ISA(Simd);

// Floats of every magnitude, and those where a function changes its behaviour.
std::vector<float> sample_floats() {
  std::vector<float> values = {0.0f, -0.0f, 1, -1, 0.5f, 2.5f, INFINITY, -INFINITY, NAN};
  for (uint64_t bits = 0; bits < (1ull << 32); bits += 30011) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -11000; i < 11000; ++i) values.push_back(static_cast<float>(i) * 0.01f);
  for (int i = 0; i < 20000; ++i) values.push_back(static_cast<float>(i * M_PI_2));
  return values;
}

void expect_close(void (*function)(float*, int64_t), double (*reference)(double)) {
  const std::vector<float> inputs = sample_floats();
  std::vector<float> outputs = inputs;
  function(outputs.data(), std::ssize(outputs));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double exact = reference(inputs[i]);
    const float nearest = static_cast<float>(exact);
    if (std::isnan(nearest)) {
      ASSERT_TRUE(std::isnan(outputs[i])) << "at " << inputs[i];
    } else if (std::isinf(nearest)) {
      ASSERT_EQ(outputs[i], nearest) << "at " << inputs[i];
    } else {
      const float ulp = std::abs(nearest) - std::nextafter(std::abs(nearest), -1.0f);
      ASSERT_NEAR(outputs[i], exact, 4.0 * ulp) << "at " << inputs[i];
    }
  }
}

#define ONNXC_X(name, reference)                                                  \
  TEST_P(Simd, name##_is_within_4_ulp) {                                          \
    expect_close(ONNXC_DISPATCH(map_##name), [](double x) { return reference; }); \
  }
ONNXC_FUNCTIONS(ONNXC_X)
#undef ONNXC_X

template <class T>
void expect_round_trip(T start) {
  for (int n = 1; n <= 35; ++n) {
    std::vector<T> integers(n);
    std::iota(integers.begin(), integers.end(), start);
    std::vector<float> floats(n + 1, -0.5f);
    ONNXC_DISPATCH(convert<T, float>)(integers.data(), floats.data(), n);
    EXPECT_EQ(floats[n - 1], start + n - 1);
    EXPECT_EQ(floats[n], -0.5f);
    std::vector<T> back(n + 1, 7);
    ONNXC_DISPATCH(convert<float, T>)(floats.data(), back.data(), n);
    integers.push_back(7);
    EXPECT_EQ(back, integers);
  }
}

TEST_P(Simd, IntegersRoundTripAtEveryLength) {
  expect_round_trip<int8_t>(-128);
  expect_round_trip<uint8_t>(220);
  expect_round_trip<int32_t>(-100000);
}

template <class Half>
void expect_scalar_conversions() {
  std::vector<Half> all(1 << 16);
  for (size_t bits = 0; bits < all.size(); ++bits) all[bits].bits = static_cast<uint16_t>(bits);
  std::vector<float> floats(all.size());
  ONNXC_DISPATCH(convert<Half, float>)(all.data(), floats.data(), std::ssize(all));
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  for (size_t k = 0; k < all.size(); ++k)
    ASSERT_PRED2(same, floats[k], scalar::cast<float>(all[k]));

  // Ties, their neighbours, and the largest numbers.
  for (size_t k = 1; k < all.size(); ++k) {
    const float tie = floats[k - 1] / 2 + floats[k] / 2;
    floats.insert(floats.end(), {tie, std::nextafter(tie, 0.0f), std::nextafter(tie, 2 * tie)});
  }
  floats.insert(floats.end(), {65519, 65520, -1e30f, std::numeric_limits<float>::max()});
  std::vector<Half> rounded(floats.size());
  ONNXC_DISPATCH(convert<float, Half>)(floats.data(), rounded.data(), std::ssize(floats));
  for (size_t k = 0; k < floats.size(); ++k) {
    ASSERT_PRED2(same, scalar::cast<float>(rounded[k]),
                 scalar::cast<float>(scalar::cast<Half>(floats[k])));
  }
}

TEST_P(Simd, HalvesConvertAsScalarsDo) {
  expect_scalar_conversions<Float16>();
  expect_scalar_conversions<BFloat16>();
}

template <class T>
void expect_exact_quantizing(float zero) {
  std::vector<float> x = sample_floats();
  for (int i = -600; i < 600; ++i) x.push_back(static_cast<float>(i) / 2);
  x.resize((x.size() / 64 + 1) * 64);
  std::vector<T> singly(x.size()), by_fours(x.size());
  ONNXC_DISPATCH(quantize_both_ways<T>)(x.data(), std::ssize(x), zero, singly.data(),
                                        by_fours.data());
  for (size_t i = 0; i < x.size(); ++i) {
    const float steps = std::isnan(x[i]) ? 0 : std::nearbyint(x[i]) + zero;
    const auto expected = static_cast<T>(
        std::clamp<float>(steps, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    ASSERT_EQ(singly[i], expected) << "at " << x[i];
    ASSERT_TRUE(by_fours[i] == expected || !(std::abs(x[i]) < 0x1p31f)) << "at " << x[i];
  }
}

TEST_P(Simd, QuantizesExactly) {
  for (const float zero : {0.0f, 1.0f, 128.0f, 255.0f}) expect_exact_quantizing<uint8_t>(zero);
  for (const float zero : {0.0f, -128.0f, 127.0f}) expect_exact_quantizing<int8_t>(zero);
}

TEST_P(Simd, LoadsWithAnyStride) {
  std::vector<float> source(200);
  std::iota(source.begin(), source.end(), 0.0f);
  for (const int stride : {-2, 0, 1, 2, 3}) {
    std::vector<float> result(21);
    ONNXC_DISPATCH(gather)(&source[100], stride, result.data(), 21);
    for (int i = 0; i < 21; ++i) EXPECT_EQ(result[i], 100 + i * stride);
  }
}

TEST_P(Simd, ComparisonsKeepNan) {
  EXPECT_EQ(ONNXC_DISPATCH(smaller)(1, 2), 1);
  EXPECT_EQ(ONNXC_DISPATCH(larger)(1, 2), 2);
  for (const auto function : {ONNXC_DISPATCH(smaller), ONNXC_DISPATCH(larger)}) {
    EXPECT_TRUE(std::isnan(function(NAN, 1)));
    EXPECT_TRUE(std::isnan(function(1, NAN)));
  }
  EXPECT_TRUE(ONNXC_DISPATCH(differ)(NAN, NAN));
  EXPECT_FALSE(ONNXC_DISPATCH(differ)(1, 1));
}

TEST_P(Simd, MultipliesLanes) { EXPECT_EQ(ONNXC_DISPATCH(product_of_first)(3), 24); }

}  // namespace
}  // namespace onnxc::cpu
#endif
