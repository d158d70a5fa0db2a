#include "compiler/passes/gpu_reductions.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"
#include "onnxc/cuda/cluster_sizes.h"

namespace onnxc::passes {

using namespace ir;

namespace {

constexpr int64_t kMinSharedLength = 16;
// Fewer teams than this leave much of a GPU idle, which matters once rows are this long.
constexpr double kFewRows = 128;
constexpr double kLongRow = 32768;
constexpr int64_t kChunkLength = 4096;
constexpr double kFewClusters = 16;
// A block takes 32 columns, with only 32 threads for each.
constexpr double kFewColumns = 32 * kFewRows;
constexpr double kLongColumn = 2048;

bool is_within(const Exprs& variables, const Index& loops) {
  return std::ranges::all_of(variables, [&](Expr x) { return std::ranges::count(loops, x) > 0; });
}

Expr positions_of(const Index& variables) {
  Shape extents = extents_of(variables);
  for (Expr& extent : extents) extent = max(extent, 0);
  return product(extents);
}

bool is_worth_sharing(Expr reduction, const Index& loops) {
  const auto is_fixed_in_row = [&](Expr x) { return is_within(extent_of(x)->variables, loops); };
  return is_within(reduction->variables, loops) &&
         std::ranges::all_of(variables_of(reduction), is_fixed_in_row) &&
         length_of(reduction)->bounds.high >= kMinSharedLength;
}

// `expr` as the element of a new tensor, which has an axis for each of its `variables`.
Expr stored(Expr expr, const Index& variables) {
  const Tensor tensor = compute(extents_of(variables), expr.type(), [&](const Index& index) {
    return substitute(expr, variables, index);
  });
  return tensor(variables);
}

// How a reduction is cut into chunks, whose results are stored.
struct Cut {
  Index along;  // the variables that a chunk goes through
  int64_t chunk_length;
  Index kept;    // the others, which are left to the second stage
  Index layout;  // of each chunk's results: the kept variables and those of the whole result
};

Expr in_two_stages(Expr reduction, const Cut& cut) {
  const Expr length = positions_of(cut.along);
  const Shape second = joined({ceil_div(length, cut.chunk_length)}, extents_of(cut.kept));
  return reduce(reduction->primitive, second, [&](const Index& part) {
    const Index kept = without(part, 0);
    const Expr partial = reduce(reduction->primitive, {cut.chunk_length}, [&](const Index& step) {
      const Expr position = part[0] * cut.chunk_length + step[0];
      const Index index = joined(unflatten(position, extents_of(cut.along)), kept);
      return select(position < length,
                    substitute(reduction->operands[0], joined(cut.along, cut.kept), index),
                    identity_of(reduction->primitive, reduction.type()));
    });
    Index layout = part[0]->variables;
    for (const Expr variable : cut.layout)
      layout = joined(layout, substitute(variable, cut.kept, kept)->variables);
    return stored(partial, layout);
  });
}

// The cut of a reduction that goes down the columns of a tensor, as over the pixels of a
// channels-last image. None for one along its rows.
std::optional<Cut> cut_across_memory(Expr reduction) {
  constexpr int64_t kColumnChunkLength = 256;
  const Index own = variables_of(reduction);
  Exprs loads = find_all(reduction->operands[0], Kind::kLoad);
  if (loads.empty() || reduction->variables.empty()) return {};
  const Expr offset =
      offset_of(std::ranges::max(loads, {}, [](Expr x) { return x->variables.size(); }));
  std::unordered_map<Expr, double> strides;
  Index order = joined(reduction->variables, own);
  for (const Expr variable : order) {
    const Expr stride = stride_of(offset, variable);
    if (!stride || !is_host_scalar(stride) || stride.as_integer() == 0) return {};
    strides[variable] = estimate(stride);
  }
  std::ranges::stable_sort(order, std::greater(), [&](Expr x) { return strides.at(x); });
  Cut cut{.chunk_length = kColumnChunkLength};
  size_t results_left = reduction->variables.size();
  for (const Expr variable : order) {
    const bool is_own = std::ranges::count(own, variable) > 0;
    if (is_own) (results_left > 0 ? cut.along : cut.kept).push_back(variable);
    if (!is_own || results_left == 0) cut.layout.push_back(variable);
    if (!is_own) --results_left;
  }
  const Expr kept = positions_of(cut.kept);
  if (cut.along.empty() || !kept.is_constant() ||
      estimate(kept) > estimate(positions_of(cut.along)))
    return {};
  return cut;
}

// With a batch of one, which is when latency counts.
double fewest(const Shape& extents) {
  double count = 1;
  for (const Expr extent : extents)
    count *= static_cast<double>(std::max<int64_t>(extent->bounds.low, 1));
  return count;
}

// What should stand in for one of a Compute's team reductions; itself when it is fine.
Expr rescheduled(Expr reduction, const Exprs& all, const Index& loops) {
  Index others = loops;
  std::erase_if(others, [&](Expr x) { return depends_on(reduction, x); });
  const Expr rows = product(extents_of(reduction->variables));
  const Expr columns = product(extents_of(others));
  const Expr length = length_of(reduction);
  const bool has_columns = columns.as_integer() != 1;
  const std::optional<Cut> across = cut_across_memory(reduction);
  if (across && estimate(length) >= kLongColumn &&
      fewest(extents_of(reduction->variables)) < kFewColumns) {
    const Expr value = in_two_stages(reduction, *across);
    return has_columns ? stored(value, value->variables) : value;
  }
  // A cluster reads a row once for all its passes.
  const bool suits_clusters =
      !across && (has_columns || all.size() > 1) && estimate(rows) >= kFewClusters;
  // When only the length is open, it is what grows with the input.
  const auto is_long = [&](Expr size) {
    return size->variables.empty() && estimate(rows) < kFewRows &&
           !(suits_clusters && estimate(size) <= cuda::kMaxClusterItems) &&
           (estimate(size) >= kLongRow ||
            (rows.is_constant() && !has_columns && size->bounds.high >= kLongRow));
  };
  const bool has_deeper = std::ranges::any_of(
      all, [&](Expr other) { return !is_within(other->variables, reduction->variables); });
  const Expr value =
      is_long(length)
          ? in_two_stages(reduction,
                          {variables_of(reduction), kChunkLength, {}, reduction->variables})
          : reduction;
  return has_columns && (has_deeper || is_long(columns)) ? stored(value, value->variables) : value;
}

void split(Compute& node) {
  Exprs reductions = team_reductions(node.body, node.variables);
  for (size_t k = 0; k < reductions.size(); ++k) {
    const Expr old = reductions[k];
    const Expr fresh = rescheduled(old, reductions, node.variables);
    if (fresh == old) continue;
    const auto replace = [&](Expr part) {
      if (part == old) return fresh;
      return part->has_reduce ? Expr() : part;
    };
    node.body = rewrite(node.body, replace);
    for (Expr& other : reductions) other = rewrite(other, replace);
  }
}

}  // namespace

Expr length_of(Expr reduction) { return positions_of(variables_of(reduction)); }

Exprs team_reductions(Expr body, const Index& loops) {
  Exprs found;
  std::unordered_set<Expr> seen;
  const auto visit = [&](const auto& self, Expr part) -> void {
    if (!part->has_reduce || !seen.insert(part).second) return;
    if (part->kind == Kind::kSelect || part->kind == Kind::kReduce) {
      self(self, part->operands[0]);
    } else {
      for (const Expr operand : part->operands) self(self, operand);
    }
    if (part->kind == Kind::kReduce && is_worth_sharing(part, loops)) found.push_back(part);
  };
  visit(visit, body);
  return found;
}

void split_gpu_reductions(Program& program) {
  replace_nodes(program.body, [](Node& node) {
    if (Compute* compute = node.as<Compute>()) split(*compute);
    return false;
  });
}

}  // namespace onnxc::passes
