#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::passes {

using namespace ir;

namespace {

const Compute* runtime_view(const Value* value) {
  const Compute* compute = value->foldable ? nullptr : compute_of(value);
  return compute && is_view(*compute) ? compute : nullptr;
}

bool satisfies(const Exprs& strides, Contiguous contiguous) {
  const auto is_unit = [&](size_t from_end) {
    return strides.size() >= from_end && strides[strides.size() - from_end].as_integer() == 1;
  };
  return contiguous == Contiguous::kNone || is_unit(1) ||
         (contiguous == Contiguous::kEitherOfLastTwo && is_unit(2));
}

void read_through_strides(Node& node, Argument& argument) {
  const Compute* view = runtime_view(argument.value);
  auto affine = view ? as_affine(offset_of(view->body), view->variables) : std::nullopt;
  if (!affine || !fit_strides(affine->strides, argument)) return;
  add_origins(node, *argument.value->producer);
  argument.value = view->body->value;
  argument.offset = affine->base;
  argument.exprs = affine->strides;
}

// An operand that repeats along some axes is stored without them.
void store_without_repeats(Argument& argument) {
  const Compute* source = argument.value->foldable ? nullptr : compute_of(argument.value);
  if (!source || argument.value->shape != argument.shape || argument.offset.as_integer() != 0 ||
      argument.exprs != dense_strides(argument.shape)) {
    return;
  }
  Shape distinct = argument.shape;
  const size_t dense_axes = static_cast<size_t>(argument.contiguous);
  for (size_t axis = 0; axis + dense_axes < distinct.size(); ++axis) {
    if (!depends_on(source->body, source->variables[axis])) distinct[axis] = 1;
  }
  if (distinct == argument.shape) return;
  const Index variables = new_variables(distinct);
  Value* stored = Program::current().new_value(argument.value->type, distinct);
  append(Compute{stored, variables, element_at(*source, without_unit_loops(variables))});
  argument.value = stored;
  argument.exprs = dense_strides(distinct);
  for (size_t axis = 0; axis < distinct.size(); ++axis) {
    if (distinct[axis] != argument.shape[axis]) argument.exprs[axis] = 0;
  }
}

void alias_if_contiguous(Node& node) {
  const Compute* compute = node.as<Compute>();
  if (!compute || !runtime_view(compute->output)) return;
  const Expr offset = offset_of(compute->body) - output_offset(*compute);
  if (is_host_scalar(offset)) node.operation = Alias{compute->output, compute->body->value, offset};
}

}  // namespace

bool fit_strides(Exprs& strides, const Argument& operand) {
  // An axis of extent 1 may have any stride, and kernels do best with the dense one.
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.shape[axis].as_integer() == 1) strides[axis] = operand.exprs[axis];
  }
  const auto is_forward = [](Expr stride) { return stride->bounds.low >= 0; };
  return satisfies(strides, operand.contiguous) && std::ranges::all_of(strides, is_forward);
}

void bind_operands(Program& program) {
  replace_nodes(program.body, [](Node& node) {
    Call* call = node.as<Call>();
    if (!call) return false;
    for (Argument& argument : call->arguments) {
      if (argument.kind != Argument::Kind::kStrided) continue;
      read_through_strides(node, argument);
      store_without_repeats(argument);
    }
    return false;
  });
  for_each_node(program.body, [](Node& node) { alias_if_contiguous(node); });
}

}  // namespace onnxc::passes
