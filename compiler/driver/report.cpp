#include "compiler/driver/report.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/rewrite.h"
#include "compiler/support/error.h"
#include "compiler/support/strings.h"

namespace onnxc::driver {
namespace {

std::string spell_dim(const ir::Port& port, size_t axis) {
  const ir::Expr size = port.value->shape[axis];
  if (size != ir::Expr() && size.is_constant()) return ir::to_string(size);
  const bool is_named = axis < port.dim_names.size() && !port.dim_names[axis].empty();
  return is_named ? port.dim_names[axis] : "?";
}

std::vector<Report::Port> describe_ports(const std::vector<ir::Port>& ports) {
  std::vector<Report::Port> described;
  for (const ir::Port& port : ports) {
    std::vector<std::string> dims;
    for (size_t axis = 0; axis < port.value->shape.size(); ++axis)
      dims.push_back(spell_dim(port, axis));
    const char* presence = port.has_default ? "defaulted " : port.present ? "optional " : "";
    described.push_back(
        {port.name, text("{}{}{}[{}]", presence, port.value->is_sequence ? "sequence of " : "",
                         port.value->type, port.value->has_rank ? join(dims, ",") : "...")});
  }
  return described;
}

bool is_kernel(const ir::Node& node) {
  return node.as<ir::Compute>() || node.as<ir::Scatter>() || node.as<ir::Call>();
}

// An ONNX node becomes several IR nodes, and is placed by the one that does most of its work.
int importance(const ir::Node& node) {
  if (is_kernel(node)) return node.device == ir::Device::kGpu ? 4 : 3;
  return node.as<ir::If>() || node.as<ir::Loop>() ? 2 : node.as<ir::Let>() ? 1 : 0;
}

Report::Node place(const ir::Origin* origin, const ir::Node* node) {
  if (!node) return {origin, "none", "folded, unused, or only a view or a size"};
  std::string reason =
      node->placement_reason.empty() ? "the target is the CPU" : node->placement_reason;
  if (node->origins.front() != origin)
    reason += "; fused into " + node->origins.front()->describe();
  return {origin, node->device == ir::Device::kGpu ? "gpu" : "cpu", reason};
}

std::vector<Report::Node> place_origins(ir::Program& program) {
  std::unordered_map<const ir::Origin*, const ir::Node*> chief;
  ir::for_each_node(program.body, [&](const ir::Node& node) {
    for (const ir::Origin* origin : node.origins) {
      const ir::Node*& best = chief[origin];
      if (importance(node) > (best ? importance(*best) : 0)) best = &node;
    }
  });
  std::vector<Report::Node> nodes;
  for (const auto& origin : program.origins())
    nodes.push_back(place(origin.get(), chief[origin.get()]));
  return nodes;
}

int64_t count_weight_bytes(ir::Program& program) {
  std::unordered_set<const void*> seen;
  int64_t bytes = 0;
  for (const auto& [value, uses] : ir::count_uses(program)) {
    if (value->constant && seen.insert(value->constant->storage.get()).second) {
      bytes += value->constant->bytes();
    }
  }
  return bytes;
}

std::optional<int64_t> count_scratch_bytes(const planner::MemoryPlan& plan) {
  int64_t bytes = 0;
  for (const auto& buffer : plan.buffers) {
    const auto sizes = ir::as_integers(buffer.sizes);
    if (!sizes) return std::nullopt;
    if (!sizes->empty()) bytes += std::ranges::max(*sizes);
  }
  return bytes;
}

}  // namespace

Report report_on(Translation& translation) {
  ir::Program& program = translation.program;
  Report report{.inputs = describe_ports(program.inputs),
                .outputs = describe_ports(program.outputs),
                .nodes = place_origins(program),
                .counts = planner::count_placement(program),
                .weight_bytes = count_weight_bytes(program),
                .scratch_buffers = std::ssize(translation.plan.buffers),
                .scratch_bytes = count_scratch_bytes(translation.plan)};
  ir::for_each_node(program.body, [&](const ir::Node& node) { report.kernels += is_kernel(node); });
  return report;
}

}  // namespace onnxc::driver
