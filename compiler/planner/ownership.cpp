#include "compiler/planner/ownership.h"

#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/planner/gpu_regions.h"

namespace onnxc::planner {

using namespace ir;

namespace {

bool writes_results(const Node& node) {
  return node.as<Compute>() || node.as<Scatter>() || node.as<Call>() ||
         (node.as<If>() && is_steered_by_gpu(node));
}

Value* append_copy(Block& block, Value* source, Device device) {
  Program& program = Program::current();
  Value* copy = program.new_value(source->type, source->shape);
  copy->device = device;
  copy->is_sequence = source->is_sequence;
  // A sequence is copied by handing it through a branch that is always taken.
  Node* node =
      source->is_sequence
          ? program.new_node(If{.condition = boolean(true), .values = {{copy, source, nullptr}}})
          : program.new_node(copy_of(source, copy));
  node->device = source->is_sequence ? Device::kHost : device;
  node->placement_reason = "a copy";
  block.nodes.push_back(node);
  return copy;
}

using Positions = std::unordered_map<const Node*, size_t>;

Positions positions_in(const Block& block) {
  Positions positions;
  for (const Node* node : block.nodes) positions.emplace(node, positions.size());
  return positions;
}

// A region may hand on its input, so along a chain of regions a result could lie in any earlier
// buffer, and would keep them all alive. Now and then a copy ends that.
class PlaceLimiter {
 public:
  void visit(Block& block) {
    for (Node* node : std::exchange(block.nodes, {})) {
      if (const auto* alias = node->as<Alias>()) places_[alias->output] = places(alias->source);
      if (auto* branch = node->as<If>()) visit(*branch);
      if (auto* loop = node->as<Loop>()) visit(*loop, block);
      block.nodes.push_back(node);
    }
  }

 private:
  static constexpr int kMaxPlaces = 32;

  void visit(If& branch) {
    visit(branch.then_block);
    visit(branch.else_block);
    for (auto& [result, if_true, if_false] : branch.values) {
      const int count = hand_on(if_true, branch.then_block);
      places_[result] = count + hand_on(if_false, branch.else_block);
    }
  }

  void visit(Loop& loop, Block& outside) {
    for (CarriedValue& carried : loop.values) {
      places_[carried.result] = places_[carried.argument] = hand_on(carried.initial, outside) + 1;
    }
    visit(loop.body);
  }

  int hand_on(Value*& value, Block& block) {
    if (!value || value->is_sequence) return 0;
    if (places(value) > kMaxPlaces) value = append_copy(block, value, value->device);
    return places(value);
  }

  int places(const Value* value) const { return places_.contains(value) ? places_.at(value) : 1; }

  std::unordered_map<const Value*, int> places_;  // the buffers that each may lie in, at most
};

// Which node is the last in a trip to need each tensor.
class FinalUses {
 public:
  explicit FinalUses(Loop& loop) {
    for (const CarriedValue& carried : loop.values) ++kept_[carried.next];
    for_each_node(loop.body, [&](Node& node) {
      const size_t position = positions_.emplace(&node, positions_.size()).first->second;
      const auto read = [&](const Value* value) {
        Use& last = last_[value];
        last = {position, last.position == position ? last.count + 1 : 1};
      };
      for_each_operand(node, [&](const Value* value) {
        read(value);
        // Views and regions could keep it alive under another name.
        if (!writes_results(node)) kept_.try_emplace(value);
      });
      for_each_expr(node, [&](Expr expr) {
        std::unordered_set<const Value*> loaded;
        for (const Expr load : find_all(expr, Kind::kLoad)) loaded.insert(load->value);
        std::ranges::for_each(loaded, read);
      });
    });
  }

  // Whether `update` is the last to need `operand`, and reads it only where it writes.
  bool is_final(const Node& update, const Value* operand) const {
    if (kept_.contains(operand)) return false;
    if (!last_.contains(operand) || !positions_.contains(&update)) return true;
    const auto [position, count] = last_.at(operand);
    return position < positions_.at(&update) || (position == positions_.at(&update) && count == 1);
  }

  bool is_carried_twice(const Value* next) const { return kept_.at(next) > 1; }

 private:
  struct Use {
    size_t position = 0;
    int count = 0;
  };

  Positions positions_;
  std::unordered_map<const Value*, Use> last_;
  std::unordered_map<const Value*, int> kept_;  // with how many carried values each is the next of
};

class OwnershipSettler {
 public:
  explicit OwnershipSettler(Program& program) : program_(program), uses_(count_uses(program)) {}

  Ownership settle() {
    settle_loops(program_.body);
    const Positions positions = positions_in(program_.body);
    std::unordered_map<Expr, size_t> defined_at;
    for (const Node* node : program_.body.nodes) {
      for (const Expr symbol : symbols_defined_by(*node))
        defined_at[symbol] = positions.at(node) + 1;
    }
    for (int position = 0; position < std::ssize(program_.outputs); ++position) {
      Value*& output = program_.outputs[position].value;
      if (output->is_sequence) continue;
      Value* owner = owner_of(output);
      const auto can_hold_output = [&](const Value* value) {
        return is_free(value, positions) && std::ranges::all_of(output->shape, [&](Expr size) {
                 return std::ranges::all_of(find_all(size, Kind::kSymbol), [&](Expr symbol) {
                   return defined_at[symbol] <= positions.at(value->producer);
                 });
               });
      };
      if (!can_hold_output(owner)) {
        owner = output = append_copy(program_.body, output, output->device);
      }
      // What is made only to be updated starts in the output, as a cache that grows does.
      for (Value* operand = overwritable_operand(*owner);
           operand && uses_[operand] == 1 && can_hold_output(operand);
           operand = overwritable_operand(*owner)) {
        result_.in_place.insert(std::exchange(owner, operand));
      }
      result_.outputs[owner] = position;
    }
    return result_;
  }

 private:
  // Whether a node of this block writes it, with no place chosen for it yet.
  bool is_free(const Value* value, const Positions& block) const {
    return !value->constant && block.contains(value->producer) &&
           writes_results(*value->producer) && !result_.outputs.contains(value) &&
           !result_.alternating.contains(value) && !result_.in_place.contains(value) &&
           !result_.sides.contains(value) && !loop_owned_.contains(value);
  }

  void settle_loops(Block& block) {
    const Positions positions = positions_in(block);
    for (Node* node : std::exchange(block.nodes, {})) {
      for (Block* nested : blocks_of(*node)) settle_loops(*nested);
      if (If* branch = node->as<If>(); branch && is_steered_by_gpu(*node)) settle_sides(*branch);
      if (Loop* loop = node->as<Loop>()) {
        const Positions body = positions_in(loop->body);
        const FinalUses final_uses(*loop);
        for (CarriedValue& carried : loop->values) {
          if (!update_in_place(carried, body, final_uses)) {
            alternate(*loop, carried, body);
            continue;
          }
          if (!is_free(carried.initial, positions) || uses_[carried.initial] > 1 ||
              std::ranges::count(loop->values, carried.initial, &CarriedValue::initial) > 1) {
            carried.initial = append_copy(block, carried.initial, carried.argument->device);
          }
          loop_owned_.insert(carried.initial);
        }
      }
      block.nodes.push_back(node);
    }
  }

  // The host cannot pass on the address of the side that was taken, so both write to one place.
  void settle_sides(If& branch) {
    for (const bool taken : {true, false}) {
      Block& block = taken ? branch.then_block : branch.else_block;
      const Positions positions = positions_in(block);
      for (auto& [result, if_true, if_false] : branch.values) {
        Value*& side = taken ? if_true : if_false;
        if (!side) continue;
        if (!is_free(owner_of(side), positions)) side = append_copy(block, side, result->device);
        result_.sides[owner_of(side)] = result;
      }
    }
  }

  bool update_in_place(const CarriedValue& carried, const Positions& body, const FinalUses& uses) {
    if (carried.next->is_sequence || carried.next == carried.argument ||
        uses.is_carried_twice(carried.next)) {
      return false;
    }
    std::vector<const Value*> steps = {carried.next};
    while (steps.back() != carried.argument) {
      const Value* step = steps.back();
      const Value* operand = is_free(step, body) ? updated_operand(*step) : nullptr;
      if (!operand || !uses.is_final(*step->producer, operand)) return false;
      steps.push_back(operand);
    }
    result_.in_place.insert(steps.begin(), steps.end());
    return true;
  }

  void alternate(Loop& loop, CarriedValue& carried, const Positions& body) {
    if (carried.next == carried.argument) return;
    if (carried.next->is_sequence) {
      if (std::ranges::count(loop.values, carried.next, &CarriedValue::argument) > 0) {
        carried.next = append_copy(loop.body, carried.next, carried.argument->device);
      }
      return;
    }
    Value* owner = owner_of(carried.next);
    if (!is_free(owner, body)) {
      owner = carried.next = append_copy(loop.body, carried.next, carried.argument->device);
    }
    result_.alternating.insert(owner);
  }

  Program& program_;
  std::unordered_map<const Value*, int> uses_;
  std::unordered_set<const Value*> loop_owned_;
  Ownership result_;
};

}  // namespace

Value* owner_of(Value* value) {
  while (const Alias* alias = value->producer ? value->producer->as<Alias>() : nullptr) {
    if (alias->offset.as_integer() != 0 || product(alias->source->shape) != product(value->shape))
      break;
    value = alias->source;
  }
  return value;
}

bool is_final_use(Loop& loop, const Node& update, const Value* operand) {
  return FinalUses(loop).is_final(update, operand);
}

Compute copy_of(Value* source, Value* output) {
  const Index variables = new_variables(output->shape);
  return {output, variables,
          load_flat(source, flatten(without_unit_loops(variables), output->shape))};
}

Value* updated_operand(const Value& value) {
  if (const auto* scatter = value.producer->as<Scatter>()) return scatter->initial;
  if (const auto* call = value.producer->as<Call>()) {
    for (const Argument& argument : call->arguments) {
      if (argument.kind == Argument::Kind::kUpdate && argument.value == &value)
        return argument.initial;
    }
  }
  return nullptr;
}

Value* overwritable_operand(const Value& value) {
  Value* operand = updated_operand(value);
  if (!operand || operand->device != value.device) return nullptr;
  int uses = 0;
  for_each_operand(*value.producer, [&](const Value* each) { uses += each == operand; });
  for_each_expr(*value.producer, [&](Expr expr) { uses += !loads_of(expr, operand).empty(); });
  return uses == 1 ? operand : nullptr;
}

Ownership settle_ownership(Program& program) {
  PlaceLimiter().visit(program.body);
  return OwnershipSettler(program).settle();
}

}  // namespace onnxc::planner
