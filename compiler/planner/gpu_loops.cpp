#include "compiler/planner/gpu_loops.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/loop_contents.h"
#include "compiler/planner/placement.h"
#include "compiler/planner/transfers.h"
#include "onnxc/cuda/fault.h"

namespace onnxc::planner {
namespace {

using namespace ir;

// These keep a kernel's arguments within CUDA's 4 KB.
constexpr size_t kMaxNodes = 48;
constexpr size_t kMaxOuterTensors = 96;
// With more loads than this in one step, the wide accesses of a separate kernel repay its start.
constexpr double kMaxStepWork = 1 << 20;

double work_of(const Index& loops, Expr body) {
  double work = estimate(product(extents_of(loops)));
  for (const Expr reduction : find_all(body, Kind::kReduce)) {
    work += estimate(product(extents_of(reduction->variables))) * trips_of(reduction);
  }
  return work;
}

bool is_small_step(const Node* node) {
  if (const auto* compute = node->as<Compute>()) {
    return work_of(compute->variables, compute->body) <= kMaxStepWork;
  }
  const auto* scatter = node->as<Scatter>();
  return scatter == nullptr || work_of(scatter->variables, scatter->update) <= kMaxStepWork;
}

// Whether the host can lay out the memory of every trip before the first.
bool has_steady_tensors(const LoopContents& contents) {
  const auto is_plain = [](const Value* value) {
    return !value->is_sequence && value->type != kString;
  };
  const auto is_steady = [&](const Value* value) {
    return is_plain(value) && !contents.any_varies(value->shape);
  };
  const auto has_steady_domain = [&](const Node* node) {
    const auto* scatter = node->as<Scatter>();
    return scatter == nullptr || !contents.any_varies(scatter->variables);
  };
  return std::ranges::all_of(contents.outer_tensors, is_plain) &&
         std::ranges::all_of(contents.own_tensors, is_steady) &&
         std::ranges::all_of(contents.nodes, has_steady_domain);
}

bool fits_one_kernel(const LoopContents& contents) {
  const auto fits = [](const Node* node) {
    const auto* check = node->as<Check>();
    return node->as<Call>() == nullptr &&
           (check == nullptr || check->values.size() <= cuda::kMaxFaultValues);
  };
  return contents.nodes.size() <= kMaxNodes && contents.outer_tensors.size() <= kMaxOuterTensors &&
         std::ranges::all_of(contents.nodes, fits);
}

// Whether the host would do the same for a node on every trip, once scalars are tensors.
bool is_queued_alike(Node& node, const LoopContents& contents) {
  if (node.as<Let>() != nullptr) return true;
  bool is_steady = blocks_of(node).empty();
  for_each_expr(node, [&](Expr expr) {
    if (!is_generated_kernel(node)) is_steady &= !expr->has_load && !contents.varies(expr);
    // The host sizes a kernel's teams by its reductions.
    for (const Expr variable : find_all(expr, Kind::kVariable)) {
      is_steady &= !contents.varies(variable);
    }
  });
  const Call* call = node.as<Call>();
  if (call == nullptr) return is_steady;
  return is_steady && call->host_only_reason.empty() && !call->varies_by_call &&
         symbols_defined_by(node).empty() &&
         std::ranges::none_of(call->arguments, &Argument::on_host);
}

Value* new_scalar_tensor(Expr like) { return Program::current().new_value(like.type(), {}); }

class LoopMover {
 public:
  LoopMover(Program& program, FunctionRef<bool(Value*)> belongs_on_host)
      : program_(program), belongs_on_host_(belongs_on_host) {
    for_each_node(program.body, [&](Node& node) { note_uses(node); });
    ++now_;
    for (const Port& output : program.outputs) {
      note_use(output.value);
      note_use(output.present);
    }
  }

  void run() {
    choose(program_.body);
    replace_nodes(program_.body, [&](Node& node) {
      const auto choice = choices_.find(&node);
      if (choice == choices_.end()) return false;
      read_initial_scalars_on_gpu(*node.as<Loop>());
      (choice->second == Way::kOneKernel ? outline : steer_from_gpu)(node);
      return true;
    });
  }

 private:
  enum class Way : uint8_t { kOneKernel, kSteeredByGpu };

  void note_uses(Node& node) {
    positions_[&node] = ++now_;
    const Let* let = node.as<Let>();
    if (let != nullptr && !has_strings(node)) definitions_[let->symbol] = let->value;
    for (const Value* input : inputs_of(node)) note_use(input);
    for_each_expr(node, [&](Expr expr) { note_use(expr); });
  }

  void note_use(const Value* value) {
    users_[value].push_back(now_);
    for (const Expr size : value->shape) note_use(size);
  }

  void note_use(Expr expr) {
    if (!expr || !expr->has_symbol) return;
    for (const Expr symbol : find_all(expr, Kind::kSymbol)) users_[symbol.node()].push_back(now_);
  }

  // A region that hands a value on is numbered before the loop that defines it.
  bool is_used_outside(const void* name, const LoopContents& contents) {
    const std::vector<int>& users = users_[name];
    return !users.empty() && (users.front() < positions_.at(contents.nodes.front()) ||
                              users.back() > positions_.at(contents.nodes.back()));
  }

  // Outer loops first, since one kernel can hold the inner ones too.
  void choose(Block& block) {
    for (Node* node : block.nodes) {
      if (const auto way = node->as<Loop>() != nullptr ? way_for(*node) : std::nullopt) {
        choices_[node] = *way;
        continue;
      }
      for (Block* nested : blocks_of(*node)) choose(*nested);
    }
  }

  std::optional<Way> way_for(Node& node) {
    const Loop& loop = *node.as<Loop>();
    const LoopContents contents(node);
    const auto is_on_host = [&](const CarriedValue& x) { return belongs_on_host_(x.argument); };
    if (std::ranges::any_of(loop.values, is_on_host) || !has_steady_tensors(contents)) return {};

    const bool yields_scalars = std::ranges::any_of(loop.scalars, [&](const CarriedScalar& x) {
      return is_used_outside(x.symbol.node(), contents);
    });
    const bool yields_tensors = std::ranges::any_of(
        loop.values, [&](const CarriedValue& x) { return is_used_outside(x.result, contents); });
    if (!yields_scalars && !yields_tensors) return {};  // it is there for its checks alone

    if (!waits_for_gpu(contents)) {
      // The host would have to wait for scalars that it can work out by itself.
      const bool pays = !yields_scalars && std::ranges::all_of(contents.nodes, is_small_step);
      return pays && fits_one_kernel(contents) ? std::optional(Way::kOneKernel) : std::nullopt;
    }
    if (fits_one_kernel(contents)) return Way::kOneKernel;
    const bool is_alike = std::ranges::all_of(
        loop.body.nodes, [&](Node* inner) { return is_queued_alike(*inner, contents); });
    // A profile waits for each kernel, which a graph cannot.
    if (is_alike && loop.condition->kind == Kind::kSymbol && contents.varies(loop.condition) &&
        !Program::current().options.profile)
      return Way::kSteeredByGpu;
    return {};
  }

  // Whether a scalar of each trip comes from GPU data.
  bool waits_for_gpu(const LoopContents& contents) const {
    bool waits = false;
    for (Node* node : contents.nodes) {
      if (is_generated_kernel(*node)) continue;
      for_each_expr(*node, [&](Expr expr) {
        for (const Expr load : find_all(expr, Kind::kLoad)) {
          waits |= !load->value->constant && !belongs_on_host_(storage_of(load->value));
        }
      });
    }
    return waits;
  }

  // A first condition is often GPU data too, which then need not visit the host.
  void read_initial_scalars_on_gpu(Loop& loop) const {
    for (CarriedScalar& carried : loop.scalars) {
      const auto definition = definitions_.find(carried.initial);
      if (definition != definitions_.end()) carried.initial = definition->second;
    }
  }

  static void outline(Node& node) {
    const Loop& loop = *node.as<Loop>();
    const LoopContents contents(node);
    Call call{.header = "crew", .kernel = "loop", .loop = &node};
    for (Value* tensor : contents.outer_tensors) {
      call.arguments.push_back({.name = "in", .kind = Argument::Kind::kInput, .value = tensor});
    }
    call.arguments.push_back(
        {.name = "sizes", .kind = Argument::Kind::kList, .exprs = contents.outer_symbols});
    const auto add_output = [&](Value* value) {
      call.arguments.push_back({.name = "out", .kind = Argument::Kind::kOutput, .value = value});
    };
    for (const CarriedValue& carried : loop.values) add_output(carried.result);
    std::vector<Let> lets;
    for (const CarriedScalar& carried : loop.scalars) {
      add_output(new_scalar_tensor(carried.symbol));
      lets.push_back({carried.symbol, load(call.arguments.back().value, {})});
    }

    Node* kernel = append(std::move(call));
    for (const Node* inner : contents.nodes) passes::add_origins(*kernel, *inner);
    for (const Let& let : lets) append(let);
  }

  static void steer_from_gpu(Node& node) {
    Loop loop = std::move(*node.as<Loop>());
    std::vector<CarriedScalar> scalars = std::exchange(loop.scalars, {});
    const size_t yielded = scalars.size();
    scalars.push_back({loop.index, 0, loop.index + 1});

    Exprs symbols;
    Exprs on_gpu;
    const size_t first = loop.values.size();
    for (const CarriedScalar& carried : scalars) {
      loop.values.push_back({new_scalar_tensor(carried.symbol), new_scalar_tensor(carried.symbol),
                             stored_scalar(carried.initial), nullptr});
      symbols.push_back(carried.symbol);
      on_gpu.push_back(load(loop.values.back().argument, {}));
    }
    std::erase_if(loop.body.nodes, [&](Node* inner) {
      for_each_expr(*inner, [&](Expr& expr) { expr = substitute(expr, symbols, on_gpu); });
      for (Value* result : results_of(*inner)) result->elements.reset();
      const Let* let = inner->as<Let>();
      if (let == nullptr) return false;
      symbols.push_back(let->symbol);
      on_gpu.push_back(let->value);
      return true;
    });
    loop.condition = substitute(loop.condition, symbols, on_gpu);

    std::vector<Let> lets;
    for (size_t k = 0; k < scalars.size(); ++k) {
      const Insertion in_body(loop.body);
      CarriedValue& carried = loop.values[first + k];
      carried.next = stored_scalar(substitute(scalars[k].next, symbols, on_gpu));
      if (k < yielded) lets.push_back({scalars[k].symbol, load(carried.result, {})});
    }
    append(std::move(loop));
    for (const Let& let : lets) append(let);
  }

  Program& program_;
  FunctionRef<bool(Value*)> belongs_on_host_;
  int now_ = 0;
  std::unordered_map<const Node*, int> positions_;
  std::unordered_map<const void*, std::vector<int>> users_;  // of values and symbols, in order
  std::unordered_map<Expr, Expr> definitions_;               // of the symbols of Lets
  std::unordered_map<const Node*, Way> choices_;
};

}  // namespace

void move_loops_to_gpu(Program& program, FunctionRef<bool(Value*)> belongs_on_host) {
  LoopMover(program, belongs_on_host).run();
}

}  // namespace onnxc::planner
