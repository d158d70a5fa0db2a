#include "compiler/planner/gpu_regions.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/placement.h"
#include "compiler/planner/region_traits.h"
#include "compiler/planner/transfers.h"

namespace onnxc::planner {
namespace {

using namespace ir;

Value* new_scalar_tensor(Expr like) { return Program::current().new_value(like.type(), {}); }

// A kernel that has failed leaves its results unwritten, and later ones rely on a symbol's bounds.
Expr within_bounds_of(Expr symbol, Expr value) {
  if (symbol.type() != kInt64) return value;
  if (symbol->bounds.low > INT64_MIN) value = max(value, symbol->bounds.low);
  return symbol->bounds.high < INT64_MAX ? min(value, symbol->bounds.high) : value;
}

// Makes a strided operand dense, for when the host cannot work out its address.
Node& copy_operand(Argument& operand) {
  const Index variables = new_variables(operand.shape);
  const Expr element = element_of(operand, without_unit_loops(variables));
  operand.value = Program::current().new_value(element.type(), operand.shape);
  operand.offset = 0;
  operand.exprs = dense_strides(operand.shape);
  return *append(Compute{operand.value, variables, element});
}

// The host sizes a kernel's grid by its loops, and its teams by its reductions.
void for_each_extent(Node& node, FunctionRef<void(Expr)> visit) {
  for_each_expr(node, [&](Expr expr) {
    for (const Expr variable : find_all(expr, Kind::kVariable)) visit(extent_of(variable));
  });
}

// Whether a region is a stage of decoding, whose many short kernels outrun the host's launches.
bool decodes(const RegionContents& contents) {
  return std::ranges::any_of(contents.nodes, [](const Node* node) {
    return node->as<Call>() != nullptr && node->as<Call>()->find("valid_keys") != nullptr;
  });
}

// How a program uses its values and symbols, before any region has moved.
class RegionUses {
 public:
  explicit RegionUses(Program& program) {
    std::vector<const Let*> lets;
    for_each_node(program.body, [&](Node& node) {
      positions_[&node] = ++now_;
      for (const Value* input : inputs_of(node)) note_use(input);
      for_each_expr(node, [&](Expr expr) { note_use(expr); });
      for_each_extent(node, [&](Expr extent) { note_size(extent); });
      for (const Value* result : results_of(node)) {
        for (const Expr size : result->shape) note_size(size);
      }
      if (const Let* let = node.as<Let>()) lets.push_back(let);
    });
    ++now_;
    for (const Port& output : program.outputs) {
      note_use(output.value);
      note_use(output.present);
    }
    for (; !lets.empty(); lets.pop_back()) {
      if (is_in_a_size(lets.back()->symbol)) note_size(lets.back()->value);
    }
  }

  // A region that hands a value on is numbered before the one that defines it.
  bool is_used_outside(const void* name, const RegionContents& contents) {
    const std::vector<int>& users = users_[name];
    return !users.empty() && (users.front() < positions_.at(contents.nodes.front()) ||
                              users.back() > positions_.at(contents.nodes.back()));
  }

  bool is_in_a_size(Expr symbol) const { return sizes_.contains(symbol); }

 private:
  void note_use(const Value* value) {
    users_[value].push_back(now_);
    for (const Expr size : value->shape) note_use(size);
  }

  void note_use(Expr expr) {
    if (!expr || !expr->has_symbol) return;
    for (const Expr symbol : find_all(expr, Kind::kSymbol)) users_[symbol.node()].push_back(now_);
  }

  void note_size(Expr size) {
    if (!size || !size->has_symbol) return;
    for (const Expr symbol : find_all(size, Kind::kSymbol)) sizes_.insert(symbol);
  }

  int now_ = 0;
  std::unordered_map<const Node*, int> positions_;
  std::unordered_map<const void*, std::vector<int>> users_;  // of values and symbols, in order
  std::unordered_set<Expr> sizes_;
};

// Outer regions come first, since one kernel can hold the inner ones too. The Lets of GPU data all
// stay, and are dead code unless the host needs them.
class RegionMover {
 public:
  RegionMover(Program& program, FunctionRef<bool(Value*)> belongs_on_host)
      : uses_(program), belongs_on_host_(belongs_on_host) {}

  void move(Block& block) {
    for (Node* node : std::exchange(block.nodes, {})) {
      const Insertion insertion(block, node->origins.empty() ? nullptr : node->origins.front());
      const Way way = blocks_of(*node).empty() ? Way::kHost : way_for(*node);
      if (way == Way::kOneKernel) {
        outline(*node);
      } else if (way == Way::kSteeredByGpu) {
        ++steered_depth_;
        node->as<If>() != nullptr ? steer(*node->as<If>()) : steer(*node->as<Loop>());
        --steered_depth_;
      } else {
        visit(*node);
        block.nodes.push_back(node);
      }
    }
  }

 private:
  enum class Way : uint8_t { kHost, kOneKernel, kSteeredByGpu };

  bool is_steered() const { return steered_depth_ > 0; }

  Way way_for(Node& node) {
    const auto from_gpu = [&](Expr expr) { return is_gpu_data(expr); };
    const If* branch = node.as<If>();
    if (branch != nullptr && !from_gpu(branch->condition) &&
        (!is_steered() || branch->scalars.empty())) {
      return Way::kHost;
    }
    const RegionContents contents(node);
    const auto is_used = [&](const void* name) { return uses_.is_used_outside(name, contents); };
    const bool yields_scalars =
        std::ranges::any_of(yielded_symbols(node), [&](Expr x) { return is_used(x.node()); });
    // A kernel that is there for its checks alone would count as dead code.
    const bool can_be_one =
        (yields_scalars || std::ranges::any_of(results_of(node), is_used)) &&
        fits_one_kernel(contents) &&
        has_steady_tensors(contents, [&](Expr x) { return contents.varies(x); });
    const bool is_small = can_be_one && has_small_steps(contents);
    if (is_steered()) return is_small ? Way::kOneKernel : Way::kSteeredByGpu;

    const auto is_on_host = [&](const CarriedValue& x) { return belongs_on_host_(x.argument); };
    if (branch == nullptr && std::ranges::any_of(node.as<Loop>()->values, is_on_host)) {
      return Way::kHost;
    }
    if (!waits_for_gpu(contents, from_gpu)) {
      // The host would have to wait for scalars that it can work out by itself.
      if (yields_scalars) return Way::kHost;
      if (is_small) return Way::kOneKernel;
      return decodes(contents) && can_steer(contents) ? Way::kSteeredByGpu : Way::kHost;
    }
    if (branch != nullptr ? is_small : can_be_one) return Way::kOneKernel;
    if (can_steer(contents)) return Way::kSteeredByGpu;
    return can_be_one ? Way::kOneKernel : Way::kHost;
  }

  bool can_steer(const RegionContents& contents) const {
    const GpuScalars unknown(contents, [&](Expr expr) { return is_gpu_data(expr); });
    bool holds = is_queued_alike(contents, unknown) &&
                 has_steady_tensors(contents, [&](Expr x) { return unknown.are_in(x); });
    for (Node* node : contents.nodes) {
      for_each_extent(*node, [&](Expr extent) { holds = holds && !unknown.are_in(extent); });
    }
    return holds;
  }

  // Within a steered region the host reads nothing.
  bool is_gpu_data(Expr expr) const {
    return on_gpu(expr) != expr ||
           (is_steered() ? expr->has_load : loads_gpu_data(expr, belongs_on_host_));
  }

  // `expr` as a kernel can have it without the host.
  Expr on_gpu(Expr expr) const {
    if (loads_.empty()) return expr;
    return rewrite(expr, [&](Expr part) {
      const auto found = loads_.find(part);
      return found != loads_.end() ? found->second : part->has_symbol ? Expr() : part;
    });
  }

  void load_scalars_in(Node& node) const {
    for_each_expr(node, [&](Expr& expr) {
      const Expr before = std::exchange(expr, on_gpu(expr));
      if (expr == before) return;
      for (Value* result : results_of(node)) result->elements.reset();
    });
  }

  void note_load(Expr symbol, Expr value) { loads_[symbol] = within_bounds_of(symbol, value); }

  void visit(Node& node) {
    for (Block* nested : blocks_of(node)) move(*nested);
    if (has_strings(node)) return;
    if (const Let* let = node.as<Let>()) {
      if (!is_gpu_data(let->value) || uses_.is_in_a_size(let->symbol)) return;
      const Expr value = on_gpu(let->value);
      const bool is_cheap = !value->has_check && value->depth <= kMaxRepeatedDepth;
      note_load(let->symbol, is_cheap ? value : load(stored_scalar(value), {}));
    } else if (const Alias* alias = node.as<Alias>()) {
      if (is_steered() && is_gpu_data(alias->offset)) node.operation = copy_in_place_of(*alias);
    } else if (Call* call = node.as<Call>(); call != nullptr && is_steered()) {
      for (Argument& argument : call->arguments) {
        if (!argument.offset || !is_gpu_data(argument.offset)) continue;
        load_scalars_in(copy_operand(argument));
      }
    }
    if (is_generated_kernel(node)) load_scalars_in(node);
  }

  void yield(Expr symbol, Value* result) {
    append(Let{symbol, load(result, {})});
    loads_.erase(symbol);
    if (!uses_.is_in_a_size(symbol)) note_load(symbol, load(result, {}));
  }

  void outline(Node& node) {
    for (Node* inner : RegionContents(node).nodes) load_scalars_in(*inner);
    const RegionContents contents(node);
    Call call{.header = "crew", .kernel = node.as<If>() ? "branch" : "loop", .loop = &node};
    for (Value* tensor : contents.outer_tensors) {
      call.arguments.push_back({.name = "in", .kind = Argument::Kind::kInput, .value = tensor});
    }
    call.arguments.push_back(
        {.name = "sizes", .kind = Argument::Kind::kList, .exprs = contents.outer_symbols});
    const auto add_output = [&](Value* value) {
      call.arguments.push_back({.name = "out", .kind = Argument::Kind::kOutput, .value = value});
      return value;
    };
    std::ranges::for_each(results_of(node), add_output);
    std::vector<std::pair<Expr, Value*>> scalars;
    for (const Expr symbol : yielded_symbols(node)) {
      scalars.emplace_back(symbol, add_output(new_scalar_tensor(symbol)));
    }

    Node* kernel = append(std::move(call));
    for (const Node* inner : contents.nodes) passes::add_origins(*kernel, *inner);
    for (const auto& [symbol, result] : scalars) yield(symbol, result);
  }

  void steer(If& branch) {
    branch.condition = on_gpu(branch.condition);
    const bool is_stored = branch.condition->kind == Kind::kLoad &&
                           product(branch.condition->value->shape).as_integer() == 1 &&
                           loads_gpu_data(branch.condition, belongs_on_host_);
    if (!is_stored) branch.condition = load(stored_scalar(branch.condition), {});
    move(branch.then_block);
    move(branch.else_block);
    const auto store = [&](Expr side, Block& block) {
      const Insertion in_side(block);
      return side ? stored_scalar(on_gpu(side)) : nullptr;
    };
    std::vector<std::pair<Expr, Value*>> scalars;
    for (const auto& [symbol, if_true, if_false] : std::exchange(branch.scalars, {})) {
      branch.values.push_back({scalars.emplace_back(symbol, new_scalar_tensor(symbol)).second,
                               store(if_true, branch.then_block),
                               store(if_false, branch.else_block)});
    }
    append(std::move(branch));
    for (const auto& [symbol, result] : scalars) yield(symbol, result);
  }

  // Adds the index to the loop's scalars, and makes its condition one of them.
  void carry_control(Loop& loop) const {
    loop.scalars.push_back({loop.index, 0, loop.index + 1});
    if (is_gpu_data(loop.trip_limit)) {
      const Expr limit = std::exchange(loop.trip_limit, int64_t{INT64_MAX});
      loop.condition = loop.condition && loop.index < limit;
    }
    if (proven(loop.condition)) {
      loop.condition = load(stored_scalar(loop.condition), {});
      return;
    }
    if (std::ranges::count(loop.scalars, loop.condition, &CarriedScalar::symbol) > 0) return;
    const auto condition_at = [&](Expr CarriedScalar::* moment) {
      return rewrite(loop.condition, [&](Expr part) {
        const auto carried = std::ranges::find(loop.scalars, part, &CarriedScalar::symbol);
        return carried == loop.scalars.end() ? Expr() : (*carried).*moment;
      });
    };
    loop.scalars.push_back({new_symbol(kBool, "go_on"), condition_at(&CarriedScalar::initial),
                            condition_at(&CarriedScalar::next)});
    loop.condition = loop.scalars.back().symbol;
  }

  void steer(Loop& loop) {
    const size_t yielded = loop.scalars.size();
    carry_control(loop);
    const std::vector<CarriedScalar> scalars = std::exchange(loop.scalars, {});
    const size_t first = loop.values.size();
    for (const auto& [symbol, initial, next] : scalars) {
      loop.values.push_back({new_scalar_tensor(symbol), new_scalar_tensor(symbol),
                             stored_scalar(on_gpu(initial)), nullptr});
      note_load(symbol, load(loop.values.back().argument, {}));
    }
    loop.condition = on_gpu(loop.condition);
    move(loop.body);
    for (size_t k = 0; k < scalars.size(); ++k) {
      const Insertion in_body(loop.body);
      loop.values[first + k].next = stored_scalar(on_gpu(scalars[k].next));
    }
    const Loop& steered = *append(std::move(loop))->as<Loop>();
    for (size_t k = 0; k < yielded; ++k) yield(scalars[k].symbol, steered.values[first + k].result);
  }

  // A longer formula is stored, so that a chain of Lets cannot grow without bound.
  static constexpr int kMaxRepeatedDepth = 8;

  RegionUses uses_;
  FunctionRef<bool(Value*)> belongs_on_host_;
  std::unordered_map<Expr, Expr> loads_;  // what stands in for each symbol that is GPU data
  int steered_depth_ = 0;
};

}  // namespace

void move_regions_to_gpu(Program& program, FunctionRef<bool(Value*)> belongs_on_host) {
  RegionMover(program, belongs_on_host).move(program.body);
}

}  // namespace onnxc::planner
