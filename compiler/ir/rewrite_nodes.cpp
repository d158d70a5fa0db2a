#include <llvm/ADT/SmallPtrSet.h>

#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"

namespace onnxc::ir {

Compute* compute_of(const Value* value) {
  return value->producer ? value->producer->as<Compute>() : nullptr;
}

std::vector<Block*> blocks_of(Node& node) {
  if (auto* branch = node.as<If>()) return {&branch->then_block, &branch->else_block};
  if (auto* loop = node.as<Loop>()) return {&loop->body};
  return {};
}

void for_each_result(Node& node, FunctionRef<void(Value*&)> visit) {
  if (auto* compute = node.as<Compute>()) visit(compute->output);
  if (auto* scatter = node.as<Scatter>()) visit(scatter->output);
  if (auto* alias = node.as<Alias>()) visit(alias->output);
  if (auto* call = node.as<Call>()) {
    for (Argument& argument : call->arguments) {
      if (argument.kind == Argument::Kind::kOutput || argument.kind == Argument::Kind::kUpdate) {
        visit(argument.value);
      }
    }
  }
  if (auto* branch = node.as<If>()) {
    for (auto& merged : branch->values) visit(merged.result);
  }
  if (auto* loop = node.as<Loop>()) {
    for (auto& carried : loop->values) visit(carried.result);
  }
}

std::vector<Value*> results_of(const Node& node) {
  std::vector<Value*> results;
  for_each_result(const_cast<Node&>(node), [&](Value* value) { results.push_back(value); });
  return results;
}

Exprs symbols_defined_by(const Node& node) {
  Exprs symbols;
  if (const auto* let = node.as<Let>()) symbols.push_back(let->symbol);
  if (const auto* call = node.as<Call>()) {
    for (const Argument& argument : call->arguments) {
      if (argument.kind == Argument::Kind::kScalarOutput) symbols.push_back(argument.exprs[0]);
    }
  }
  if (const auto* branch = node.as<If>()) {
    for (const auto& merged : branch->scalars) symbols.push_back(merged.result);
  }
  if (const auto* loop = node.as<Loop>()) {
    symbols.push_back(loop->index);
    for (const auto& carried : loop->scalars) symbols.push_back(carried.symbol);
  }
  return symbols;
}

void for_each_expr(Node& node, FunctionRef<void(Expr&)> visit) {
  const auto one = [&](auto&... exprs) { ((exprs ? visit(exprs) : void()), ...); };
  const auto each = [&](Exprs& exprs) { std::ranges::for_each(exprs, one); };
  if (auto* compute = node.as<Compute>()) {
    each(compute->variables);
    one(compute->body);
  } else if (auto* scatter = node.as<Scatter>()) {
    each(scatter->variables);
    each(scatter->index);
    one(scatter->condition, scatter->update);
  } else if (auto* alias = node.as<Alias>()) {
    one(alias->offset);
  } else if (auto* let = node.as<Let>()) {
    one(let->value);
  } else if (auto* check = node.as<Check>()) {
    one(check->condition);
    each(check->values);
  } else if (auto* call = node.as<Call>()) {
    for (Argument& argument : call->arguments) {
      if (argument.kind != Argument::Kind::kScalarOutput) each(argument.exprs);
      one(argument.offset);
    }
  } else if (auto* branch = node.as<If>()) {
    one(branch->condition);
    for (auto& merged : branch->scalars) one(merged.if_true, merged.if_false);
  } else if (auto* loop = node.as<Loop>()) {
    one(loop->trip_limit, loop->condition);
    for (auto& carried : loop->scalars) one(carried.initial, carried.next);
  }
}

void for_each_operand(Node& node, FunctionRef<void(Value*&)> visit) {
  const auto one = [&](auto&... values) { ((values ? visit(values) : void()), ...); };
  if (auto* scatter = node.as<Scatter>()) {
    one(scatter->initial);
  } else if (auto* alias = node.as<Alias>()) {
    one(alias->source);
  } else if (auto* call = node.as<Call>()) {
    for (Argument& argument : call->arguments) {
      using enum Argument::Kind;
      if (argument.kind == kInput || argument.kind == kStrided) one(argument.value);
      if (argument.kind == kUpdate) one(argument.initial);
    }
  } else if (auto* branch = node.as<If>()) {
    for (auto& merged : branch->values) one(merged.if_true, merged.if_false);
  } else if (auto* loop = node.as<Loop>()) {
    for (auto& carried : loop->values) one(carried.initial, carried.next);
  }
}

std::vector<Value*> inputs_of(const Node& node) {
  std::vector<Value*> inputs;
  llvm::SmallPtrSet<const Value*, 8> seen;
  const auto add = [&](Value* value) {
    // An epilogue loads its own node's result.
    const bool own_result = value->producer == &node && node.as<Call>();
    if (!own_result && seen.insert(value).second) inputs.push_back(value);
  };
  Node& unchanged = const_cast<Node&>(node);
  for_each_operand(unchanged, add);
  for_each_expr(unchanged, [&](Expr expr) {
    if (!expr->has_load) return;
    for (const Expr load : find_all(expr, Kind::kLoad)) add(load->value);
  });
  return inputs;
}

void for_each_node(Block& block, FunctionRef<void(Node&)> visit) {
  for (Node* node : block.nodes) {
    visit(*node);
    for (Block* nested : blocks_of(*node)) for_each_node(*nested, visit);
  }
}

std::unordered_map<const Value*, int> count_uses(Program& program) {
  std::unordered_map<const Value*, int> uses;
  for_each_node(program.body, [&](const Node& node) {
    for (const Value* input : inputs_of(node)) ++uses[input];
  });
  for (const Port& output : program.outputs) ++uses[output.value];
  return uses;
}

void replace_nodes(Block& block, FunctionRef<bool(Node&)> replace) {
  for (Node* node : std::exchange(block.nodes, {})) {
    for (Block* nested : blocks_of(*node)) replace_nodes(*nested, replace);
    const Insertion insertion(block, node->origins.empty() ? nullptr : node->origins.front());
    const size_t first_new = block.nodes.size();
    if (!replace(*node)) {
      block.nodes.push_back(node);
      continue;
    }
    for (size_t k = first_new; k < block.nodes.size(); ++k) {
      if (block.nodes[k]->origins.size() <= 1) block.nodes[k]->origins = node->origins;
    }
  }
}

void redefine(Value* old, Tensor replacement) {
  const Tensor source = reshape(replacement, old->shape);
  const Index variables = new_variables(old->shape);
  append(Compute{old, variables, cast(source(without_unit_loops(variables)), old->type)});
}

}  // namespace onnxc::ir
