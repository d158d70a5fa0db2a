#include "compiler/planner/memory_plan.h"

#include "program_test.h"

namespace onnxc::ir {
namespace {

using enum Primitive;
using Place = planner::Storage::Kind;

class MemoryPlan : public ProgramTest {
 protected:
  void plan_for(Tensor result) {
    output(result);
    plan = planner::plan_memory(program);
    verify(program);
  }

  Place place_of(Tensor tensor) const { return plan.storage.at(tensor.value()).kind; }
  int buffer_of(Tensor tensor) const { return plan.storage.at(tensor.value()).index; }

  static Tensor with_first_cleared(Tensor tensor) {
    return scatter(tensor, {}, [](const Index&) { return Write{{0}, 0.0}; });
  }

  const Tensor x = input({new_size("n")});
  planner::MemoryPlan plan;
};

TEST_F(MemoryPlan, AChainTakesTurnsInTwoBuffers) {
  Tensor y = x;
  for (int step = 0; step < 10; ++step) y = each(y, kExp);
  plan_for(y);
  EXPECT_EQ(plan.buffers.size(), 2U);
  EXPECT_EQ(place_of(y), Place::kOutput);
}

TEST_F(MemoryPlan, AnAliasKeepsItsSourceAlive) {
  const Tensor source = each(x, kExp);
  Value* alias = program.new_value(kFloat32, x.shape());
  append(Alias{alias, source.value(), 0});
  const Tensor later = each(x, kTanh);
  plan_for(add(alias, later));
  EXPECT_NE(buffer_of(source), buffer_of(later));
}

TEST_F(MemoryPlan, WhatALoopReadsLivesThroughEveryTrip) {
  const Tensor outer = each(x, kExp);
  Tensor late;
  Tensor next;
  plan_for(repeat(5, x, [&](Tensor state) {
    late = each(add(state, outer), kTanh);
    return next = each(late, kNeg);
  }));
  EXPECT_NE(buffer_of(outer), buffer_of(late));
  EXPECT_EQ(place_of(next), Place::kAlternating);
}

TEST_F(MemoryPlan, OnlyALastUseIsUpdatedInPlace) {
  const Tensor kept = each(x, kExp);
  const Tensor copied = with_first_cleared(kept);
  const Tensor overwritten = with_first_cleared(copied);
  plan_for(add(kept, overwritten));
  EXPECT_EQ(place_of(copied), Place::kBuffer);
  EXPECT_EQ(place_of(overwritten), Place::kInPlace);
}

TEST_F(MemoryPlan, AnUpdatedOutputIsWrittenOnce) {
  const Tensor made = each(x, kExp);
  const Tensor shared = each(x, kTanh);
  const Tensor copied = with_first_cleared(shared);
  const Tensor y = with_first_cleared(with_first_cleared(made));
  output(copied);
  output(shared);
  plan_for(y);
  EXPECT_EQ(place_of(made), Place::kOutput);
  EXPECT_EQ(place_of(y), Place::kInPlace);
  EXPECT_EQ(place_of(copied), Place::kOutput);
}

TEST_F(MemoryPlan, ALoopUpdatesACopyOfTheCallersInput) {
  Tensor next;
  const Tensor y = repeat(5, x, [&](Tensor state) { return next = with_first_cleared(state); });
  plan_for(y);
  EXPECT_EQ(place_of(next), Place::kInPlace);
  EXPECT_NE(y->producer->as<Loop>()->values[0].initial, x.value());
}

TEST_F(MemoryPlan, EachOutputHasMemoryOfItsOwn) {
  const Tensor y = each(x, kExp);
  output(x);
  output(y);
  plan_for(y);
  for (int position = 0; position < 3; ++position) {
    EXPECT_EQ(place_of(program.outputs[position].value), Place::kOutput);
    EXPECT_EQ(buffer_of(program.outputs[position].value), position);
  }
}

TEST_F(MemoryPlan, AChainOfBranchesNeedsFewBuffers) {
  Tensor y = x;
  for (int step = 0; step < 500; ++step) {
    If branch{.condition = x.dim(0) < step + 1};
    Value* result = program.new_value(kFloat32, x.shape());
    {
      const Insertion inside(branch.then_block);
      branch.values.push_back({result, each(y, kNeg).value(), y.value()});
    }
    append(std::move(branch));
    y = result;
  }
  plan_for(y);
  EXPECT_LT(plan.buffers.size(), 40U);
}

}  // namespace
}  // namespace onnxc::ir
