// Choices on omitted inputs and on attributes. Their conditions are constants, so no If remains.
#include "compiler/frontend/extensions.h"

namespace onnxc::frontend {
namespace {

const Extensions kHelpers(kHelperDomain, R"(
OrElse (x, otherwise) => (y) {
  given = OptionalHasElement(x)
  y = If(given) <then_branch = g () => (x) {}, else_branch = g () => (otherwise) {}>
}

AddGiven (x, addend) => (y) {
  given = OptionalHasElement(addend)
  y = If(given) <then_branch = g () => (sum) { sum = Add(x, addend) },
                 else_branch = g () => (x) {}>
}

Flag <value> () => (is_set) {
  value = Constant <value_int: int = @value> ()
  is_set = Cast <to = 9> (value)
}

# An integer attribute as a vector of one element, to join with sizes.
Extent <value> () => (extent) {
  value = Constant <value_int: int = @value> ()
  one = Constant <value_ints = [1]> ()
  extent = Reshape(value, one)
}

Real <value> (like) => (y) {
  value = Constant <value_float: float = @value> ()
  y = CastLike(value, like)
}

HasRank <rank> (x) => (has_it) {
  wanted = Constant <value_int: int = @rank> ()
  shape = Shape(x)
  rank = Size(shape)
  has_it = Equal(rank, wanted)
}

# 0, 1, ... up to the size of one axis of x.
Positions <axis> (x) => (positions) {
  axis = Constant <value_int: int = @axis> ()
  zero = Constant <value_int = 0> ()
  one = Constant <value_int = 1> ()
  shape = Shape(x)
  count = Gather(shape, axis)
  positions = Range(zero, count, one)
}

NewAxis <axis> (x) => (y) {
  axes = onnxc.Extent <value: int = @axis> ()
  y = Unsqueeze(x, axes)
}

TransposeIf <flag> (x) => (y) {
  flag = onnxc.Flag <value: int = @flag> ()
  y = If(flag) <then_branch = g () => (t) { t = Einsum <equation = "...ij->...ji"> (x) },
                else_branch = g () => (x) {}>
}
)");

}  // namespace
}  // namespace onnxc::frontend
