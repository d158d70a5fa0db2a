#include <algorithm>
#include <numeric>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::passes {

using namespace ir;

namespace {

// A long chain of reshapes and transposes is cut by a copy rather than grow without bound.
constexpr int kMaxViewDepth = 32;

const Compute* view_behind(Expr load) {
  const Compute* compute = load->value->constant ? nullptr : compute_of(load->value);
  return compute && is_view(*compute) && compute->body->depth <= kMaxViewDepth ? compute : nullptr;
}

Expr through_views(Expr expr, Node& user) {
  return rewrite(expr, [&](Expr part) {
    if (!part->has_load) return part;
    const Compute* view = part->kind == Kind::kLoad && !part->flat ? view_behind(part) : nullptr;
    if (!view) return Expr();
    Index index;
    for (const Expr position : part->operands) index.push_back(through_views(position, user));
    add_origins(user, *part->value->producer);
    return element_at(*view, index);
  });
}

// The axes of the result, outermost first, as they lie in the first input that has them all.
std::vector<int> natural_order(const Compute& compute) {
  std::vector<int> order(compute.variables.size());
  std::iota(order.begin(), order.end(), 0);
  const Index index = without_unit_loops(compute.variables);
  std::vector<int> moving = order;
  std::erase_if(moving, [&](int axis) { return index[axis].is_constant(); });
  for (const Expr load : find_all(compute.body, Kind::kLoad)) {
    const auto is_used = [&](int axis) { return depends_on(load, index[axis]); };
    if (load->value->foldable || !std::ranges::all_of(moving, is_used)) continue;
    const auto source_axis = [&](int axis) {
      const auto uses = [&](Expr position) { return depends_on(position, index[axis]); };
      return std::find_if(load->operands.rbegin(), load->operands.rend(), uses).base();
    };
    std::vector<int> sorted = moving;
    std::ranges::stable_sort(sorted, {}, source_axis);
    for (size_t k = 0; k < moving.size(); ++k) order[moving[k]] = sorted[k];
    break;
  }
  return order;
}

// Computes the tensor in `order`, and leaves the node as a view of that.
void permute(Node& node, const std::vector<int>& order) {
  Compute& original = *node.as<Compute>();
  Index variables;
  for (const int axis : order) variables.push_back(original.variables[axis]);
  Value* stored = Program::current().new_value(original.output->type, extents_of(variables));
  append(Compute{stored, variables, original.body})->origins = node.origins;
  original.body = load(stored, variables);
}

}  // namespace

void add_origins(Node& node, const Node& absorbed) {
  // Reports list every node that they can; a bound keeps long chains linear.
  constexpr size_t kMaxOrigins = 64;
  for (const Origin* origin : absorbed.origins) {
    if (node.origins.size() < kMaxOrigins && std::ranges::count(node.origins, origin) == 0) {
      node.origins.push_back(origin);
    }
  }
}

void inline_views(Program& program) {
  replace_nodes(program.body, [](Node& node) {
    for_each_expr(node, [&](Expr& expr) { expr = through_views(expr, node); });
    const Compute* compute = node.as<Compute>();
    if (compute && !is_view(*compute) && !compute->output->foldable) {
      const std::vector<int> order = natural_order(*compute);
      if (!std::ranges::is_sorted(order)) permute(node, order);
    }
    return false;
  });
}

}  // namespace onnxc::passes
