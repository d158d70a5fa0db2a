#include "compiler/planner/loop_stages.h"

#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/planner/appends.h"
#include "compiler/planner/padded_products.h"
#include "compiler/planner/region_traits.h"

namespace onnxc::planner {
namespace {

using namespace ir;

constexpr const char* kReserve = "reserve_tensor";

// The GPU takes about as long to write this much as the host takes to wait for it.
constexpr int64_t kRowBytesPerStage = 16 << 20;
// A trip may work on all the room that a growing tensor has, so that starts small and doubles.
constexpr int64_t kFirstStageTrips = 64;
constexpr int64_t kFirstStageGrowthBytes = 1 << 20;

Value* new_value_like(const Value* like) {
  Value* value = Program::current().new_value(like->type, like->shape);
  value->is_sequence = like->is_sequence;
  value->has_rank = like->has_rank;
  return value;
}

// The elements of `tensor` at the same indices, and zero where it has none.
Value* resized(Tensor tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor.value();
  Value* output = Program::current().new_value(tensor.type(), shape);
  const Index variables = new_variables(shape);
  const Index index = without_unit_loops(variables);
  Expr exists = boolean(true);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    exists = exists && index[axis] < tensor.dim(axis);
  }
  append(Compute{output, variables, select(exists, tensor(index), cast(Expr(0), tensor.type()))});
  return output;
}

class Stager {
 public:
  explicit Stager(Node& node) : node_(node), loop_(*node.as<Loop>()), contents_(node) {
    for (const CarriedValue& carried : loop_.values) {
      if (is_appended_to(carried)) set_aside(carried);
    }
    for (const auto& [symbol, initial, next] : loop_.scalars) {
      if (symbol.type() != kInt64 || !is_host_scalar(next)) continue;
      const Expr step = next - symbol;
      if (!contents_.varies(step) && step->bounds.low >= 0) steps_[symbol] = step;
    }
    if (fits_one_kernel(contents_)) return;  // which can make its own checks
    std::ranges::copy_if(loop_.body.nodes, back_inserter(checks_),
                         [&](Node* inner) { return is_foreseeable_check(*inner); });
    for (Node* check : checks_) std::erase(contents_.nodes, check);
  }

  bool pays(FunctionRef<bool(Value*)> belongs_on_host) const {
    const auto is_on_host = [&](const CarriedValue& x) { return belongs_on_host(x.argument); };
    if (!has_plain_tensors(contents_) || std::ranges::any_of(loop_.values, is_on_host))
      return false;
    if (appends_.empty() && checks_.empty() && !grows()) return false;
    const auto is_gpu_data = [&](Expr expr) { return loads_gpu_data(expr, belongs_on_host); };
    if (!waits_for_gpu(contents_, is_gpu_data)) {
      if (!proven(loop_.condition) || steps_.size() != loop_.scalars.size()) return false;
      if (!grows()) return fits_one_kernel(contents_) && has_small_steps(contents_);
      if (!has_cache()) return false;
    }
    std::unordered_map<Expr, Expr> bounded = {{loop_.index, new_size("any")}};
    for (const auto& [symbol, step] : steps_) bounded[symbol] = bounded[loop_.index];
    if (grows() && !Padding(contents_, bounded).is_possible()) return false;
    RegionContents unpadded = contents_;
    std::erase_if(unpadded.nodes, [&](Node* x) { return is_growing_product(*x, contents_); });
    return fits_one_kernel(contents_) ||
           is_queued_alike(unpadded, GpuScalars(contents_, is_gpu_data));
  }

  // The new loop takes over the symbols and results of the old one, which then makes one stage.
  void split() {
    const Expr limit = loop_.trip_limit;
    Loop stages{.index = new_size("stage"),
                .trip_limit = int64_t{INT64_MAX},
                .condition = new_symbol(kBool, "go_on")};
    {
      const Insertion in_stage(stages.body);
      const bool is_padded = grows();
      const Expr trips = let(clamp(limit - done_, 1, trips_per_stage()), "trips", {1, kMaxSize});
      const Expr valid_trips = count_valid_trips(trips);
      for (const Append& each : appends_) detach(each);
      for (Node* check : checks_) std::erase(loop_.body.nodes, check);
      const std::vector<CarriedScalar> scalars = loop_.scalars;
      enter_stage(valid_trips, eq(stages.index, 0), stages);
      for (Append& each : appends_) collect_rows(each, trips);
      if (is_padded) pad_stage(trips);
      const Loop& stage = *append(std::move(loop_))->as<Loop>();

      const Expr made =
          proven(stage.condition) ? valid_trips : let(count_ - done_, "made", {0, kMaxSize});
      leave_stage(stage, made, scalars, stages);
      stages.scalars.push_back({done_, 0, done_ + made});
      const Expr goes_on = stage.condition && done_ + made < limit;
      stages.scalars.push_back({stages.condition, 0 < limit, goes_on});
      for (Node* node : checks_) {
        for_each_expr(*node, [&](Expr& expr) { expr = after(made, expr); });
        node->as<Check>()->condition = node->as<Check>()->condition || logical_not(goes_on);
        stages.body.nodes.push_back(node);
      }
    }
    append(std::move(stages));
  }

 private:
  // A carried sequence that each trip adds one element to, and does nothing else with.
  struct Append {
    CarriedValue sequence;
    Value* element;
    Value* rows = nullptr;  // the elements of one stage
  };

  bool is_appended_to(const CarriedValue& carried) const {
    const Node* producer = carried.next->producer;
    if (!carried.next->is_sequence || std::ranges::count(loop_.body.nodes, producer) == 0) {
      return false;
    }
    const Call* call = producer->as<Call>();
    if (call == nullptr || call->kernel != "insert_element" || call->find("position") != nullptr ||
        call->find("sequence")->initial != carried.argument ||
        contents_.any_varies(call->find("element")->value->shape)) {
      return false;
    }
    int uses = 0;
    for (Node* node : contents_.nodes) {
      for_each_operand(*node, [&](const Value* value) {
        uses += value == carried.argument || value == carried.next ? 1 : 0;
      });
    }
    return uses == 2 && carried.next->type != kString;
  }

  void set_aside(const CarriedValue& carried) {
    appends_.push_back({carried, carried.next->producer->as<Call>()->find("element")->value});
    std::erase(contents_.nodes, carried.next->producer);
    std::erase(contents_.outer_tensors, carried.initial);
    for (Value* own : {carried.result, carried.argument, carried.next}) {
      std::erase(contents_.own_tensors, own);
    }
  }

  // Whether a node is a Check that depends only on how many trips have been made.
  bool is_foreseeable_check(Node& node) const {
    bool holds = node.as<Check>() != nullptr;
    for_each_expr(node, [&](Expr expr) {
      const auto is_foreseeable = [&](Expr symbol) {
        return symbol == index_ || steps_.contains(symbol) || !contents_.varies(symbol);
      };
      holds = holds && is_host_scalar(expr) &&
              std::ranges::all_of(find_all(expr, Kind::kSymbol), is_foreseeable);
    });
    return holds;
  }

  // `expr`, of the old loop's symbols, once a stage has made some trips.
  Expr after(Expr trips, Expr expr) const {
    return rewrite(expr, [&](Expr part) {
      if (part == index_) return done_ + trips;
      return steps_.contains(part) ? part + trips * steps_.at(part) : Expr();
    });
  }

  Expr growth_of(Expr size) const { return max(after(1, size) - after(0, size), 0); }

  // A stage ends before a trip that would fail a check, and the host fails if the loop goes on.
  Expr count_valid_trips(Expr trips) const {
    if (checks_.empty()) return trips;
    const Expr count = new_size("valid");
    Loop search{
        .index = new_size("trip"), .trip_limit = trips, .condition = new_symbol(kBool, "go_on")};
    Expr holds = boolean(true);
    for (const Node* node : checks_)
      holds = holds && after(search.index, node->as<Check>()->condition);
    search.scalars = {{search.condition, boolean(true), holds},
                      {count, 0, search.index + cast(holds, kInt64)}};
    append(std::move(search));
    return count;
  }

  bool grows() const {
    return !has_steady_tensors(contents_, [&](Expr size) { return contents_.varies(size); });
  }

  // Whether products of a steady number of rows read what grows. Copying that on every trip would
  // cost more than they do, whereas more rows would make padding the greater cost.
  bool has_cache() const {
    bool found = false;
    for (const Node* node : contents_.nodes) {
      if (!is_growing_product(*node, contents_)) continue;
      Shape rows = results_of(*node).front()->shape;
      rows.pop_back();
      if (contents_.any_varies(rows)) return false;
      found = true;
    }
    return found;
  }

  Expr trips_per_stage() const {
    Expr row_bytes = 1;
    for (const Append& each : appends_) {
      row_bytes = row_bytes + product(each.element->shape) * size_of(each.element->type);
    }
    const Expr most = max(floor_div(kRowBytesPerStage, row_bytes), 1);
    if (!grows() && checks_.empty()) return most;
    Expr growth_bytes = 1;
    for (const CarriedValue& carried : loop_.values) {
      if (carried.next->is_sequence || !contents_.any_varies(carried.argument->shape)) continue;
      Shape added = carried.argument->shape;
      for (Expr& size : added) size = contents_.varies(size) ? growth_of(size) : size;
      growth_bytes = growth_bytes + product(added) * size_of(carried.argument->type);
    }
    const Expr first = clamp(floor_div(kFirstStageGrowthBytes, growth_bytes), 1, kFirstStageTrips);
    return min(max(first, done_), most);
  }

  void detach(const Append& each) {
    std::erase(loop_.body.nodes, each.sequence.next->producer);
    std::erase_if(loop_.values,
                  [&](const CarriedValue& x) { return x.next == each.sequence.next; });
  }

  // Gives the loop symbols and results of its own, and starts it from where the stages have got to.
  void enter_stage(Expr trips, Expr is_first, Loop& stages) {
    Exprs old = {loop_.index};
    Exprs fresh = {count_};
    for (const CarriedScalar& carried : loop_.scalars) {
      old.push_back(carried.symbol);
      fresh.push_back(
          new_symbol(carried.symbol.type(), carried.symbol->label, carried.symbol->bounds));
    }
    for (CarriedValue& carried : loop_.values) {
      stages.values.push_back({carried.result, new_value_like(carried.result), carried.initial});
      carried.initial = stages.values.back().argument;
      carried.result = new_value_like(carried.result);
    }
    const auto rename = [&](Expr& expr) { expr = substitute(expr, old, fresh); };
    const RegionContents contents(node_);
    for (Node* node : contents.nodes) {
      for_each_expr(*node, rename);
      if (node->as<Call>() == nullptr) continue;
      for (Argument& each : node->as<Call>()->arguments) std::ranges::for_each(each.shape, rename);
    }
    for (Value* tensor : contents.own_tensors) {
      std::ranges::for_each(tensor->shape, rename);
      if (tensor->elements) std::ranges::for_each(*tensor->elements, rename);
    }
    for (size_t k = 0; k < loop_.scalars.size(); ++k) {
      CarriedScalar& carried = loop_.scalars[k];
      carried.symbol = fresh[k + 1];
      // The first condition may be GPU data, which then need not visit the host.
      const bool is_condition = carried.symbol == loop_.condition;
      carried.initial = is_condition ? logical_not(is_first) || carried.initial : old[k + 1];
    }
    loop_.scalars.push_back({count_, done_, count_ + 1});
    loop_.index = new_size("trip");
    loop_.trip_limit = trips;
  }

  void collect_rows(Append& each, Expr trips) {
    const Tensor element = each.element;
    CallBuilder call("sequence", kReserve, {element.type()});
    const Tensor room = call.output("output", element.type(), inserted(element.shape(), 0, trips));
    call.finish();
    Value* argument = new_value_like(room.value());
    const Insertion in_body(loop_.body);
    const Tensor next = scatter(argument, element.shape(), [&](const Index& index) {
      return Write{inserted(index, 0, count_ - done_), element(index)};
    });
    each.rows = new_value_like(argument);
    loop_.values.push_back({each.rows, argument, room.value(), next.value()});
  }

  void pad_stage(Expr trips) {
    std::unordered_map<Expr, Expr> largest = {{count_, done_ + trips - 1}};
    for (const auto& [symbol, initial, next] : loop_.scalars) {
      if (steps_.contains(initial)) largest[symbol] = after(trips - 1, initial);
    }
    const RegionContents contents(node_);
    std::vector<CarriedValue*> growing;
    for (CarriedValue& carried : loop_.values) {
      if (contents.any_varies(carried.argument->shape)) growing.push_back(&carried);
    }
    for (CarriedValue* carried : growing) append_in_place(loop_.body, *carried);
    Padding padding(contents, largest);
    pad_products(loop_.body, padding);
    padding.apply();
    for (CarriedValue* carried : growing) {
      carried->result->shape = carried->argument->shape = carried->next->shape;
      carried->initial = resized(carried->initial, carried->next->shape);
    }
  }

  // `scalars` are what the old loop carried.
  void leave_stage(const Loop& stage, Expr made, const std::vector<CarriedScalar>& scalars,
                   Loop& stages) {
    for (size_t k = 0; k < scalars.size(); ++k) {
      const Expr symbol = scalars[k].symbol;
      const Expr next = steps_.contains(symbol) ? after(made, symbol) : stage.scalars[k].symbol;
      stages.scalars.push_back({symbol, scalars[k].initial, next});
    }
    for (size_t k = 0; k < stages.values.size(); ++k) {
      Shape shape = stages.values[k].argument->shape;
      for (Expr& size : shape) size = after(made, size);
      stages.values[k].next = resized(stage.values[k].result, shape);
    }
    for (const auto& [sequence, element, rows] : appends_) {
      CallBuilder call("sequence", "unstack", {element->type});
      call.input("stacked", rows).scalar("length", made).list("shape", element->shape);
      const Tensor next = call.update("sequence", sequence.argument);
      call.finish();
      stages.values.push_back({sequence.result, sequence.argument, sequence.initial, next.value()});
    }
  }

  Node& node_;
  Loop& loop_;
  RegionContents contents_;   // of the loop as it was, without appends_ and checks_
  Expr index_ = loop_.index;  // likewise
  std::vector<Append> appends_;
  std::vector<Node*> checks_;             // that the host makes for a whole stage
  std::unordered_map<Expr, Expr> steps_;  // of the scalars that rise by the same on every trip
  Expr done_ = new_size("done");          // the trips of the earlier stages
  Expr count_ = new_size("count");        // those and this stage's
};

}  // namespace

void split_loops_into_stages(Program& program, FunctionRef<bool(Value*)> belongs_on_host) {
  replace_nodes(program.body, [&](Node& node) {
    if (node.as<Loop>() == nullptr) return false;
    Stager stager(node);
    if (!stager.pays(belongs_on_host)) return false;
    stager.split();
    return true;
  });
}

bool is_unwritten(const Value& value) {
  const Call* call = value.producer != nullptr ? value.producer->as<Call>() : nullptr;
  return call != nullptr && call->kernel == kReserve;
}

}  // namespace onnxc::planner
