#include "compiler/passes/passes.h"

#include "compiler/dense/dense.h"
#include "program_test.h"

namespace onnxc::ir {
namespace {

using enum Primitive;

class Passes : public ProgramTest {
 protected:
  void run(void (*pass)(Program&)) {
    pass(program);
    passes::remove_dead_code(program);
    verify(program);
  }

  // Whether the printed program holds these fragments in this order.
  testing::AssertionResult prints(std::initializer_list<std::string_view> fragments) const {
    const std::string printed = to_string(program);
    size_t position = 0;
    for (const std::string_view fragment : fragments) {
      position = printed.find(fragment, position);
      if (position == std::string::npos) {
        return testing::AssertionFailure() << "no '" << fragment << "' in its place:\n" << printed;
      }
      position += fragment.size();
    }
    return testing::AssertionSuccess();
  }

  size_t node_count() const { return program.body.nodes.size(); }
};

TEST_F(Passes, DeadCodeGoesButChecksStayOnce) {
  const Tensor x = input({new_size("n")});
  each(x, kExp);
  require(x.dim(0) < 5, "first");
  require(x.dim(0) < 5, "second");
  output(each(x, kTanh));
  run(passes::remove_dead_code);
  EXPECT_TRUE(prints({"check n < 5: the graph: first", "tanh("}));
  EXPECT_EQ(node_count(), 2U);
}

TEST_F(Passes, TransposesCancelAcrossElementwiseWork) {
  const Tensor x = input({new_size("n"), 7});
  output(transpose(each(transpose(x, {1, 0}), kExp), {1, 0}));
  run(passes::inline_views);
  EXPECT_TRUE(prints({"float32[n, 7] = exp(%0["}));
  EXPECT_FALSE(prints({"[7, n]"}));
}

TEST_F(Passes, RepeatsAreShared) {
  const Tensor x = input({100});
  output(add(each(x, kExp), each(x, kExp)));
  run(passes::share_repeats);
  EXPECT_TRUE(prints({"%1: float32[100] = exp(", "= %1[", " + %1["}));
  EXPECT_EQ(node_count(), 2U);
}

TEST_F(Passes, AChainFusesIntoItsReduction) {
  output(reduce_axes(kAdd, each(each(input({9, 100}), kNeg), kExp), std::vector{1}));
  run(passes::fuse);
  EXPECT_TRUE(prints({"= reduce_add(exp(neg(%0["}));
  EXPECT_EQ(node_count(), 1U);
}

TEST_F(Passes, CostlyWorkIsNotRepeatedForABroadcast) {
  output(add(each(input({100}), kExp), input({50, 100})));
  run(passes::fuse);
  EXPECT_TRUE(prints({"float32[100] = exp(", "float32[50, 100] = %"}));
}

TEST_F(Passes, InvariantsLeaveALoop) {
  const Tensor x = input({100});
  output(repeat(3, x, [&](Tensor state) { return add(each(state, kTanh), each(x, kExp)); }));
  run(passes::hoist_invariants);
  EXPECT_TRUE(prints({"exp(", "loop trip < 3", "tanh("}));
  EXPECT_FALSE(prints({"if "}));
}

TEST_F(Passes, InvariantsRunOnlyIfTheLoopDoes) {
  const Tensor x = input({new_size("n")});
  output(repeat(open_size("trips"), x, [&](Tensor state) {
    require(0 < x.dim(0), "it is empty");
    return add(state, each(x, kExp));
  }));
  run(passes::hoist_invariants);
  EXPECT_TRUE(prints({"if 0 < trips", "check 0 < n", "exp(", "else", "loop trip < trips"}));
}

TEST_F(Passes, InvariantsLeaveNestedLoops) {
  const Tensor x = input({100});
  const Expr rows = open_size("rows");
  const Expr columns = open_size("columns");
  output(repeat(rows, x, [&](Tensor outer) {
    const Tensor shared = each(x, kNeg);
    return repeat(columns, outer, [&](Tensor inner) { return add(inner, each(shared, kExp)); });
  }));
  run(passes::hoist_invariants);
  EXPECT_TRUE(prints({"if 0 < rows", "neg(", "if 0 < columns", "exp(", "loop trip < rows"}));
}

TEST_F(Passes, ConstantsFoldUnlessTheyWouldGrow) {
  const Tensor small = each(full({100}, kFloat32, 0.0), kExp);
  const Tensor large = broadcast_to(small, {10'000, 100});
  output(add(large, input({100})));
  run(passes::fold_constants);
  ASSERT_TRUE(small->constant);
  EXPECT_EQ(small->constant->elements<float>()[99], 1.0F);
  EXPECT_FALSE(large->constant);
}

TEST_F(Passes, AProductOfConstantsFolds) {
  const Tensor y = dense::matmul(full({40, 8}, kFloat32, 2.0), full({8, 50}, kFloat32, 3.0));
  ASSERT_TRUE(y->foldable);
  EXPECT_EQ(constant_of(y)->elements<float>()[1999], 48.0F);
}

TEST_F(Passes, AReshapedConstantIsNotCopied) {
  const Constant flat = *constant_of(full({100}, kFloat32, 2.0));
  const Constant* square = constant_of(reshape(constant_tensor(flat), {10, 10}));
  EXPECT_EQ(square->storage, flat.storage);
  EXPECT_EQ(square->shape, (std::vector<int64_t>{10, 10}));
}

TEST_F(Passes, FusionSurvivesManyStridedLayers) {
  Expr size = open_size("n");
  for (int layer = 0; layer < 15; ++layer) size = max(floor_div(size - 3, 2) + 1, 0);
  output(each(each(each(input({size, 8}), kNeg), kExp), kTanh));
  run(passes::fuse);
  EXPECT_EQ(node_count(), 1U);
  EXPECT_GE(estimate(size), 16);
}

TEST_F(Passes, TheVerifierFindsAUseBeforeItsDefinition) {
  output(each(each(input({100}), kExp), kTanh));
  std::swap(program.body.nodes[0], program.body.nodes[1]);
  EXPECT_THROW(verify(program), std::logic_error);
}

}  // namespace
}  // namespace onnxc::ir
