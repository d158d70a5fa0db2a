#include "compiler/frontend/loop_builder.h"

#include <algorithm>

#include "compiler/frontend/batch_trips.h"
#include "compiler/frontend/carried.h"
#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/merge.h"
#include "compiler/frontend/sequences.h"
#include "compiler/ir/rewrite.h"

namespace onnxc::frontend {
namespace {

using Body = FunctionRef<Trip(Expr, const Operands&)>;

bool keeps_its_rank(const Operand& before, const Operand& after) {
  return before.tensor->is_sequence || is_absent(before) || is_absent(after) ||
         before.tensor.rank() == after.tensor.rank();
}

// Imports the body until what it assumes of the carried values holds for its results too. With
// `ranks_may_change`, returns nothing if one does.
std::optional<Trip> settle(Loop& loop, std::vector<Carried>& carried, Body body,
                           bool ranks_may_change) {
  for (;;) {
    loop.body = {};
    Operands arguments;
    Trip trip;
    {
      const Insertion insertion(loop.body);
      for (Carried& value : carried) arguments.push_back(value.enter(loop.index));
      trip = body(loop.index, arguments);
    }
    if (ranks_may_change && !std::ranges::equal(arguments, trip.carried, keeps_its_rank)) return {};
    bool changed = false;
    for (size_t k = 0; k < carried.size(); ++k) {
      changed |= carried[k].adapt_to(trip.carried[k], loop.index);
    }
    if (!changed) return trip;
  }
}

bool has_steady_shape(Tensor element, const Loop& loop) {
  return std::ranges::all_of(element.shape(),
                             [&](Expr size) { return is_invariant(size, loop.index); });
}

// Each trip writes its row of one tensor, in place.
Tensor collect_in_tensor(Loop& loop, Tensor element) {
  const Type type = element.type();
  const Shape shape = inserted(element.shape(), 0, as_size(loop.trip_limit, "the trip count"));
  const Tensor initial = full(shape, type, 0);
  const Tensor argument = Program::current().new_value(type, shape);
  const Insertion insertion(loop.body);
  const Tensor next = scatter(argument, element.shape(), [&](const Index& index) {
    return Write{inserted(index, 0, loop.index), element(index)};
  });
  Value* result = Program::current().new_value(type, shape);
  loop.values.push_back({result, argument.value(), initial.value(), next.value()});
  return result;
}

Tensor collect_in_sequence(Loop& loop, Tensor element) {
  const Type type = element.type();
  const Shape sizes = invariant_sizes(element.shape(), loop.index);
  const Tensor initial = empty_sequence(type, sizes).tensor;
  const Tensor argument = new_sequence(type, sizes);
  const Insertion insertion(loop.body);
  const Tensor next = insert({argument}, element).tensor;
  Value* result = new_sequence(type, sizes);
  loop.values.push_back({result, argument.value(), initial.value(), next.value()});
  return result;
}

// A random operator draws one key for the whole loop, from which a GPU can derive each trip's.
void draw_keys_before(Loop& loop) {
  for_each_node(loop.body, [&](Node& node) {
    Call* call = node.as<Call>();
    if (call == nullptr || call->kernel != "next_seed") return;
    const Expr key = new_symbol(kUInt64, "seed");
    const Expr own = std::exchange(call->find("seed")->exprs[0], key);
    append(std::move(*call));
    node.operation = Let{own, apply(Primitive::kRandomBits, key, cast(loop.index, kUInt64))};
  });
}

// Appends the loop, and returns a sequence for each of the tensors that a trip yields.
Operands finish(Loop loop, const Tensors& elements) {
  const bool is_counted = proven(loop.condition);
  const auto fits_tensor = [&](Tensor element) {
    return is_counted && element.type() != kString && has_steady_shape(element, loop);
  };
  const Expr length = is_counted ? loop.trip_limit : Expr();
  Tensors collected;
  if (std::ranges::all_of(elements, fits_tensor) && can_batch_trips(loop, elements)) {
    collected = batch_trips(loop, elements);
  } else {
    for (const Tensor element : elements) {
      collected.push_back(fits_tensor(element) ? collect_in_tensor(loop, element)
                                               : collect_in_sequence(loop, element));
    }
    draw_keys_before(loop);
    append(std::move(loop));
  }
  Operands sequences;
  for (const Tensor all : collected) {
    sequences.push_back(all->is_sequence ? Operand{.tensor = all, .length = length} : unstack(all));
  }
  return sequences;
}

LoopResults build_trips(Expr trip_limit, Expr start, const Operands& initial, Body body,
                        bool from_first);

// For a loop that is sure to make a trip.
LoopResults peel_first_trip(Expr trip_limit, const Operands& initial, Body body) {
  const Trip first = body(0, initial);
  LoopResults results = build_trips(
      trip_limit - 1, first.go_on, first.carried,
      [&](Expr index, const Operands& carried) { return body(index + 1, carried); }, false);
  for (size_t k = 0; k < first.collected.size(); ++k) {
    results.collected[k] = insert(results.collected[k], first.collected[k], 0);
  }
  return results;
}

// Whether some sizes settle with the first trip while others go on changing. So it is when a
// decoder reads a whole prompt and then a token at a time, and from there on its cache grows
// evenly.
bool has_odd_first_trip(const Loop& loop, const std::vector<Carried>& carried, const Trip& trip) {
  bool settles = false;
  bool goes_on = false;
  for (size_t k = 0; k < carried.size(); ++k) {
    for (const bool each : carried[k].sizes_settle(trip.carried[k], loop.index)) {
      (each ? settles : goes_on) = true;
    }
  }
  return settles && goes_on;
}

// `trip` was imported for a loop with this index.
LoopResults peel_any_first_trip(Expr trip_limit, Expr start, const Operands& initial, Body body,
                                const Trip& trip, Expr index) {
  const Expr makes_one = start && 0 < trip_limit;
  if (proven(makes_one)) return peel_first_trip(trip_limit, initial, body);
  Branch some;
  {
    const Insertion insertion(some.block);
    const LoopResults results = peel_first_trip(trip_limit, initial, body);
    some.results = results.carried;
    std::ranges::copy(results.collected, back_inserter(some.results));
  }
  Branch none{.results = initial};
  for (const Tensor element : trip.collected) {
    const Insertion insertion(none.block);
    none.results.push_back(
        {empty_sequence(element.type(), invariant_sizes(element.shape(), index)).tensor});
  }
  const Operands results = merge(makes_one, std::move(some), std::move(none));
  const auto first_collected = results.begin() + std::ssize(initial);
  return {{results.begin(), first_collected}, {first_collected, results.end()}};
}

LoopResults build_trips(Expr trip_limit, Expr start, const Operands& initial, Body body,
                        bool from_first) {
  trip_limit = max(trip_limit, 0);
  const int64_t last_index = std::clamp<int64_t>(trip_limit->bounds.high - 1, 0, kMaxSize);
  Loop loop{.index = new_symbol(kInt64, "trip", {0, last_index})};
  std::vector<Carried> carried(initial.begin(), initial.end());
  const std::optional<Trip> settled = settle(loop, carried, body, from_first);
  // The first trip changes a rank, as when a sum of vectors starts from a scalar 0.
  if (!settled) {
    require(start && 0 < trip_limit,
            "it makes no trip, but its results have the ranks that the first trip gives them");
    return peel_first_trip(trip_limit, initial, body);
  }
  const Trip& trip = *settled;
  const auto is_optional = [](const Operand& operand) { return exists(operand.present); };
  if (from_first && has_odd_first_trip(loop, carried, trip) &&
      std::ranges::none_of(initial, is_optional)) {
    return peel_any_first_trip(trip_limit, start, initial, body, trip, loop.index);
  }

  if (proven(trip.go_on)) {
    loop.trip_limit = select(start, trip_limit, 0);
    loop.condition = boolean(true);
  } else {
    loop.trip_limit = trip_limit;
    loop.condition = new_symbol(kBool, "go_on");
    loop.scalars.push_back({loop.condition, start, trip.go_on});
  }
  const Expr trips = new_size("trips");
  for (size_t k = 0; k < carried.size(); ++k) carried[k].connect(loop, trip.carried[k], trips);

  LoopResults results{.collected = finish(std::move(loop), trip.collected)};
  for (size_t k = 0; k < carried.size(); ++k) {
    results.carried.push_back(carried[k].leave(trip.carried[k]));
  }
  return results;
}

}  // namespace

LoopResults build_loop(Expr trip_limit, Expr start, const Operands& initial, Body body) {
  return build_trips(trip_limit, start, initial, body, true);
}

const OnnxGraph& graph_attribute(const Op& op, const std::string& name) {
  return *op.node().find(name)->graph;
}

Trip import_trip(Op& op, const Operands& arguments, const Operands& carried, int first_carried) {
  const OnnxGraph& body = graph_attribute(op, "body");
  if (body.inputs.size() != arguments.size()) {
    throw StaticError(
        text("its body has {} inputs, expected {}", body.inputs.size(), arguments.size()));
  }
  const size_t needed = first_carried + std::max(op.node().outputs.size(), carried.size());
  if (body.outputs.size() < needed) {
    throw StaticError(text("its body has {} outputs, expected {}", body.outputs.size(), needed));
  }
  const Operands outputs = op.importer().import_graph(
      body, arguments, Insertion::current().block(), [&](const Operands& results) {
        for (size_t k = 0; k < carried.size(); ++k) {
          if (carried[k].tensor->is_sequence) continue;
          require_rank(results[first_carried + k].tensor, carried[k].tensor.rank(),
                       "a carried value");
        }
      });

  const auto first_collected = outputs.begin() + first_carried + std::ssize(carried);
  Trip trip{.carried = {outputs.begin() + first_carried, first_collected}};
  for (auto output = first_collected; output != outputs.end(); ++output) {
    if (output->tensor->is_sequence || exists(output->present)) {
      refuse("output {} of its body must be a tensor", output - outputs.begin());
    }
    trip.collected.push_back(output->tensor);
  }
  if (first_carried == 1) {
    const Tensor go_on = outputs.front().tensor;
    if (go_on.type() != kBool || go_on->is_sequence) refuse("its body's condition is not a bool");
    trip.go_on = read_scalar(go_on);
  }
  return trip;
}

}  // namespace onnxc::frontend
