#include "compiler/frontend/batch_trips.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/frontend/carried.h"
#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"

namespace onnxc::frontend {

using namespace ir;

namespace {

class Batcher {
 public:
  explicit Batcher(const Loop& loop)
      : index_(loop.index), trips_(as_size(loop.trip_limit, "the trip count")) {}

  void add(const Node& node) {
    const Insertion insertion(node.origins.front());
    if (const auto* check = node.as<Check>()) {
      append(Check{check->condition || eq(trips_, 0), check->message, check->values});
    } else if (const auto* alias = node.as<Alias>()) {
      define(alias->output, [&](const Index& index) {
        return load_flat(alias->source, alias->offset + flatten(index, alias->output->shape));
      });
    } else {
      const Compute& compute = *node.as<Compute>();
      if (is_the_same_on_every_trip(compute.body)) shared_.insert(compute.output);
      define(compute.output, [&](const Index& index) { return element_at(compute, index); });
    }
  }

  Tensor batched(Tensor tensor) const {
    const auto found = batched_.find(tensor.value());
    return broadcast_to(found == batched_.end() ? tensor : found->second,
                        inserted(tensor.shape(), 0, trips_));
  }

 private:
  bool is_the_same_on_every_trip(Expr body) const {
    const auto varies = [&](Expr load) {
      return batched_.contains(load->value) && !shared_.contains(load->value);
    };
    return is_invariant(body, index_) && std::ranges::none_of(find_all(body, Kind::kLoad), varies);
  }

  // What is shared still has an axis for the trip, so that it is not computed when there is none.
  void define(Value* value, Formula element) {
    const Shape shape =
        inserted(value->shape, 0, shared_.contains(value) ? min(trips_, 1) : trips_);
    batched_[value] = compute(shape, value->type, [&](const Index& at) {
      return on_trip(element(without(at, 0)), at[0]);
    });
  }

  Expr on_trip(Expr expr, Expr trip) const {
    return rewrite(expr, [&](Expr part) -> Expr {
      if (part == index_) return trip;
      const auto found = part->kind == Kind::kLoad ? batched_.find(part->value) : batched_.end();
      if (found == batched_.end()) return {};
      Index index;
      for (const Expr position : part->operands) index.push_back(on_trip(position, trip));
      const Expr row = shared_.contains(part->value) ? Expr(0) : trip;
      if (!part->flat) return found->second(inserted(index, 0, row));
      return load_flat(found->second.value(), row * product(part->value->shape) + index[0]);
    });
  }

  Expr index_;
  Expr trips_;
  std::unordered_map<const Value*, Tensor> batched_;
  std::unordered_set<const Value*> shared_;  // batched, but computed once for all trips
};

// Sizes, and the extents of reductions, must be the same on every trip.
bool has_steady_extents(const Node& node, Expr loop_index) {
  const auto steady = [&](Expr size) { return is_invariant(size, loop_index); };
  if (const auto* check = node.as<Check>()) {
    return steady(check->condition) && std::ranges::all_of(check->values, steady);
  }
  if (const auto* alias = node.as<Alias>()) {
    return std::ranges::all_of(alias->output->shape, steady);
  }
  const auto* compute = node.as<Compute>();
  if (compute == nullptr) return false;
  bool holds = std::ranges::all_of(compute->output->shape, steady);
  walk(compute->body, [&](Expr part) {
    if (part->kind == Kind::kVariable) holds = holds && steady(extent_of(part));
    return holds;
  });
  return holds;
}

// A batch holds each intermediate tensor for every trip at once. That is too much when they are
// far larger than what a trip reads and yields.
bool has_modest_intermediates(const Loop& loop, const Tensors& elements) {
  constexpr double kMostGrowth = 16;
  double passed = 64;
  double computed = 0;
  for (const Tensor element : elements) passed = std::max(passed, estimate(element.count()));
  for (const Node* node : loop.body.nodes) {
    const auto* compute = node->as<Compute>();
    if (compute == nullptr) continue;
    const double count = estimate(product(compute->output->shape));
    if (!is_view(*compute)) {
      computed = std::max(computed, count);
    } else if (!is_invariant(compute->body, loop.index)) {
      passed = std::max(passed, count);
    }
  }
  return computed <= kMostGrowth * passed;
}

}  // namespace

bool can_batch_trips(const Loop& loop, const Tensors& elements) {
  return loop.scalars.empty() && loop.values.empty() && has_modest_intermediates(loop, elements) &&
         std::ranges::all_of(loop.body.nodes, [&](const Node* node) {
           return has_steady_extents(*node, loop.index);
         });
}

Tensors batch_trips(const Loop& loop, const Tensors& elements) {
  Batcher batcher(loop);
  for (const Node* node : loop.body.nodes) batcher.add(*node);
  Tensors stacked;
  for (const Tensor element : elements) stacked.push_back(batcher.batched(element));
  return stacked;
}

}  // namespace onnxc::frontend
