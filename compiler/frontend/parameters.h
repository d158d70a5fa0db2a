#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "compiler/frontend/op.h"

// The parameters of operators, which may be constants, shape expressions or run-time data. Each is
// an Expr, so one lowering serves all three, and the simplifier folds what is known.
namespace onnxc::frontend {

inline bool has_open_length(Tensor list) { return list && !list.count().is_constant(); }
// A list whose length the model leaves open must have the one that is implied, if one is.
Tensor with_length(Tensor list, std::optional<int> implied);
// For axes of an open number: the value that goes with each axis of a tensor, or `unlisted`.
Exprs read_by_axis(Tensor axes, Tensor values, int rank, Expr unlisted);
std::optional<int> declared_output_rank(const Op& op);

// A list that older versions take as attribute `name` and newer ones as an input.
std::optional<Exprs> read_list(Op& op, const std::string& name, int position,
                               std::optional<int> implied_length = {});
Expr read_integer(Tensor tensor);
void require_length(const Exprs& list, int length, const std::string& what);

// The one element of a tensor, as a load: unlike read_scalar(), it stays on its device.
Expr only_element(Tensor tensor, const std::string& what);
// 0, false or the empty string.
Expr zero_of(Type type);

// as_size() of each, which must also describe at most kMaxSize elements.
Shape as_shape(const Exprs& sizes, const std::string& what);
// An axis in [-rank, rank) as one in [0, rank).
Expr as_axis(Expr axis, int rank);

// The position of string attribute `name` among `choices`; refuses any other value.
int read_choice(Op& op, const std::string& name, std::initializer_list<const char*> choices);

// The same, for an enumeration that lists its values in the order of `choices`.
template <class Enum>
Enum read_enum(Op& op, const std::string& name, std::initializer_list<const char*> choices) {
  return static_cast<Enum>(read_choice(op, name, choices));
}

// Distinct axes of a tensor, in the order that the model lists them.
class AxisList {
 public:
  AxisList(const Exprs& axes, int rank);
  static AxisList first(int count, int rank);

  const Exprs& axes() const { return axes_; }
  int size() const { return static_cast<int>(axes_.size()); }
  Expr contains(int axis) const;
  // The value that goes with `axis`, from one for each listed axis.
  Expr value_for(int axis, const Exprs& values, Expr unlisted) const;

 private:
  Exprs axes_;
};

// The `rank` sizes that are not flagged as dropped.
Shape remaining_sizes(const Shape& sizes, const Exprs& dropped, int rank);
// A shape as {the product before `axis`, the size of `axis`, the product after it}.
Shape around_axis(const Shape& shape, Expr axis);

}  // namespace onnxc::frontend
