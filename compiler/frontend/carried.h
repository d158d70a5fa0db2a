#pragma once

#include "compiler/frontend/operand.h"

namespace onnxc::frontend {

// Whether the expression holds no symbol of the loop with this index, which is the loop's first.
bool is_invariant(ir::Expr expr, ir::Expr loop_index);

// The sizes with null for each that is not invariant.
ir::Shape invariant_sizes(ir::Shape sizes, ir::Expr loop_index);

// One value that a loop carries from trip to trip.
//
// It starts from the assumption that everything known about the initial value holds on every trip.
// The body is imported under that assumption, which is then weakened to cover what the body yields,
// until the two agree.
class Carried {
 public:
  explicit Carried(Operand initial);

  // The value within the body, as now assumed.
  Operand enter(ir::Expr loop_index);
  // Returns whether the assumption had to change. Nodes that this adds belong before the loop.
  bool adapt_to(const Operand& next, ir::Expr loop_index);
  // For each size that varies unevenly, whether it keeps what the first trip gives it.
  std::vector<bool> sizes_settle(const Operand& next, ir::Expr loop_index) const;
  // `trips` is to count the trips that were made.
  void connect(ir::Loop& loop, const Operand& next, ir::Expr trips);
  // The value after the loop.
  Operand leave(const Operand& next) const;

 private:
  enum class Passage : uint8_t { kUntried, kUnchanged, kChanged };

  bool adapt_passage(const Operand& next);
  bool adapt_presence(const Operand& next);
  bool adapt_sequence(const Operand& next, ir::Expr loop_index);
  bool adapt_tensor(const Operand& next, ir::Expr loop_index);
  bool adapt_growth(const ir::Shape& next, ir::Expr loop_index);
  bool forget_sizes_unlike(const ir::Shape& next);

  Operand initial_;
  Passage passage_ = Passage::kUntried;
  bool as_scalars_;
  bool presence_varies_ = false;
  bool length_varies_ = false;
  bool took_rank_of_next_ = false;
  std::optional<ir::Shape> sizes_;  // null where they vary
  // Of a tensor's sizes that vary: what every trip adds, or null. Tensors that grow in step then
  // have the same formulas for their sizes.
  ir::Exprs growth_;

  Operand argument_;
  ir::Exprs element_symbols_;
  ir::Tensor result_;
};

}  // namespace onnxc::frontend
