#include "compiler/frontend/operand.h"

namespace onnxc::frontend {

using namespace ir;

Shape fixed_sizes(Tensor tensor) {
  Shape shape = tensor.shape();
  for (Expr& size : shape) {
    if (exists(size) && !size.is_constant()) size = 0;
  }
  return shape;
}

Value* new_sequence(Type type, std::optional<Shape> element_shape) {
  const bool has_rank = element_shape.has_value();
  Value* sequence = Program::current().new_value(type, std::move(element_shape).value_or(Shape()));
  sequence->is_sequence = true;
  sequence->has_rank = has_rank;
  return sequence;
}

std::optional<Shape> element_shape(Tensor sequence) {
  return sequence->has_rank ? std::optional(sequence.shape()) : std::nullopt;
}

Operand empty_sequence(Type type, std::optional<Shape> element_shape) {
  CallBuilder call("sequence", "empty_sequence", {type});
  const Tensor sequence = call.output("sequence", new_sequence(type, std::move(element_shape)));
  call.finish();
  return {.tensor = sequence, .length = 0, .items = Tensors()};
}

Operand absent_like(Tensor tensor) {
  const Type type = tensor.type();
  Operand absent;
  if (tensor->is_sequence) {
    absent = empty_sequence(type, std::nullopt);
  } else {
    void* zeros = nullptr;
    absent.tensor =
        constant_tensor(Constant::allocate(type, *as_integers(fixed_sizes(tensor)), &zeros));
  }
  absent.present = boolean(false);
  return absent;
}

}  // namespace onnxc::frontend
