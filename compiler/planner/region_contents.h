#pragma once

#include <unordered_set>
#include <vector>

#include "compiler/ir/program.h"

namespace onnxc::planner {

// What an If, a Loop or a block holds, at any depth, and what it takes from outside.
class RegionContents {
 public:
  explicit RegionContents(ir::Block block);
  explicit RegionContents(ir::Node& region) : RegionContents(ir::Block{{&region}}) {}

  // Whether `expr` holds a symbol that the region defines.
  bool varies(ir::Expr expr) const;
  bool any_varies(const ir::Exprs& exprs) const;

  std::vector<ir::Node*> nodes;           // the region first
  std::vector<ir::Value*> own_tensors;    // results and arguments
  std::vector<ir::Value*> outer_tensors;  // in the order of their first use
  ir::Exprs outer_symbols;

 private:
  std::unordered_set<ir::Expr> own_symbols_;
};

// The scalars that an If or a Loop leaves behind.
ir::Exprs yielded_symbols(const ir::Node& region);

}  // namespace onnxc::planner
