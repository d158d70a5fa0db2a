#pragma once

#include <vector>

#include "compiler/ir/builder.h"

namespace onnxc::frontend {

// An ONNX value while its graph is imported: a tensor or a sequence, and what only the front end
// knows about it.
struct Operand {
  ir::Tensor tensor;  // null for an omitted input
  // Of an optional, whether it has a value. When it has none, `tensor` holds anything.
  ir::Expr present;
  // Of a sequence, where it is known without asking at run time.
  ir::Expr length;
  // Of a sequence whose elements are this tensor's slices along its first axis.
  ir::Tensor stacked;
  // Of a sequence whose elements have no known rank, the one to expect; it is checked at run time.
  std::optional<int> expected_rank;
  // Of a short sequence whose elements are these tensors.
  std::optional<ir::Tensors> items;
  // Of a sequence of maps: tensor[n, k] belongs to key k of map n.
  std::optional<ir::Constant> map_keys;
  // Of a single map: tensor[k] belongs to keys[k].
  ir::Tensor keys;
};

using Operands = std::vector<Operand>;

// On an Expr, && builds a formula, so tests for null that combine are spelled with this.
inline bool exists(ir::Expr expr) { return expr.node() != nullptr; }

inline ir::Expr is_present(const Operand& operand) {
  return operand.present ? operand.present : ir::boolean(true);
}

// These two hold when it is known at compile time.
inline bool is_absent(const Operand& operand) { return is_present(operand).as_integer() == 0; }
inline bool has_no_elements(const Operand& operand) {
  return exists(operand.length) && operand.length.as_integer() == 0;
}

// The tensor's shape with each open size made 0; sizes that vary within a sequence stay null.
ir::Shape fixed_sizes(ir::Tensor tensor);

// A sequence for some node to define. Without `element_shape`, the elements' rank is unknown.
ir::Value* new_sequence(ir::Type type, std::optional<ir::Shape> element_shape);
std::optional<ir::Shape> element_shape(ir::Tensor sequence);
Operand empty_sequence(ir::Type type, std::optional<ir::Shape> element_shape);

// An optional that has no value, and can be merged with one that holds `tensor`.
Operand absent_like(ir::Tensor tensor);

}  // namespace onnxc::frontend
