#include "compiler/passes/gpu_reductions.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"

namespace onnxc::passes {

using namespace ir;

namespace {

constexpr int64_t kMinSharedLength = 16;
// Fewer teams than this leave much of a GPU idle, which matters once rows are this long.
constexpr double kFewRows = 128;
constexpr double kLongRow = 32768;
constexpr int64_t kChunkLength = 4096;

bool is_within(const Exprs& variables, const Index& loops) {
  return std::ranges::all_of(variables, [&](Expr x) { return std::ranges::count(loops, x) > 0; });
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

// The same value, from the stored results of chunks of its terms.
Expr in_two_stages(Expr reduction) {
  const Index variables = variables_of(reduction);
  const Expr length = length_of(reduction);
  return reduce(reduction->primitive, {ceil_div(length, kChunkLength)}, [&](const Index& chunk) {
    const Expr partial = reduce(reduction->primitive, {kChunkLength}, [&](const Index& step) {
      const Expr position = chunk[0] * kChunkLength + step[0];
      const Index index = unflatten(position, extents_of(variables));
      return select(position < length, substitute(reduction->operands[0], variables, index),
                    identity_of(reduction->primitive, reduction.type()));
    });
    return stored(partial, joined(chunk[0]->variables, reduction->variables));
  });
}

// What should stand in for one of a Compute's team reductions; itself when it is fine.
Expr rescheduled(Expr reduction, const Exprs& all, const Index& loops) {
  Index others = loops;
  std::erase_if(others, [&](Expr x) { return depends_on(reduction, x); });
  const Expr rows = product(extents_of(reduction->variables));
  const Expr columns = product(extents_of(others));
  const Expr length = length_of(reduction);
  const bool has_columns = columns.as_integer() != 1;
  // When only the length is open, it is what grows with the input.
  const auto is_long = [&](Expr size) {
    return size->variables.empty() && estimate(rows) < kFewRows &&
           (estimate(size) >= kLongRow ||
            (rows.is_constant() && !has_columns && size->bounds.high >= kLongRow));
  };
  const bool has_deeper = std::ranges::any_of(
      all, [&](Expr other) { return !is_within(other->variables, reduction->variables); });
  const Expr value = is_long(length) ? in_two_stages(reduction) : reduction;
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

Expr length_of(Expr reduction) {
  Shape extents = extents_of(variables_of(reduction));
  for (Expr& extent : extents) extent = max(extent, 0);
  return product(extents);
}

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
