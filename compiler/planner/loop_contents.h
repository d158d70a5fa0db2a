#pragma once

#include <unordered_set>
#include <vector>

#include "compiler/ir/program.h"

namespace onnxc::planner {

// What a Loop node holds, at any depth, and what it takes from outside.
class LoopContents {
 public:
  explicit LoopContents(ir::Node& loop);

  // Whether `expr` holds a symbol that the loop defines.
  bool varies(ir::Expr expr) const;
  bool any_varies(const ir::Exprs& exprs) const;

  std::vector<ir::Node*> nodes;           // the loop first
  std::vector<ir::Value*> own_tensors;    // results and arguments
  std::vector<ir::Value*> outer_tensors;  // in the order of their first use
  ir::Exprs outer_symbols;

 private:
  std::unordered_set<ir::Expr> own_symbols_;
};

}  // namespace onnxc::planner
