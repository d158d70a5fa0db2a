#include "compiler/frontend/batch_trips.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/frontend/carried.h"
#include "compiler/ir/rewrite.h"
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
      define(compute.output, [&](const Index& index) { return element_at(compute, index); });
    }
  }

  Tensor batched(Tensor tensor) const {
    const auto found = batched_.find(tensor.value());
    if (found != batched_.end()) return found->second;
    return broadcast_to(tensor, inserted(tensor.shape(), 0, trips_));
  }

 private:
  void define(Value* value, Formula element) {
    batched_[value] = compute(inserted(value->shape, 0, trips_), value->type, [&](const Index& at) {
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
      if (!part->flat) return found->second(inserted(index, 0, trip));
      return load_flat(found->second.value(), trip * product(part->value->shape) + index[0]);
    });
  }

  Expr index_;
  Expr trips_;
  std::unordered_map<const Value*, Tensor> batched_;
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

}  // namespace

bool can_batch_trips(const Loop& loop) {
  return loop.scalars.empty() && loop.values.empty() &&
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
