#include "compiler/planner/memory_plan.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/patterns.h"
#include "compiler/planner/gpu_regions.h"
#include "compiler/planner/ownership.h"

namespace onnxc::planner {

using namespace ir;

namespace {

// When each written tensor is needed, in a numbering of the nodes in program order.
class Lifetimes {
 public:
  struct Life {
    Value* value;
    int begin;
    int end;
  };

  Lifetimes(Program& program, const Ownership& ownership) : ownership_(ownership) {
    visit(program.body);
    ++now_;
    for (const Port& output : program.outputs) use(output.value);
  }

  std::vector<Life> lives;  // in the order of the nodes that write them
  std::vector<Value*> sequences;

 private:
  struct OpenLoop {
    int begin;
    std::vector<size_t> outer_lives;  // those that every trip reads
  };

  void visit(Block& block) {
    for (Node* node : block.nodes) {
      if (!node->is_alongside) ++now_;
      if (auto* branch = node->as<If>()) {
        if (is_steered_by_gpu(*node)) {
          use(branch->condition->value);
          for (Value* result : results_of(*node)) define(*node, result);
        }
        visit(*branch);
      } else if (auto* loop = node->as<Loop>()) {
        visit(*loop);
      } else {
        for (const Value* input : inputs_of(*node)) use(input);
        for (Value* result : results_of(*node)) define(*node, result);
      }
    }
  }

  void define(const Node& node, Value* value) {
    if (value->is_sequence) return sequences.push_back(value);
    if (const auto* alias = node.as<Alias>()) return share(value, alias->source);
    if (ownership_.in_place.contains(value)) return share(value, updated_operand(*value));
    if (ownership_.sides.contains(value)) return share(value, ownership_.sides.at(value));
    owners_[value] = {lives.size()};
    // Each trip's next value is read by the trip after it.
    const int begin = ownership_.alternating.contains(value) ? loops_.back().begin : now_;
    lives.push_back({value, begin, now_});
  }

  void share(const Value* value, const Value* source) {
    const std::vector<size_t> owners = owners_[source];
    std::vector<size_t>& own = owners_[value];
    for (const size_t owner : owners) {
      if (std::ranges::find(own, owner) == own.end()) own.push_back(owner);
    }
  }

  void use(const Value* value) {
    for (const size_t owner : owners_[value]) {
      lives[owner].end = now_;
      const auto spanning = std::ranges::find_if(
          loops_, [&](const OpenLoop& loop) { return loop.begin > lives[owner].begin; });
      if (spanning != loops_.end()) spanning->outer_lives.push_back(owner);
    }
  }

  void hand_on(const Value* from, const Value* to) {
    if (!from) return;
    use(from);
    share(to, from);
  }

  void visit(If& branch) {
    visit(branch.then_block);
    ++now_;
    for (const auto& merged : branch.values) hand_on(merged.if_true, merged.result);
    visit(branch.else_block);
    ++now_;
    for (const auto& merged : branch.values) {
      hand_on(merged.if_false, merged.result);
      if (merged.result->is_sequence) sequences.push_back(merged.result);
    }
  }

  void visit(Loop& loop) {
    loops_.push_back({now_, {}});
    for (const auto& carried : loop.values) {
      hand_on(carried.initial, carried.argument);
      if (carried.argument->is_sequence) sequences.push_back(carried.argument);
    }
    visit(loop.body);
    ++now_;
    for (const auto& carried : loop.values) {
      hand_on(carried.next, carried.result);
      hand_on(carried.argument, carried.result);
    }
    for (const size_t owner : loops_.back().outer_lives) lives[owner].end = now_;
    loops_.pop_back();
  }

  const Ownership& ownership_;
  std::unordered_map<const Value*, std::vector<size_t>> owners_;  // the lives each may lie in
  std::vector<OpenLoop> loops_;
  int now_ = 0;
};

class BufferAssigner {
 public:
  BufferAssigner(MemoryPlan& plan, const Ownership& ownership)
      : plan_(plan), ownership_(ownership) {}

  void assign(const Lifetimes::Life& life) {
    const Value& value = *life.value;
    if (const auto output = ownership_.outputs.find(&value); output != ownership_.outputs.end()) {
      plan_.storage[&value] = {Storage::Kind::kOutput, output->second};
      return;
    }
    const Expr bytes = product(value.shape) * size_of(value.type);
    if (ownership_.alternating.contains(&value)) {
      plan_.storage[&value] = {Storage::Kind::kAlternating, static_cast<int>(plan_.buffers.size())};
      plan_.buffers.insert(plan_.buffers.end(), 2, {value.device, {bytes}});
      return;
    }
    release_before(life.begin);
    if (take_over_operand(life)) return;
    const int index = free_buffer(value.device, estimate(bytes));
    if (sizes_seen_.emplace(index, bytes->id).second) plan_.buffers[index].sizes.push_back(bytes);
    plan_.storage[&value] = {Storage::Kind::kBuffer, index};
    busy_.emplace(life.end, Tenant{&value, index});
  }

 private:
  struct Tenant {
    const Value* value;
    int buffer;
  };

  void release_before(int time) {
    for (; !busy_.empty() && busy_.begin()->first < time; busy_.erase(busy_.begin())) {
      const int index = busy_.begin()->second.buffer;
      free_on(plan_.buffers[index].device).emplace(capacities_[index], index);
    }
  }

  // An update runs in place when its operand dies there and is not read in any other way.
  bool take_over_operand(const Lifetimes::Life& life) {
    const Value* operand = overwritable_operand(*life.value);
    if (!operand) return false;
    bool has_views = false;
    for (const Value* input : inputs_of(*life.value->producer)) {
      has_views |= input->producer && !input->constant && !plan_.storage.contains(input);
    }
    const auto [first, last] = busy_.equal_range(life.begin);
    const auto tenant =
        std::find_if(first, last, [&](auto& x) { return x.second.value == operand; });
    if (has_views || tenant == last) return false;
    const int index = tenant->second.buffer;
    busy_.erase(tenant);
    busy_.emplace(life.end, Tenant{life.value, index});
    plan_.storage[life.value] = {Storage::Kind::kInPlace, index};
    return true;
  }

  // The smallest that fits, else the largest, which then grows.
  int free_buffer(Device device, double bytes) {
    auto& free = free_on(device);
    int index = static_cast<int>(plan_.buffers.size());
    if (free.empty()) {
      plan_.buffers.push_back({device, {}});
    } else {
      const auto fitting = free.lower_bound(bytes);
      index = free.extract(fitting == free.end() ? std::prev(fitting) : fitting).mapped();
    }
    capacities_[index] = std::max(capacities_[index], bytes);
    return index;
  }

  std::multimap<double, int>& free_on(Device device) { return free_[static_cast<int>(device)]; }

  MemoryPlan& plan_;
  const Ownership& ownership_;
  std::multimap<int, Tenant> busy_;  // by the time of the last use
  std::multimap<double, int> free_[2];
  std::unordered_map<int, double> capacities_;
  std::set<std::pair<int, uint32_t>> sizes_seen_;  // buffers and ids
};

}  // namespace

MemoryPlan plan_memory(Program& program) {
  const Ownership ownership = settle_ownership(program);
  const Lifetimes lifetimes(program, ownership);
  MemoryPlan plan;
  for (const Value* value : ownership.in_place) plan.storage[value] = {Storage::Kind::kInPlace};
  for (const auto& [side, result] : ownership.sides) {
    plan.storage[side] = {.kind = Storage::Kind::kSide, .result = result};
  }
  BufferAssigner assigner(plan, ownership);
  for (const Lifetimes::Life& life : lifetimes.lives) assigner.assign(life);
  for (const Value* sequence : lifetimes.sequences) {
    plan.storage[sequence] = {Storage::Kind::kSequence, plan.sequence_count++};
  }
  plan.moves = find_sequence_moves(program);
  return plan;
}

}  // namespace onnxc::planner
