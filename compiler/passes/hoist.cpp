#include <algorithm>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::passes {

using namespace ir;

namespace {

void with_nested(Node& node, FunctionRef<void(Node&)> visit) {
  visit(node);
  for (Block* nested : blocks_of(node)) for_each_node(*nested, visit);
}

// Splits a loop's body into what every trip would compute alike and the rest.
class InvariantFinder {
 public:
  InvariantFinder(const Node& node, bool certainly_runs) : certainly_runs_(certainly_runs) {
    for (const Expr symbol : symbols_defined_by(node)) varying_.insert(symbol.node());
    for (const auto& carried : node.as<Loop>()->values) varying_.insert(carried.argument);
  }

  bool is_invariant(Node& node) {
    bool moves = can_move(node);
    with_nested(node, [&](Node& part) { moves = moves && !varies(part); });
    if (moves) return true;
    for (const Expr symbol : symbols_defined_by(node)) varying_.insert(symbol.node());
    for (const Value* result : results_of(node)) varying_.insert(result);
    if (node.as<Check>()) varying_.insert(node.origins.begin(), node.origins.end());
    return false;
  }

 private:
  bool can_move(Node& node) const {
    // The rest of an operator may rely on a check that stays behind.
    const auto is_checked_inside = [&](const Origin* origin) { return varying_.contains(origin); };
    return std::ranges::none_of(node.origins, is_checked_inside) &&
           std::ranges::none_of(results_of(node), &Value::is_sequence) &&
           (certainly_runs_ || symbols_defined_by(node).empty());
  }

  bool varies(Node& node) const {
    bool found = node.as<Call>() && node.as<Call>()->varies_by_call;
    const auto look = [&](Expr expr) {
      for (const Expr symbol : find_all(expr, Kind::kSymbol)) {
        found |= varying_.contains(symbol.node());
      }
    };
    for_each_expr(node, look);
    for (const Value* result : results_of(node)) {
      if (!result->is_sequence) std::ranges::for_each(result->shape, look);
    }
    for (const Value* input : inputs_of(node)) found |= varying_.contains(input);
    return found;
  }

  bool certainly_runs_;
  std::unordered_set<const void*> varying_;  // symbols, values and operators
};

Expr makes_a_trip(const Loop& loop) {
  Exprs symbols = {loop.index};
  Exprs initials = {0};
  for (const auto& carried : loop.scalars) {
    symbols.push_back(carried.symbol);
    initials.push_back(carried.initial);
  }
  return 0 < loop.trip_limit && substitute(loop.condition, symbols, initials);
}

// Appends `nodes` under a condition. Their results keep their names, as those of the If.
void append_guarded(const std::vector<Node*>& nodes, Expr condition) {
  If guard = {.condition = condition};
  std::unordered_map<const Value*, Value*> inner;
  const auto rename = [&](Value*& value) {
    if (inner.contains(value)) value = inner[value];
  };
  for (Node* node : nodes) {
    for (Value* result : results_of(*node)) {
      inner[result] = Program::current().new_value(result->type, result->shape);
      inner[result]->producer = node;
      guard.values.push_back({result, inner[result], nullptr});
    }
    with_nested(*node, [&](Node& part) {
      for_each_expr(part, [&](Expr& expr) { expr = with_tensors(expr, inner); });
      for_each_operand(part, rename);
    });
    for_each_result(*node, rename);
    guard.then_block.nodes.push_back(node);
  }
  append(std::move(guard));
}

}  // namespace

void hoist_invariants(Program& program) {
  replace_nodes(program.body, [](Node& node) {
    Loop* loop = node.as<Loop>();
    if (!loop) return false;
    const Expr runs = makes_a_trip(*loop);
    InvariantFinder finder(node, proven(runs));
    // A loop that makes no trip must not fail for what its body would have done.
    std::vector<Node*> guarded;
    std::erase_if(loop->body.nodes, [&](Node* inside) {
      const Compute* compute = inside->as<Compute>();
      const bool is_constant = compute && compute->output->foldable && !compute->body->has_check;
      if (!is_constant && !finder.is_invariant(*inside)) return false;
      (is_constant || proven(runs) ? Insertion::current().block().nodes : guarded)
          .push_back(inside);
      return true;
    });
    if (!guarded.empty()) append_guarded(guarded, runs);
    return false;
  });
}

}  // namespace onnxc::passes
