#include "onnxc/scalar.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace onnxc {
namespace {

using scalar::cast;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A format as its specification describes it. Positive values rise with their code, up to
// `largest`.
struct Format {
  int sign_bit;
  int mantissa_bits;
  int bias;
  double largest;
  double overflow;  // what lies beyond
  bool has_minus_zero;

  double value(int code) const {
    const int exponent = code >> mantissa_bits;
    const int fraction = code - (exponent << mantissa_bits);
    if (exponent == 0) return std::ldexp(fraction, 1 - bias - mantissa_bits);
    return std::ldexp(fraction + (1 << mantissa_bits), exponent - bias - mantissa_bits);
  }
};

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

template <class T>
double decoded(int code) {
  return cast<double>(T{{static_cast<decltype(T::bits)>(code)}});
}

template <class T, class Source>
void expect_rounding(const Format& format, Source x, double expected) {
  if (expected > format.largest) expected = format.overflow;
  ASSERT_PRED2(same, cast<double>(cast<T>(x)), expected) << x;
  const double negated = expected == 0 && !format.has_minus_zero ? 0 : -expected;
  ASSERT_PRED2(same, cast<double>(cast<T>(-x)), negated) << -x;
}

// Rounding changes only at the midpoint between two neighbours, so these cover every source value.
template <class T, class Source>
void expect_rounding_between(const Format& format, int code) {
  const double low = format.value(code);
  const double high = format.value(code + 1);
  const auto middle = static_cast<Source>((low + high) / 2);
  expect_rounding<T>(format, static_cast<Source>(low), low);
  expect_rounding<T>(format, std::nextafter(static_cast<Source>(low), middle), low);
  expect_rounding<T>(format, std::nextafter(middle, Source{0}), low);
  expect_rounding<T>(format, middle, code % 2 == 0 ? low : high);
  expect_rounding<T>(format, std::nextafter(middle, static_cast<Source>(kInfinity)), high);
}

template <class T>
void expect_format(const Format& format) {
  int code = 0;
  for (; format.value(code) <= format.largest; ++code) {
    ASSERT_EQ(decoded<T>(code), format.value(code));
    const double negated = code == 0 && !format.has_minus_zero ? kNan : -format.value(code);
    ASSERT_PRED2(same, decoded<T>(code | format.sign_bit), negated);
    expect_rounding_between<T, float>(format, code);
    expect_rounding_between<T, double>(format, code);
    if (testing::Test::HasFailure()) return;
  }
  if (code < format.sign_bit) {
    EXPECT_PRED2(same, decoded<T>(code), format.overflow);
  }
  while (++code < format.sign_bit) ASSERT_TRUE(std::isnan(decoded<T>(code)));
  expect_rounding<T>(format, 1e300, kInfinity);
  expect_rounding<T>(format, static_cast<float>(kInfinity), kInfinity);
  EXPECT_PRED2(same, cast<double>(cast<T>(kNan)), std::isfinite(format.overflow) ? 0 : kNan);
}

TEST(NarrowFloat, Float16) { expect_format<Float16>({0x8000, 10, 15, 65504, kInfinity, true}); }
TEST(NarrowFloat, BFloat16) {
  expect_format<BFloat16>({0x8000, 7, 127, 0x1.FEp127, kInfinity, true});
}
TEST(NarrowFloat, E4M3FN) { expect_format<Float8E4M3FN>({0x80, 3, 7, 448, kNan, true}); }
TEST(NarrowFloat, E4M3FNUZ) { expect_format<Float8E4M3FNUZ>({0x80, 3, 8, 240, kNan, false}); }
TEST(NarrowFloat, E5M2) { expect_format<Float8E5M2>({0x80, 2, 15, 57344, kInfinity, true}); }
TEST(NarrowFloat, E5M2FNUZ) { expect_format<Float8E5M2FNUZ>({0x80, 2, 16, 57344, kNan, false}); }
TEST(NarrowFloat, E2M1) { expect_format<Float4E2M1>({0x8, 1, 1, 6, 6, true}); }

TEST(NarrowFloat, E8M0) {
  for (int code = 0; code < 255; ++code) {
    const double value = std::ldexp(1.0, code - 127);
    ASSERT_EQ(cast<double>(Float8E8M0{static_cast<uint8_t>(code)}), value);
    ASSERT_EQ(cast<Float8E8M0>(static_cast<float>(value)).bits, code);
    ASSERT_EQ(cast<Float8E8M0>(value * 1.49).bits, code);
    ASSERT_EQ(cast<Float8E8M0>(value * 1.5).bits, code + 1);
  }
  for (const double outside : {0.0, 1e-40, kInfinity, kNan}) {
    EXPECT_TRUE(std::isnan(cast<float>(cast<Float8E8M0>(outside))));
  }
}

TEST(NarrowFloat, LargeIntegersRoundOnce) {
  const int64_t tie = (int64_t{1} << 60) + (int64_t{1} << 52);
  EXPECT_EQ(cast<double>(cast<BFloat16>(tie)), 0x1p60);
  EXPECT_EQ(cast<double>(cast<BFloat16>(tie + 1)), 0x1.02p60);
  EXPECT_EQ(cast<double>(cast<BFloat16>(-tie - 1)), -0x1.02p60);
}

TEST(Scalar, NarrowIntegersKeepTheLowBits) {
  EXPECT_EQ(cast<int>(cast<Int4>(-9.0F)), 7);
  EXPECT_EQ(cast<int>(cast<Int4>(8)), -8);
  EXPECT_EQ(cast<int>(cast<UInt4>(-1)), 15);
  EXPECT_EQ(cast<int>(cast<Int2>(cast<UInt2>(7))), -1);
  EXPECT_EQ(scalar::bit_cast<UInt4>(cast<Int4>(-2)).value, 14);
}

TEST(Scalar, FloatsBecomeIntegersWhateverTheirValue) {
  EXPECT_EQ(cast<int32_t>(-2.9F), -2);
  EXPECT_EQ(cast<int32_t>(kNan), 0);
  EXPECT_EQ(cast<int32_t>(0x1p31F), INT32_MAX);
  EXPECT_EQ(cast<int64_t>(-kInfinity), INT64_MIN);
  EXPECT_EQ(cast<uint32_t>(4e9F), 4000000000U);
  EXPECT_EQ(cast<uint64_t>(0x1p63F), uint64_t{1} << 63);
  EXPECT_EQ(cast<uint64_t>(1e30), UINT64_MAX);
  EXPECT_EQ(cast<uint8_t>(-1.0F), 255);
  EXPECT_TRUE(cast<bool>(kNan));
  EXPECT_FALSE(cast<bool>(-0.0F));
}

TEST(Scalar, IntegerDivisionIsTotal) {
  for (int a = -128; a < 128; ++a) {
    for (int b = -128; b < 128; ++b) {
      const int floored = b == 0 ? 0 : static_cast<int>(std::floor(static_cast<double>(a) / b));
      ASSERT_EQ(scalar::div<int8_t>(a, b), static_cast<int8_t>(b == 0 ? 0 : a / b));
      ASSERT_EQ(scalar::rem<int8_t>(a, b), b == 0 ? 0 : a % b);
      ASSERT_EQ(scalar::floor_div<int8_t>(a, b), static_cast<int8_t>(floored));
      ASSERT_EQ(scalar::floor_mod<int8_t>(a, b), b == 0 ? 0 : a - floored * b);
    }
  }
  EXPECT_EQ(scalar::div<int64_t>(INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(scalar::rem<int64_t>(INT64_MIN, -1), 0);
}

TEST(Scalar, IntegersWrap) {
  EXPECT_EQ(scalar::add(INT32_MAX, 1), INT32_MIN);
  EXPECT_EQ(scalar::abs(INT32_MIN), INT32_MIN);
  EXPECT_EQ(scalar::mul<uint16_t>(65535, 65535), 1);
  EXPECT_EQ(scalar::shift_left<uint32_t>(1, 32), 0U);
  EXPECT_EQ(scalar::shift_right<int32_t>(-8, 99), -1);
}

TEST(Scalar, IntegerPowersAreExact) {
  EXPECT_EQ(scalar::pow<int64_t>(3, 39), 4052555153018976267);
  EXPECT_EQ(scalar::pow(0, 0), 1);
  EXPECT_EQ(scalar::pow(2, -1), 0);
  EXPECT_EQ(scalar::pow(-1, -3), -1);
}

TEST(Scalar, MinAndMaxKeepNan) {
  for (const auto extreme : {scalar::min<double>, scalar::max<double>}) {
    EXPECT_TRUE(std::isnan(extreme(kNan, 1)));
    EXPECT_TRUE(std::isnan(extreme(1, kNan)));
  }
}

TEST(Scalar, SigmoidKeepsSmallResults) {
  EXPECT_FLOAT_EQ(scalar::sigmoid(-80.0F), std::exp(-80.0F));
  EXPECT_EQ(scalar::sigmoid(kInfinity), 1);
}

TEST(Scalar, StringsCompareByContent) {
  EXPECT_TRUE(scalar::equal(String{"abc", 2}, String{"abd", 2}));
  EXPECT_TRUE(scalar::not_equal(String{"abc", 3}, String{"abd", 3}));
  EXPECT_TRUE(scalar::not_equal(String{"abc", 3}, String{"abc", 2}));
}

}  // namespace
}  // namespace onnxc
