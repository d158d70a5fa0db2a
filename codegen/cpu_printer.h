#pragma once

#include "codegen/expr_printer.h"

namespace onnxc::codegen {

// Whether some load of `body` is contiguous along the variable.
bool walks_memory(ir::Expr body, ir::Expr variable);
// Whether CpuPrinter spreads the reduction's innermost loop over vector lanes.
bool runs_along_lanes(ir::Expr reduction);

// The scalar printer, with vector loops for reductions along memory.
class CpuPrinter : public ExprPrinter {
 public:
  using ExprPrinter::ExprPrinter;

  bool uses_vectors = false;
  // The reduction that also stores each of its terms, as the load `kept_term` will find it.
  ir::Expr keeping;
  ir::Expr kept_term;

 private:
  ir::Type accumulator_type(ir::Expr reduction) const override;
  std::string print_reduction(ir::Expr reduction) override;
};

}  // namespace onnxc::codegen
