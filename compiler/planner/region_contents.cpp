#include "compiler/planner/region_contents.h"

#include <algorithm>

#include "compiler/ir/patterns.h"

namespace onnxc::planner {

using namespace ir;

RegionContents::RegionContents(Block block) {
  for_each_node(block, [&](Node& node) {
    nodes.push_back(&node);
    std::ranges::copy(results_of(node), back_inserter(own_tensors));
    for (const Expr symbol : symbols_defined_by(node)) own_symbols_.insert(symbol);
    if (const Loop* each = node.as<Loop>()) {
      for (const CarriedValue& carried : each->values) own_tensors.push_back(carried.argument);
    }
  });

  std::unordered_set<const Value*> seen_tensors(own_tensors.begin(), own_tensors.end());
  std::unordered_set<Expr> seen_symbols = own_symbols_;
  const auto note_symbols = [&](Expr expr) {
    if (!expr) return;
    for (const Expr symbol : find_all(expr, Kind::kSymbol)) {
      if (seen_symbols.insert(symbol).second) outer_symbols.push_back(symbol);
    }
  };
  for (Node* node : nodes) {
    for (Value* input : inputs_of(*node)) {
      if (seen_tensors.insert(input).second) outer_tensors.push_back(input);
    }
    for_each_expr(*node, note_symbols);
  }
  for (const Value* tensor : own_tensors) std::ranges::for_each(tensor->shape, note_symbols);
}

bool RegionContents::varies(Expr expr) const {
  return expr->has_symbol && std::ranges::any_of(find_all(expr, Kind::kSymbol), [&](Expr symbol) {
           return own_symbols_.contains(symbol);
         });
}

bool RegionContents::any_varies(const Exprs& exprs) const {
  return std::ranges::any_of(exprs, [&](Expr expr) { return expr != Expr() && varies(expr); });
}

Exprs yielded_symbols(const Node& region) {
  Exprs symbols = symbols_defined_by(region);
  if (const Loop* loop = region.as<Loop>()) std::erase(symbols, loop->index);
  return symbols;
}

}  // namespace onnxc::planner
