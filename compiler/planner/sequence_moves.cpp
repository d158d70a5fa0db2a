#include <ranges>

#include "compiler/ir/rewrite.h"
#include "compiler/planner/ownership.h"

namespace onnxc::planner {

using namespace ir;

namespace {

// Walks backward, keeping the sequences that something later still reads.
class MoveFinder {
 public:
  std::unordered_set<const Value* const*> find(Program& program) {
    for (const Port& input : program.inputs) keep(input.value);  // they belong to the caller
    for (Port& output : std::views::reverse(program.outputs)) hand_on(output.value);
    visit(program.body);
    return moves_;
  }

 private:
  void keep(const Value* value) {
    if (value->is_sequence) live_.insert(value);
  }

  void hand_on(Value* const& place) {
    if (place && place->is_sequence && live_.insert(place).second) moves_.insert(&place);
  }

  void visit(Block& block) {
    for (Node* node : std::views::reverse(block.nodes)) {
      for (const Value* result : results_of(*node)) live_.erase(result);
      if (auto* branch = node->as<If>()) visit(*branch);
      if (auto* loop = node->as<Loop>()) visit(*loop);
      if (auto* call = node->as<Call>()) visit(*call);
    }
  }

  void visit(Call& call) {
    for (const Argument& argument : call.arguments) {
      if (argument.kind == Argument::Kind::kInput) keep(argument.value);
    }
    for (Argument& argument : std::views::reverse(call.arguments)) hand_on(argument.initial);
  }

  void visit(If& branch) {
    auto other_side = live_;
    for (auto& merged : std::views::reverse(branch.values)) hand_on(merged.if_true);
    visit(branch.then_block);
    std::swap(live_, other_side);
    for (auto& merged : std::views::reverse(branch.values)) hand_on(merged.if_false);
    visit(branch.else_block);
    live_.merge(other_side);
  }

  void visit(Loop& loop) {
    // The next trip needs again whatever the body takes from outside.
    std::unordered_set<const Value*> inner;
    for (const auto& carried : loop.values) inner.insert(carried.argument);
    for_each_node(loop.body, [&](Node& node) {
      for (const Value* result : results_of(node)) inner.insert(result);
      if (const auto* nested = node.as<Loop>()) {
        for (const auto& carried : nested->values) inner.insert(carried.argument);
      }
    });
    const auto keep_outer = [&](const Value* value) {
      if (!inner.contains(value)) keep(value);
    };
    for_each_node(loop.body, [&](Node& node) { for_each_operand(node, keep_outer); });
    for (const auto& carried : loop.values) keep_outer(carried.next);
    for (auto& carried : std::views::reverse(loop.values)) hand_on(carried.next);
    visit(loop.body);
    for (auto& carried : std::views::reverse(loop.values)) hand_on(carried.initial);
  }

  std::unordered_set<const Value*> live_;
  std::unordered_set<const Value* const*> moves_;
};

}  // namespace

std::unordered_set<const Value* const*> find_sequence_moves(Program& program) {
  return MoveFinder().find(program);
}

}  // namespace onnxc::planner
