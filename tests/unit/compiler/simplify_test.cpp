#include <random>

#include "compiler/ir/evaluate.h"
#include "program_test.h"

namespace onnxc::ir {
namespace {

class Simplify : public ProgramTest {
 protected:
  const Expr n = new_size("n");
  const Expr m = new_size("m");
};

TEST_F(Simplify, EqualPolynomialsAreOneExpression) {
  EXPECT_EQ((n + 1) * (m - 2), m * n - 2 * n + m - 2);
  EXPECT_EQ(to_string((n + m) - m + 3 - 4), "n - 1");
  EXPECT_EQ(n * 12 * m / (m * 4), 3 * n);
}

TEST_F(Simplify, HalvedSizesStayOneQuotient) {
  const auto halved = [](Expr size) { return floor_div(size + 1, 2); };
  EXPECT_EQ(halved(halved(halved(n))), floor_div(n + 7, 8));
  EXPECT_TRUE(proven(halved(halved(n)) * halved(m) >= 0));
}

TEST_F(Simplify, UndoesReshapes) {
  const Shape shape = {n, 12, m};
  const Index index = new_variables(shape);
  EXPECT_EQ(unflatten(flatten(index, shape), shape), index);
  const Expr offset = new_variable(product(shape));
  EXPECT_EQ(flatten(unflatten(offset, shape), shape), offset);
}

TEST_F(Simplify, ProvesOnlyWhatHoldsForEverySize) {
  const Expr i = new_variable(n);
  EXPECT_TRUE(proven(0 <= n - 1 - i && n - 1 - i < n));
  EXPECT_EQ(checked(i - n, n, "here"), i);
  EXPECT_TRUE(checked(i + 1, n, "here")->has_check);
  EXPECT_FALSE((0 < n).is_constant());
  EXPECT_FALSE((min(n, m) < n).is_constant());
}

TEST_F(Simplify, KeepsWhatNanAndSignedZerosTellApart) {
  const Expr x = input({})();
  EXPECT_EQ(x * 1.0, x);
  EXPECT_NE(x + 0.0, x);
  EXPECT_FALSE((x * 0.0).is_constant());
  EXPECT_FALSE((x - x).is_constant());
  EXPECT_FALSE(eq(x, x).is_constant());
}

TEST_F(Simplify, LoadedIntegersMayWrap) {
  const Expr x = input({}, kInt64)();
  EXPECT_FALSE((x < x + 1).is_constant());
  EXPECT_NE(x * 2 / 2, x);
}

TEST_F(Simplify, MergesOnlyCastsThatLoseNothing) {
  const Expr x = input({})();
  EXPECT_EQ(cast(cast(x, kFloat64), kFloat32), x);
  EXPECT_NE(cast(cast(x, kFloat16), kFloat32), x);
  EXPECT_NE(cast(cast(x, kInt64), kFloat32), x);
}

// The same formula is built twice: of variables, which simplifies it, and of numbers.
TEST_F(Simplify, RandomIndexArithmeticKeepsItsValues) {
  const auto formula = [](unsigned seed, Exprs terms) {
    using enum Primitive;
    constexpr Primitive kSteps[] = {kAdd, kAdd, kSub, kMin,      kMax,
                                    kMul, kDiv, kRem, kFloorDiv, kFloorMod};
    std::minstd_rand random(seed);
    random.discard(2);
    for (int step = 0; step < 8; ++step) {
      const size_t choice = random() % std::size(kSteps);
      const Expr last = terms[terms.size() - 1 - random() % 2];
      const Expr small = static_cast<int64_t>(1 + random() % 6);
      const Expr earlier = terms[random() % terms.size()];
      terms.push_back(apply(kSteps[choice], last, choice < 5 && random() % 3 ? earlier : small));
    }
    return terms.back();
  };
  const Index variables = new_variables({4, 6});
  for (unsigned seed = 1; seed <= 2000; ++seed) {
    const Expr simplified = formula(seed, variables);
    const Constant values = evaluate(variables, simplified);
    for (int64_t k = 0; k < values.count(); ++k) {
      const int64_t expected = *formula(seed, {k / 6, k % 6}).as_integer();
      ASSERT_EQ(values.elements<int64_t>()[k], expected) << seed << ": " << to_string(simplified);
      ASSERT_TRUE(simplified->bounds.low <= expected && expected <= simplified->bounds.high);
    }
  }
}

}  // namespace
}  // namespace onnxc::ir
