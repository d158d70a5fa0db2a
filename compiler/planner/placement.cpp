#include "compiler/planner/placement.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/rewrite.h"
#include "compiler/planner/gpu_regions.h"
#include "compiler/planner/loop_stages.h"
#include "compiler/planner/sequence_reads.h"
#include "compiler/planner/transfers.h"

namespace onnxc::planner {
namespace {

using namespace ir;

using ValueSet = std::unordered_set<Value*>;
using ValueGraph = std::unordered_map<Value*, std::vector<Value*>>;

// Why the GPU cannot run a kernel; empty when it can, or when the node is no kernel.
std::string fallback_reason(const Node& node) {
  const Call* call = node.as<Call>();
  if (call == nullptr && !is_generated_kernel(node)) return "";
  if (call != nullptr && !call->host_only_reason.empty()) return call->host_only_reason;
  return has_strings(node) ? "strings live on the host" : "";
}

// Calls `visit` with the storage of each tensor that `root` loads, constants aside.
void for_each_loaded(Expr root, FunctionRef<void(Value*)> visit) {
  if (root == Expr()) return;
  walk(root, [&](Expr expr) {
    if (expr->kind == Kind::kLoad && !expr->value->constant) visit(storage_of(expr->value));
    return expr->has_load;
  });
}

void for_each_storage_read(Node& node, FunctionRef<void(Value*, Device)> visit) {
  for_each_read(node, {[&](Value*& value, Device device) {
                         if (value != nullptr) visit(storage_of(value), device);
                       },
                       [&](Expr& expr, Device device) {
                         for_each_loaded(expr, [&](Value* value) { visit(value, device); });
                       }});
}

// A host scalar that depends on a large computed tensor gets a kernel of its own, so that one
// element comes back to the host and not the tensor.
void outline_large_reads(Program& program) {
  replace_nodes(program.body, [&](Node& node) {
    if (node.as<Let>() == nullptr && node.as<Check>() == nullptr) return false;
    for_each_expr(node, [&](Expr& expr) {
      bool is_large = false;
      for_each_loaded(expr, [&](const Value* value) {
        is_large |= value->producer != nullptr && !is_small(*value);
      });
      if (is_large) expr = load(stored_scalar(expr), {});
    });
    return false;
  });
}

// Everything that `edges` lead to from `pending`, through values that `passes`.
ValueSet reach(std::vector<Value*> pending, ValueGraph& edges, FunctionRef<bool(Value*)> passes) {
  ValueSet reached;
  while (!pending.empty()) {
    Value* value = pending.back();
    pending.pop_back();
    if (!passes(value) || !reached.insert(value).second) continue;
    pending.insert(pending.end(), edges[value].begin(), edges[value].end());
  }
  return reached;
}

// Finds the small tensors to compute on the host. Tracing forward shows which come from GPU data;
// tracing back from sizes, branches and host nodes shows which of the others the host needs.
class HostValues {
 public:
  explicit HostValues(Program& program) {
    for_each_node(program.body, [&](Node& node) { add(node); });
    for (const Port& input : program.inputs) {
      if (!is_small(*input.value)) gpu_data_.push_back(input.value);
    }
    for (const Port& output : program.outputs) {
      if (output.value != nullptr && output.value->elements && output.value->type == kInt64) {
        host_reads_.push_back(storage_of(output.value));
      }
    }
    const ValueSet on_gpu = reach(gpu_data_, users_, [](Value*) { return true; });
    values_ = reach(host_reads_, sources_, [&](Value* value) { return !on_gpu.contains(value); });
  }

  bool is_on_host(Value* value) const { return value->type == kString || values_.contains(value); }
  Device device_of(Value* value) const { return is_on_host(value) ? Device::kHost : Device::kGpu; }

 private:
  void add(Node& node) {
    node.placement_reason = fallback_reason(node);
    const bool is_kernel = is_generated_kernel(node) || node.as<Call>() != nullptr;
    node.device = is_kernel && node.placement_reason.empty() ? Device::kGpu : Device::kHost;
    if (is_steered_by_gpu(node)) std::ranges::copy(results_of(node), back_inserter(gpu_data_));
    if (const If* branch = node.as<If>()) {
      for (const Merged<Value*>& merged : branch->values) {
        derive(merged.result, {merged.if_true, merged.if_false});
      }
    } else if (const Loop* loop = node.as<Loop>()) {
      for (const CarriedValue& carried : loop->values) {
        derive(carried.argument, {carried.initial, carried.next, carried.result});
        derive(carried.result, {carried.argument});
      }
    } else if (is_generated_kernel(node) && node.device == Device::kGpu) {
      derive(results_of(node).front(), inputs_of(node));
    } else {
      if (node.device == Device::kGpu)
        std::ranges::copy(results_of(node), back_inserter(gpu_data_));
      const auto note = [&](Value* value, Device device) {
        if (device == Device::kHost) host_reads_.push_back(value);
      };
      for_each_storage_read(node, note);
    }
  }

  void derive(Value* result, const std::vector<Value*>& operands) {
    if (!is_small(*result)) gpu_data_.push_back(result);
    for (Value* operand : operands) {
      if (operand == nullptr || operand->constant) continue;
      sources_[result].push_back(storage_of(operand));
      users_[storage_of(operand)].push_back(result);
    }
  }

  ValueGraph sources_;
  ValueGraph users_;
  std::vector<Value*> gpu_data_;
  std::vector<Value*> host_reads_;
  ValueSet values_;
};

void place_node(Node& node, const HostValues& host_values) {
  if (Loop* loop = node.as<Loop>()) {
    for (const CarriedValue& carried : loop->values) {
      carried.argument->device = host_values.device_of(carried.argument);
    }
  }
  if (!blocks_of(node).empty()) {
    for (Value* result : results_of(node)) result->device = host_values.device_of(result);
    const bool on_gpu = is_steered_by_gpu(node);
    node.device = on_gpu ? Device::kGpu : Device::kHost;
    node.placement_reason =
        on_gpu ? "its condition is GPU data, which stays there" : "the host steers control flow";
  } else if (node.as<Call>() != nullptr && node.as<Call>()->loop != nullptr) {
    for (Value* result : results_of(node)) result->device = Device::kGpu;
    node.placement_reason = text("the whole {} is one kernel", node.as<Call>()->kernel);
  } else if (node.as<Let>() != nullptr || node.as<Check>() != nullptr) {
    node.placement_reason = "sizes and checks are host scalars";
  } else if (node.as<Alias>() == nullptr) {
    if (node.device == Device::kGpu && is_generated_kernel(node)) {
      node.device = host_values.device_of(results_of(node).front());
    }
    if (node.placement_reason.empty()) {
      node.placement_reason = node.device == Device::kGpu
                                  ? "computes tensor data"
                                  : "a shape computation that needs no GPU data";
    }
    for (Value* result : results_of(node)) result->device = node.device;
  }
}

// Inputs and views of constants can be had on either device. They stay on the host when only the
// host reads them. Other views follow their source.
void place_inputs_and_views(Program& program) {
  ValueSet read_on_host;
  ValueSet read_on_gpu;
  const auto note = [&](Value* value, Device device) {
    if (value == nullptr) return;
    (device == Device::kHost ? read_on_host : read_on_gpu).insert(storage_of(value));
  };
  for_each_node(program.body, [&](Node& node) {
    for_each_storage_read(node, note);
    if (const If* branch = node.as<If>()) {
      for (const Merged<Value*>& merged : branch->values) {
        note(merged.if_true, merged.result->device);
        note(merged.if_false, merged.result->device);
      }
    } else if (const Loop* loop = node.as<Loop>()) {
      for (const CarriedValue& carried : loop->values) note(carried.next, carried.result->device);
    }
  });
  const auto choose = [&](Value* value) {
    const bool host_only = read_on_host.contains(value) && !read_on_gpu.contains(value);
    value->device = value->type == kString || host_only ? Device::kHost : Device::kGpu;
  };
  for (const Port& input : program.inputs) choose(input.value);
  for_each_node(program.body, [&](Node& node) {
    const Alias* alias = node.as<Alias>();
    if (alias == nullptr) return;
    alias->output->device = alias->source->device;
    if (alias->source->constant) choose(alias->output);
    node.device = alias->output->device;
    node.placement_reason = "a view, which runs no code";
  });
}

}  // namespace

bool has_strings(const Node& node) {
  const auto is_string = [](const Value* value) { return value->type == kString; };
  return std::ranges::any_of(inputs_of(node), is_string) ||
         std::ranges::any_of(results_of(node), is_string);
}

void stage_loops(Program& program) {
  const HostValues host_values(program);
  const auto belongs_on_host = [&](Value* value) { return host_values.is_on_host(value); };
  stack_sequences_for_loops(program.body, belongs_on_host);
  split_loops_into_stages(program, belongs_on_host);
}

void place_regions(Program& program) {
  const HostValues host_values(program);
  move_regions_to_gpu(program, [&](Value* value) { return host_values.is_on_host(value); });
}

void place(Program& program) {
  outline_large_reads(program);
  const HostValues host_values(program);
  for_each_node(program.body, [&](Node& node) { place_node(node, host_values); });
  place_inputs_and_views(program);
  insert_transfers(program);
}

PlacementCounts count_placement(Program& program) {
  if (program.options.target != Target::kCuda) return {};
  PlacementCounts counts;
  std::unordered_set<const Origin*> fallbacks;
  for_each_node(program.body, [&](const Node& node) {
    counts.copies += is_copy(node) ? 1 : 0;
    // A host call that yields only a scalar, such as a seed, computes no tensor.
    if (!fallback_reason(node).empty() && !results_of(node).empty()) {
      fallbacks.insert(node.origins.empty() ? nullptr : node.origins.front());
    }
  });
  counts.host_fallbacks = static_cast<int>(fallbacks.size());
  return counts;
}

}  // namespace onnxc::planner
