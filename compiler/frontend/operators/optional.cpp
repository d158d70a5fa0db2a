#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/kernel_table.h"

namespace onnxc::frontend {
namespace {

Operand absent_of(const OnnxType& type) {
  if (!type.element || type.is_optional) refuse("its type must be a tensor or a sequence of them");
  // Merging replaces the sizes of an absent value, so only the rank is kept.
  const Shape shape(type.dims ? type.dims->size() : 0, Expr(0));
  return absent_like(type.is_sequence ? new_sequence(*type.element, shape)
                                      : Program::current().new_value(*type.element, shape));
}

void optional(Op& op) {
  op.has_no_effect("type");  // beside an input
  if (op.has_input(0)) {
    Operand operand = input_operand(op, 0);
    operand.present = boolean(true);
    return set_operand(op, 0, operand);
  }
  if (!op.has("type")) refuse("it needs an input or the attribute 'type'");
  set_operand(op, 0, absent_of(op.node().find("type")->type));
}

void optional_has_element(Op& op) {
  op.set_output(scalar_tensor(op.has_input(0) ? is_present(input_operand(op, 0)) : boolean(false)));
}

void optional_get_element(Op& op) {
  Operand operand = input_operand(op, 0);
  require(is_present(operand), "the optional has no value");
  operand.present = {};
  set_operand(op, 0, operand);
}

const Family kOptionals([](KernelTable& table) {
  table.add("Optional", {15}, optional);
  table.add("OptionalHasElement", {15, 18}, optional_has_element);
  table.add("OptionalGetElement", {15, 18}, optional_get_element);
});

}  // namespace
}  // namespace onnxc::frontend
