#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::passes {

using namespace ir;

namespace {

// Marks what is needed, starting from the outputs and the checks.
class Liveness {
 public:
  explicit Liveness(Program& program) {
    index(program.body, nullptr);
    for (const Port& output : program.outputs) need_all(output.value, output.present);
    while (!pending_.empty()) {
      const auto [node, name] = pending_.back();
      pending_.pop_back();
      expand(*node, name);
    }
  }

  bool has(const void* name) const { return live_.contains(name); }

 private:
  void index(Block& block, Node* region) {
    for (Node* node : block.nodes) {
      regions_[node] = region;
      for (const Expr symbol : symbols_defined_by(*node)) definitions_[symbol.node()] = node;
      for (const Value* result : results_of(*node)) definitions_[result] = node;
      if (const auto* loop = node->as<Loop>()) {
        for (const auto& carried : loop->values) definitions_[carried.argument] = node;
      }
      if (node->as<Check>()) pending_.emplace_back(node, node);
      for (Block* nested : blocks_of(*node)) index(*nested, node);
    }
  }

  void need_name(const void* name) {
    const auto definition = definitions_.find(name);
    if (definition != definitions_.end() && live_.insert(name).second) {
      pending_.emplace_back(definition->second, name);
    }
  }

  void need(const Value* value) {
    if (!value || value->constant || live_.contains(value)) return;
    need_name(value);
    if (!value->is_sequence) std::ranges::for_each(value->shape, [&](Expr size) { need(size); });
  }

  void need(Expr expr) {
    if (!expr || !(expr->has_symbol || expr->has_load) || !seen_.insert(expr.node()).second) return;
    if (expr->kind == Kind::kSymbol) need_name(expr.node());
    if (expr->kind == Kind::kLoad) need(expr->value);
    for (const Expr operand : expr->operands) need(operand);
  }

  template <class... Items>
  void need_all(Items... items) {
    (need(items), ...);
  }

  // What it takes for `node` to yield `name`.
  void expand(Node& node, const void* name) {
    const bool first_time = live_.insert(&node).second;
    if (first_time && regions_[&node]) pending_.emplace_back(regions_[&node], nullptr);
    if (const auto* branch = node.as<If>()) return expand(*branch, name);
    if (const auto* loop = node.as<Loop>()) return expand(*loop, name);
    if (!first_time) return;
    for_each_operand(node, [&](const Value* value) { need(value); });
    for_each_expr(node, [&](Expr expr) { need(expr); });
    for (const Value* result : results_of(node)) need(result);
  }

  void expand(const If& branch, const void* name) {
    need(branch.condition);
    for (const auto& [result, if_true, if_false] : branch.scalars) {
      if (result.node() == name) need_all(if_true, if_false);
    }
    for (const auto& [result, if_true, if_false] : branch.values) {
      if (result == name) need_all(if_true, if_false);
    }
  }

  void expand(const Loop& loop, const void* name) {
    need_all(loop.trip_limit, loop.condition);
    for (const auto& [symbol, initial, next] : loop.scalars) {
      if (symbol.node() == name) need_all(initial, next);
    }
    for (const auto& [result, argument, initial, next] : loop.values) {
      if (result == name || argument == name) need_all(result, argument, initial, next);
    }
  }

  llvm::DenseMap<const void*, Node*> definitions_;  // of symbols and values
  llvm::DenseMap<const Node*, Node*> regions_;
  llvm::DenseSet<const void*> live_;
  llvm::DenseSet<const ExprNode*> seen_;
  std::vector<std::pair<Node*, const void*>> pending_;
};

void sweep(Block& block, const Liveness& live) {
  std::erase_if(block.nodes, [&](const Node* node) { return !live.has(node); });
  for (Node* node : block.nodes) {
    if (auto* branch = node->as<If>()) {
      std::erase_if(branch->scalars, [&](const auto& x) { return !live.has(x.result.node()); });
      std::erase_if(branch->values, [&](const auto& x) { return !live.has(x.result); });
    } else if (auto* loop = node->as<Loop>()) {
      std::erase_if(loop->scalars, [&](const auto& x) { return !live.has(x.symbol.node()); });
      std::erase_if(loop->values, [&](const auto& x) { return !live.has(x.argument); });
    }
    for (Block* nested : blocks_of(*node)) sweep(*nested, live);
  }
}

void drop_repeated_checks(Block& block, std::unordered_set<Expr>& checked) {
  Exprs own;
  std::erase_if(block.nodes, [&](Node* node) {
    for (Block* nested : blocks_of(*node)) drop_repeated_checks(*nested, checked);
    const Check* check = node->as<Check>();
    if (!check) return false;
    if (proven(check->condition) || !checked.insert(check->condition).second) return true;
    own.push_back(check->condition);
    return false;
  });
  for (const Expr condition : own) checked.erase(condition);
}

}  // namespace

void remove_dead_code(Program& program) {
  std::unordered_set<Expr> checked;
  drop_repeated_checks(program.body, checked);
  sweep(program.body, Liveness(program));
}

}  // namespace onnxc::passes
