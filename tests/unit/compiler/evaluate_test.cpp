#include "compiler/ir/evaluate.h"

#include <gtest/gtest.h>

#include <numeric>

#include "compiler/ir/tensor_ops.h"

namespace onnxc::ir {
namespace {

class Evaluate : public testing::Test {
 protected:
  // 0, 1, 2 and so on.
  static Tensor counting(const std::vector<int64_t>& shape) {
    std::vector<float> values(Constant{kFloat32, shape}.count());
    std::iota(values.begin(), values.end(), 0.0F);
    return constant_tensor(Constant::copy_of(kFloat32, shape, values.data()));
  }

  static Tensor integers(const std::vector<int64_t>& values) {
    return constant_tensor(Constant::copy_of(kInt64, {std::ssize(values)}, values.data()));
  }

  template <class T = float>
  static std::vector<T> tabulate(const Shape& shape, Formula formula) {
    const Index variables = new_variables(shape);
    const Constant result = evaluate(variables, formula(variables));
    return {result.elements<T>().begin(), result.elements<T>().end()};
  }

  Program program_{Options{}};
  Insertion insertion_{program_.body};
};

TEST_F(Evaluate, PacksPanelsWithZeroPadding) {
  const Tensor w = counting({70, 101});
  const auto packed = tabulate({3, 101, 32}, [&](const Index& i) {
    const Expr row = i[0] * 32 + i[2];
    return select(row < 70, w(row, i[1]), cast(0.0, kFloat32));
  });
  for (int n = 0; n < 3 * 101 * 32; ++n) {
    const int row = n / (101 * 32) * 32 + n % 32;
    ASSERT_EQ(packed[n], row < 70 ? row * 101 + n / 32 % 101 : 0) << n;
  }
}

TEST_F(Evaluate, ReadsThroughDivisionsAndFlatOffsets) {
  const Tensor x = counting({50, 61});
  const auto y = tabulate({3050}, [&](const Index& i) {
    return x(i[0] % 50, i[0] / 50) - load_flat(x.value(), 3049 - i[0]);
  });
  for (int n = 0; n < 3050; ++n) ASSERT_EQ(y[n], n % 50 * 61 + n / 50 - (3049 - n)) << n;
}

TEST_F(Evaluate, NestsReductions) {
  const Tensor x = counting({40, 30, 3});
  const auto y = tabulate({40}, [&](const Index& i) {
    return reduce(Primitive::kMax, Shape{30}, [&](const Index& j) {
      return sum({3}, [&](const Index& k) { return x(i[0], j[0], k[0]); });
    });
  });
  for (int n = 0; n < 40; ++n) ASSERT_EQ(y[n], 3 * (n * 90 + 88));
}

TEST_F(Evaluate, SumsFloatsInDouble) {
  const Tensor x = counting({2, 100'001});
  const auto y = tabulate({2}, [&](const Index& i) {
    return sum({100'001}, [&](const Index& k) { return x(i[0], k[0]); });
  });
  EXPECT_EQ(y, (std::vector<float>{5'000'050'000.0F, 15'000'250'001.0F}));
}

TEST_F(Evaluate, ReducesOverExtentsThatDependOnTheIndex) {
  const Tensor x = counting({100});
  const auto y = tabulate(
      {100}, [&](const Index& i) { return sum({i[0]}, [&](const Index& k) { return x(k[0]); }); });
  for (int n = 0; n < 100; ++n) ASSERT_EQ(y[n], n * (n - 1) / 2);
}

TEST_F(Evaluate, ChecksOnlyTheChosenSide) {
  const Tensor x = counting({100});
  const Tensor indices = integers({-1, 1000, 7});
  const auto gather = [&](const Index& i) { return x(checked(indices(i), 100, "the node")); };
  const auto y = tabulate({3}, [&](const Index& i) {
    return select(indices(i) < 100, gather(i), cast(-5.0, kFloat32));
  });
  EXPECT_EQ(y, (std::vector<float>{99, -5, 7}));
  EXPECT_THROW(tabulate({3}, gather), CompileError);
}

TEST_F(Evaluate, WrapsNarrowIntegers) {
  const Tensor x = integers({100, -100, 3});
  const auto y = tabulate<int8_t>(
      {3}, [&](const Index& i) { return (cast(x(i), kInt8) + cast(x(i), kInt8)) / 2; });
  EXPECT_EQ(y, (std::vector<int8_t>{-28, 28, 3}));
}

TEST_F(Evaluate, OwnsTheStringsItPicks) {
  const Tensor words = constant_tensor(Constant::of_strings({2}, {"", "a longer word"}));
  const Index i = new_variables({2});
  const Constant reversed = evaluate(i, words(1 - i[0]));
  const String first = reversed.elements<String>()[0];
  EXPECT_EQ(std::string(first.data, first.size), "a longer word");
  EXPECT_NE(first.data, words->constant->elements<String>()[1].data);
}

TEST_F(Evaluate, ConvertsScalars) {
  EXPECT_EQ(convert({kFloat64, 0, 2049}, kFloat16).real, 2048);
  EXPECT_EQ(convert({kUInt64, -1}, kFloat64).real, 0x1p64);
  EXPECT_EQ(evaluate(Primitive::kLess, {kUInt64, 1}, {kUInt64, -1}).integer, 1);
  EXPECT_EQ(evaluate(Primitive::kAdd, {kUInt8, 200}, {kUInt8, 100}).integer, 44);
}

}  // namespace
}  // namespace onnxc::ir
