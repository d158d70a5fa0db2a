#pragma once

#include <string>
#include <unordered_map>

#include "codegen/expr_printer.h"

namespace onnxc::codegen {

// Whether evaluating `expr` for consecutive values of `variable` at once is possible and pays.
bool worth_vectorizing(ir::Expr expr, ir::Expr variable);

// Prints an expression for consecutive values of one loop variable, on onnxc/cpu/simd.h. Numbers
// travel in float lanes and bools in masks. What does not vary goes to the scalar printer, and
// what the lanes cannot do is worked out one lane at a time.
class VectorPrinter {
 public:
  // `variable` is bound to the first lane. `count` names how many lanes are in use, if not all.
  VectorPrinter(ExprPrinter& scalar, ir::Expr variable, std::string count)
      : scalar_(scalar), variable_(variable), count_(std::move(count)) {}

  std::string print(ir::Expr expr);
  void store(const std::string& address, ir::Expr value);
  // `total` combined with the term of a reduction along the lanes.
  std::string accumulate(ir::Expr reduction, const std::string& total);

 private:
  std::string spell(ir::Expr expr);
  std::string spell_load(ir::Expr load);
  std::string spell_apply(ir::Expr expr);
  std::string spell_select(ir::Expr expr);
  std::string spell_reduction(ir::Expr reduction);
  std::string spell_by_lane(ir::Expr expr);
  std::string fold_into(const std::string& total, ir::Expr reduction);
  std::string with_count(const std::string& arguments) const;

  ExprPrinter& scalar_;
  ir::Expr variable_;
  std::string count_;
  std::unordered_map<ir::Expr, std::string> names_;
};

// Steps `variable` through [begin, end) by vectors. Where `unroll` is above 1, that many run side
// by side, and `body` receives the name of its place among them.
void vector_loop(ExprPrinter& scalar, ir::Expr variable, const std::string& begin,
                 const std::string& end, bool may_have_tail, int unroll,
                 FunctionRef<void(VectorPrinter&, const std::string& place)> body);

// Whether a loop over the whole extent of `variable` may end in a partial vector.
bool may_have_tail(ir::Expr variable);

}  // namespace onnxc::codegen
