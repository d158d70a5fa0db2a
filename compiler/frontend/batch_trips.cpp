#include "compiler/frontend/batch_trips.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/dense/cuda_bytes.h"
#include "compiler/dense/softmax.h"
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

  void add(Node& node) {
    const Insertion insertion(node.origins.front());
    if (const auto* check = node.as<Check>()) {
      append(Check{check->condition || eq(trips_, 0), check->message, check->values});
      has_waived_check_ = true;
    } else if (node.as<Call>() != nullptr) {
      Value* result = results_of(node).front();
      batched_[result] = reshape(batched_call(node), inserted(result->shape, 0, trips_));
    } else if (needs_no_trip(node)) {
      Insertion::current().block().nodes.push_back(&node);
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
  // Weights stay as they are, so that a product can pack them or share them between its batches.
  bool needs_no_trip(const Node& node) const {
    const auto* compute = node.as<Compute>();
    const auto is_batched = [&](Expr load) { return batched_.contains(load->value); };
    if (compute == nullptr || compute->body->has_check ||
        std::ranges::any_of(find_all(compute->body, Kind::kLoad), is_batched)) {
      return false;
    }
    return compute->output->foldable ||
           (is_view(*compute) && !has_waived_check_ && is_invariant(compute->body, index_));
  }

  // With the trips merged into its first axis.
  Tensor merged(Tensor tensor) const {
    return reshape(batched(tensor), with(tensor.shape(), 0, trips_ * tensor.dim(0)));
  }

  Tensor batched_call(const Node& node) const {
    if (const auto softmax = dense::as_softmax(node)) {
      return dense::softmax(batched(softmax->x), softmax->axis + 1);
    }
    if (auto conv = dense::as_conv(node)) {
      conv->x = merged(conv->x);
      return dense::build(*conv);
    }
    if (dense::is_byte_kernel(node)) {
      Call call = *node.as<Call>();
      const Tensor x = merged(call.find("x")->value);
      call.find("x")->value = x.value();
      call.find("batch")->exprs = {x.dim(0)};
      const Shape shape = with(results_of(node).front()->shape, 0, x.dim(0));
      return dense::append_with_new_result(std::move(call), kInt32, shape);
    }
    const auto [a, b, epilogue] = *dense::as_matmul(node);
    if (batched_.contains(b.value()) || !proven(eq(b.dim(0) * b.dim(1), 1))) {
      return dense::build({merged(a), merged(b), epilogue});
    }
    return dense::build({reshape(batched(a), with(a.shape(), 2, trips_ * a.dim(2))), b, epilogue});
  }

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
  bool has_waived_check_ = false;            // which later nodes cannot rely on without a trip
};

bool is_batchable_call(const Node& node) {
  // A larger one keeps a CPU busy by itself, and its tensors stay in cache only one trip at a time.
  constexpr double kMaxCpuElements = 1 << 16;
  const auto is_large = [](const Value* result) {
    return !result->is_sequence && estimate(product(result->shape)) > kMaxCpuElements;
  };
  if (Program::current().options.target == Target::kCpu &&
      std::ranges::any_of(results_of(node), is_large)) {
    return false;
  }
  const auto is_fixed = [](const dense::Epilogue& epilogue) {
    return !epilogue.addend && (!epilogue.bias || constant_of(epilogue.bias) != nullptr);
  };
  if (const auto conv = dense::as_conv(node))
    return constant_of(conv->w) != nullptr && is_fixed(conv->epilogue);
  if (const auto product = dense::as_matmul(node)) return is_fixed(product->epilogue);
  if (dense::is_byte_kernel(node)) {
    return std::ranges::all_of(node.as<Call>()->arguments, [](const Argument& each) {
      return each.kind != Argument::Kind::kInput || each.name == "x" || each.value->foldable;
    });
  }
  return dense::as_softmax(node).has_value();
}

// Sizes, and the extents of reductions, must be the same on every trip.
bool has_steady_extents(Node& node, Expr loop_index) {
  const auto steady = [&](Expr size) { return is_invariant(size, loop_index); };
  if (node.as<Call>() != nullptr) {
    bool holds = is_batchable_call(node);
    for_each_expr(node, [&](Expr expr) { holds = holds && steady(expr); });
    return holds && std::ranges::all_of(results_of(node).front()->shape, steady);
  }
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
    if (node->as<Call>() != nullptr) {
      for (const Value* result : results_of(*node)) {
        computed = std::max(computed, estimate(product(result->shape)));
      }
    }
    if (compute == nullptr || compute->output->foldable) continue;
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
  return loop.scalars.empty() && loop.values.empty() &&
         std::ranges::all_of(loop.body.nodes,
                             [&](Node* node) { return has_steady_extents(*node, loop.index); }) &&
         has_modest_intermediates(loop, elements);
}

Tensors batch_trips(const Loop& loop, const Tensors& elements) {
  Batcher batcher(loop);
  for (Node* node : loop.body.nodes) batcher.add(*node);
  Tensors stacked;
  for (const Tensor element : elements) stacked.push_back(batcher.batched(element));
  return stacked;
}

}  // namespace onnxc::frontend
