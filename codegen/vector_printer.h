#pragma once

#include <string>
#include <unordered_map>

#include "codegen/expr_printer.h"

namespace onnxc::codegen {

// Prints an expression for consecutive values of one loop variable, on onnxc/cpu/simd.h. What
// does not vary goes to the scalar printer, and what the lanes cannot do goes one lane at a time.
class VectorPrinter {
 public:
  // `variable` is bound to the first lane. `count` names how many lanes are in use, if not all.
  VectorPrinter(ExprPrinter& scalar, ir::Expr variable, std::string count)
      : scalar_(scalar), variable_(variable), count_(std::move(count)) {}

  std::string print(ir::Expr expr);
  void name(ir::Expr expr);  // prints it into a variable, unless it has one
  void bind(ir::Expr expr, std::string name) { names_[expr] = std::move(name); }
  void store(const std::string& address, ir::Expr value);
  void store_interleaved(const std::string& address, const ir::Exprs& values);
  // `total` combined with the term of a reduction along the lanes.
  std::string accumulate(ir::Expr reduction, const std::string& total);

 private:
  std::string define(ir::Expr expr, const std::string& value);
  std::string spell(ir::Expr expr);
  std::string spell_quantized(ir::Expr steps, ir::Type type);
  std::string spell_load(ir::Expr load);
  std::string spell_apply(ir::Expr expr);
  std::string spell_select(ir::Expr expr);
  std::string spell_span(ir::Expr select);
  std::string spell_reduction(ir::Expr reduction);
  std::string spell_by_lane(ir::Expr expr);
  void store_by_lane(const std::string& array, ir::Expr expr, ir::Type type);
  std::string fold_into(const std::string& total, ir::Expr reduction);
  std::string with_count(const std::string& arguments) const;

  ExprPrinter& scalar_;
  ir::Expr variable_;
  std::string count_;
  std::string span_;  // names the lanes in use, within a select that narrows them further
  std::unordered_map<ir::Expr, std::string> names_;
};

struct VectorLoop {
  ir::Expr variable;
  std::string begin;
  std::string end;
  bool may_have_tail = true;
  int unroll = 1;         // how many vectors run side by side
  ir::Exprs interleaved;  // reductions of the body whose loops go around those vectors
  bool is_short = false;  // so that one copy of the body will do, with a count
};

// Steps through the loop by vectors. `body` receives the name of its place among those unrolled.
void vector_loop(ExprPrinter& scalar, const VectorLoop& loop,
                 FunctionRef<void(VectorPrinter&, const std::string& place)> body);

// Steps through as much of the loop as it can by four vectors. `use` receives an array of their
// values of `expr`. Returns where it stopped.
std::string loop_by_fours(ExprPrinter& scalar, const VectorLoop& loop, ir::Expr expr,
                          FunctionRef<void(const std::string& vectors)> use);

// The reductions that `expr` always evaluates and that the lanes can run now, inner ones first.
ir::Exprs ready_reductions(const ExprPrinter& scalar, ir::Expr expr, ir::Expr variable);

// Returns the name of an array of `count` vectors that hold the reduction's identity.
std::string declare_totals(ExprPrinter& scalar, ir::Expr reduction, int count);

}  // namespace onnxc::codegen
