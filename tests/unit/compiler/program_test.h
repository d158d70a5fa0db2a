#pragma once

#include <gtest/gtest.h>

#include <string>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/tensor_ops.h"

namespace onnxc::ir {

// Builds a small program by hand. Its tensors are numbered in the order that they are made.
class ProgramTest : public testing::Test {
 protected:
  Tensor input(const Shape& shape, Type type = kFloat32) {
    Value* value = program.new_value(type, shape);
    program.inputs.push_back({.name = "x", .value = value});
    return value;
  }

  // A size that the caller chooses.
  Expr open_size(const char* label) { return input({new_size(label)}).dim(0); }

  void output(Tensor tensor) { program.outputs.push_back({.name = "y", .value = tensor.value()}); }

  static Tensor each(Tensor x, Primitive primitive) {
    return map(x, x.type(), [&](Expr element) { return apply(primitive, element); });
  }

  static Tensor add(Tensor a, Tensor b) {
    return map(a, b, a.type(), [](Expr x, Expr y) { return x + y; });
  }

  // Returns what `step` has made of `initial` after so many trips.
  Tensor repeat(Expr trips, Tensor initial, FunctionRef<Tensor(Tensor)> step) {
    Loop loop{.index = new_size("trip"), .trip_limit = trips, .condition = boolean(true)};
    Value* argument = program.new_value(initial.type(), initial.shape());
    Value* result = program.new_value(initial.type(), initial.shape());
    {
      const Insertion inside(loop.body);
      loop.values.push_back({result, argument, initial.value(), step(argument).value()});
    }
    append(std::move(loop));
    return result;
  }

  Program program{Options{}};

 private:
  Insertion insertion_{program.body};
};

}  // namespace onnxc::ir
