#pragma once

#include "compiler/frontend/model.h"
#include "compiler/frontend/operand.h"

// Operations on sequences. Each works on the tensors that a sequence was made from where those are
// known, and then the sequence itself is dead code.
namespace onnxc::frontend {

// Up to this length, a sequence's `items` are tracked.
inline constexpr int64_t kMaxKnownItems = 64;

ir::Expr length_of(const Operand& sequence);

// Gives a sequence whose elements have no known rank the declared one, if there is one.
void assume_rank(Operand& sequence, const OnnxType& declared_element, int added_axes = 0);

// The sizes that the elements share, and null for the others. Refuses an unknown rank.
ir::Shape known_sizes(const Operand& sequence);

// Positions must be in range. Without one, insert() appends.
ir::Shape shape_at(const Operand& sequence, ir::Expr position);
ir::Tensor element_of(const Operand& sequence, ir::Expr position);
Operand insert(const Operand& sequence, ir::Tensor element, ir::Expr position = {});
Operand erase(const Operand& sequence, ir::Expr position);

// To and from one tensor with a new first axis.
ir::Tensor stack(const Operand& sequence);
Operand unstack(ir::Tensor stacked);
ir::Tensor concatenate(const Operand& sequence, int axis);

// The slice at `position` of an axis, without that axis.
ir::Tensor slice_at(ir::Tensor x, int axis, ir::Expr position);
ir::Tensor move_axis(ir::Tensor x, int from, int to);

}  // namespace onnxc::frontend
