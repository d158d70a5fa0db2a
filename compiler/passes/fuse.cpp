#include <algorithm>
#include <set>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/ir/shared_term.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/placement.h"

namespace onnxc::passes {

using namespace ir;

namespace {

// Kernels stop growing here, which keeps this pass and the C++ compiler linear.
constexpr int kMaxDepth = 48;
constexpr int kMaxParts = 300;
constexpr size_t kMaxInputs = 32;
// Work per element that may be repeated to save storing it. A GPU has more arithmetic to spare.
constexpr double kCpuRepeatableCost = 6;
constexpr double kGpuRepeatableCost = 64;
// One thread or block does a whole row, so a few very long rows get a kernel of their own.
constexpr double kCostlyRow = 1 << 17;
constexpr double kManyRows = 64;

Exprs bodies_of(Node& node) {
  Exprs bodies;
  for_each_expr(node, [&](Expr expr) { bodies.push_back(expr); });
  return bodies;
}

Index loops_of(const Node& node) {
  return node.as<Compute>() ? node.as<Compute>()->variables : node.as<Scatter>()->variables;
}

Index moving_loops(const Index& variables) {
  Index loops = without_unit_loops(variables);
  std::erase_if(loops, [](Expr loop) { return loop.is_constant(); });
  return loops;
}

bool is_full(Node& node) {
  int parts = 0;
  std::unordered_set<const Value*> inputs;
  for (const Expr body : bodies_of(node)) {
    if (body->depth > kMaxDepth) return true;
    walk(body, [&](Expr part) {
      if (part->kind == Kind::kLoad) inputs.insert(part->value);
      return ++parts <= kMaxParts && !is_host_scalar(part);
    });
  }
  return parts > kMaxParts || inputs.size() > kMaxInputs;
}

// The CPU moves these in tiles, where a fused kernel would gather each of its operands by lane.
bool is_large_transpose(const Node& node) {
  constexpr double kLargeTranspose = 4096;
  const Compute* copy = node.as<Compute>();
  if (!copy || !is_view(*copy) || copy->output->type != kFloat32 ||
      estimate(product(copy->output->shape)) < kLargeTranspose) {
    return false;
  }
  const Index loops = moving_loops(copy->variables);
  return transposed_loop(copy->body, loops, 8) && as_affine(offset_of(copy->body), loops);
}

// A tensor less a smaller one, such as its mean. Storing that costs a GPU more than repeating it.
bool is_centering(const Compute& producer) {
  const auto is_load = [](Expr part) { return part->kind == Kind::kLoad && !part->has_check; };
  const Expr body = producer.body;
  return is_apply(body, Primitive::kSub) && std::ranges::all_of(body->operands, is_load) &&
         body->operands[1]->variables.size() < body->variables.size();
}

// How often a kernel evaluates each of its parts, given that invariant ones are hoisted.
class Frequencies {
 public:
  explicit Frequencies(Node& node) : loops_(moving_loops(loops_of(node))) {
    enter(loops_, 1);
    for (const Expr body : bodies_of(node)) {
      Exprs reductions = find_all(body, Kind::kReduce);
      // Outer reductions have the greater depth.
      std::ranges::stable_sort(reductions, std::greater(), [](Expr x) { return x->depth; });
      for (const Expr reduction : reductions) {
        enter(variables_of(reduction), of(reduction));
        if (is_hoisted(reduction)) hoisted_levels_.insert(level_of(reduction, loops_));
      }
      walk_unconditional(body, [&](Expr part) {
        if (part->kind == Kind::kLoad) unconditional_.insert(part);
        return part->has_load;
      });
    }
  }

  double of(Expr part) const {
    double trips = 1;
    for (const Expr variable : part->variables) {
      if (const auto found = trips_.find(variable); found != trips_.end()) {
        trips = std::max(trips, found->second);
      }
    }
    return trips;
  }

  // Whether a reduction in place of `load` would be evaluated only as often as of(load) says.
  bool can_host_reduction(Expr load, double row_cost) const {
    const auto is_loop = [&](Expr x) { return std::ranges::count(loops_, x) == 1; };
    if (!std::ranges::all_of(load->variables, is_loop)) return false;
    if (!is_hoisted(load)) return true;
    return unconditional_.contains(load) && (row_cost < kCostlyRow || of(load) >= kManyRows) &&
           std::ranges::all_of(hoisted_levels_,
                               [&](size_t x) { return x == level_of(load, loops_); });
  }

 private:
  void enter(const Index& variables, double trips) {
    for (const Expr variable : variables) {
      trips *= estimate(extent_of(variable));
      trips_[variable] = std::max(trips_[variable], trips);
    }
  }

  bool is_hoisted(Expr part) const { return level_of(part, loops_) < loops_.size(); }

  Index loops_;
  std::unordered_map<Expr, double> trips_;
  std::unordered_set<Expr> unconditional_;
  std::set<size_t> hoisted_levels_;
};

// Directly, or through a few steps that have yet to be fused, such as a scale and a bias.
bool reads_integer_sums(Expr body, int steps) {
  return std::ranges::any_of(find_all(body, Kind::kLoad), [&](Expr load) {
    const Node* producer = load->value->producer;
    if (!producer || load->value->foldable) return false;
    if (const Call* call = producer->as<Call>()) return call->kernel == "integer_conv";
    const Compute* step = producer->as<Compute>();
    return steps > 0 && step && step->output->type == kFloat32 &&
           reads_integer_sums(step->body, steps - 1);
  });
}

// Bytes that are made from an integer product's sums can be its epilogue, and are a quarter of
// their size. A user that reduces cannot be one, nor can a user serve two products.
bool is_better_as_epilogue(const Compute& producer, const Node& user) {
  const Compute* reader = user.as<Compute>();
  return size_of(producer.output->type) == 1 && reader &&
         (reader->body->has_reduce || reads_integer_sums(reader->body, 0)) &&
         reads_integer_sums(producer.body, 3);
}

class Fuser {
 public:
  explicit Fuser(Program& program)
      : is_for_gpu_(program.options.target == Target::kCuda),
        repeatable_cost_(is_for_gpu_ ? kGpuRepeatableCost : kCpuRepeatableCost) {
    for (const Port& output : program.outputs) stored_.insert(output.value);
    index(program.body);
  }

  // Consumers come first, so that a producer sees the whole kernels that its uses end up in.
  void fuse(Block& block) {
    for (auto each = block.nodes.rbegin(); each != block.nodes.rend(); ++each) {
      Node& node = **each;
      for (Block* nested : blocks_of(node)) fuse(*nested);
      if (node.as<Compute>() && should_inline(node)) {
        for (Node* user : users_[node.as<Compute>()->output]) inline_into(*user, node);
      } else {
        add_user(node, node);
      }
    }
  }

 private:
  void index(Block& block) {
    for (Node* node : block.nodes) {
      blocks_[node] = &block;
      for_each_operand(*node, [&](const Value* value) { stored_.insert(value); });
      if (!node->as<Compute>() && !node->as<Scatter>()) {
        for (const Value* input : inputs_of(*node)) stored_.insert(input);
      }
      for (Block* nested : blocks_of(*node)) index(*nested);
    }
  }

  void add_user(Node& user, const Node& reader) {
    for (const Value* input : inputs_of(reader)) {
      if (uses_.emplace(input->id, &user).second) users_[input].push_back(&user);
    }
  }

  bool should_inline(const Node& node) {
    const Compute& producer = *node.as<Compute>();
    const std::vector<Node*>& users = users_[producer.output];
    if (stored_.contains(producer.output)) return false;
    const double cost = cost_of(producer.body);
    if (!producer.body->has_load && !producer.body->has_reduce && cost <= 4) return true;
    const bool folds = is_worth_folding(*producer.output);
    const bool is_trivial =
        !producer.body->has_reduce && (cost <= 2 || (is_for_gpu_ && is_centering(producer)));
    if (users.size() > 1 && !is_trivial) return false;
    return std::ranges::all_of(users, [&](Node* user) {
      if (blocks_[user] != blocks_[&node] || is_full(*user)) return false;
      // Strings keep a kernel on the host, where it should not take its neighbours.
      if (is_for_gpu_ && planner::has_strings(node) != planner::has_strings(*user)) return false;
      if (!is_for_gpu_ && !folds && is_large_transpose(*user)) return false;
      if (is_better_as_epilogue(producer, *user)) return false;
      return (!folds || results_of(*user)[0]->foldable) && pays(producer, cost, *user);
    });
  }

  // A CPU kernel keeps the terms of a row's sum in its output row, so softmax computes them once.
  std::unordered_set<Expr> kept_terms(const Node& user, const Value* terms) const {
    const Compute* compute = user.as<Compute>();
    if (is_for_gpu_ || !compute || compute->output->type != kFloat32) return {};
    const Index loops = moving_loops(compute->variables);
    const auto shared =
        loops.empty() ? std::nullopt : find_shared_term(compute->body, loops.back());
    if (!shared || shared->term->kind != Kind::kLoad || shared->term->value != terms) return {};
    return {shared->term};
  }

  bool pays(const Compute& producer, double cost, Node& user) const {
    // A GPU widens a number for less than it costs to load the wider one.
    const Expr value = producer.body;
    if (is_for_gpu_ && value->kind == Kind::kCast && value->operands[0]->kind == Kind::kLoad &&
        size_of(value->operands[0].type()) < size_of(value.type())) {
      return true;
    }
    const Frequencies frequencies(user);
    std::unordered_set<Expr> sites = kept_terms(user, producer.output);
    double evaluations = 0;
    for (const Expr body : bodies_of(user)) {
      for (const Expr load : loads_of(body, producer.output)) {
        if (producer.body->has_reduce && !frequencies.can_host_reduction(load, cost)) return false;
        if (sites.insert(load).second) evaluations += frequencies.of(load);
      }
    }
    const double repeats =
        evaluations / std::max(1.0, estimate(product(producer.output->shape))) - 1;
    if (repeats <= 0.01) return true;
    return !producer.body->has_reduce && repeats <= 4 && repeats * cost <= repeatable_cost_;
  }

  void inline_into(Node& user, const Node& node) {
    for_each_expr(user, [&](Expr& expr) { expr = inlined(expr, *node.as<Compute>()); });
    add_origins(user, node);
    add_user(user, node);
  }

  bool is_for_gpu_;
  double repeatable_cost_;
  std::unordered_set<const Value*> stored_;  // what must be in memory whatever happens
  std::unordered_map<const Node*, const Block*> blocks_;
  std::unordered_map<const Value*, std::vector<Node*>> users_;
  std::set<std::pair<int, const Node*>> uses_;
};

}  // namespace

void fuse(Program& program) { Fuser(program).fuse(program.body); }

}  // namespace onnxc::passes
