#include "compiler/planner/region_traits.h"

#include <algorithm>

#include "compiler/ir/patterns.h"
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

bool any_expr(Node& node, ExprTest test) {
  bool found = false;
  for_each_expr(node, [&](Expr expr) { found = found || test(expr); });
  return found;
}

}  // namespace

bool loads_gpu_data(Expr expr, FunctionRef<bool(Value*)> belongs_on_host) {
  return expr->has_load && std::ranges::any_of(find_all(expr, Kind::kLoad), [&](Expr load) {
           return !load->value->constant && !belongs_on_host(storage_of(load->value));
         });
}

bool waits_for_gpu(const RegionContents& contents, ExprTest is_gpu_data) {
  return std::ranges::any_of(contents.nodes, [&](Node* node) {
    return !is_generated_kernel(*node) && any_expr(*node, is_gpu_data);
  });
}

bool has_plain_tensors(const RegionContents& contents) {
  const auto is_plain = [](const Value* value) {
    return !value->is_sequence && value->type != kString;
  };
  return std::ranges::all_of(contents.outer_tensors, is_plain) &&
         std::ranges::all_of(contents.own_tensors, is_plain);
}

bool has_steady_tensors(const RegionContents& contents, ExprTest varies) {
  const auto has_steady_shape = [&](const Value* value) {
    return std::ranges::none_of(value->shape, varies);
  };
  const auto has_steady_domain = [&](const Node* node) {
    const auto* scatter = node->as<Scatter>();
    return scatter == nullptr || std::ranges::none_of(scatter->variables, varies);
  };
  return has_plain_tensors(contents) &&
         std::ranges::all_of(contents.own_tensors, has_steady_shape) &&
         std::ranges::all_of(contents.nodes, has_steady_domain);
}

bool fits_one_kernel(const RegionContents& contents) {
  const auto fits = [](const Node* node) {
    const auto* check = node->as<Check>();
    return node->as<Call>() == nullptr &&
           (check == nullptr || check->values.size() <= cuda::kMaxFaultValues);
  };
  return contents.nodes.size() <= kMaxNodes && contents.outer_tensors.size() <= kMaxOuterTensors &&
         std::ranges::all_of(contents.nodes, fits);
}

bool has_small_steps(const RegionContents& contents) {
  return std::ranges::all_of(contents.nodes, [](const Node* node) {
    if (const auto* compute = node->as<Compute>()) {
      return work_of(compute->variables, compute->body) <= kMaxStepWork;
    }
    const auto* scatter = node->as<Scatter>();
    return scatter == nullptr || work_of(scatter->variables, scatter->update) <= kMaxStepWork;
  });
}

GpuScalars::GpuScalars(const RegionContents& contents, ExprTest is_gpu_data) {
  std::ranges::copy_if(contents.outer_symbols, inserter(symbols_, symbols_.end()), is_gpu_data);
  for (const Node* node : contents.nodes) {
    const Let* let = node->as<Let>();
    if (let != nullptr && !are_in(let->value)) continue;
    for (const Expr symbol : symbols_defined_by(*node)) symbols_.insert(symbol);
  }
}

bool GpuScalars::are_in(Expr expr) const {
  return expr->has_load || std::ranges::any_of(find_all(expr, Kind::kSymbol), [&](Expr symbol) {
           return symbols_.contains(symbol);
         });
}

bool is_queued_alike(const RegionContents& contents, const GpuScalars& unknown) {
  // A profile waits for each kernel, which a graph cannot.
  if (Program::current().options.profile) return false;
  const auto is_unknown = [&](Expr expr) { return unknown.are_in(expr); };
  return std::ranges::all_of(contents.nodes, [&](Node* node) {
    const Call* call = node->as<Call>();
    if (call == nullptr) return node->as<Check>() == nullptr || !any_expr(*node, is_unknown);
    // An operand at an unknown offset can be copied.
    const auto needs_host = [&](const Argument& argument) {
      return argument.on_host || std::ranges::any_of(argument.exprs, is_unknown);
    };
    return call->host_only_reason.empty() && !call->varies_by_call &&
           symbols_defined_by(*node).empty() && std::ranges::none_of(call->arguments, needs_host);
  });
}

}  // namespace onnxc::planner
