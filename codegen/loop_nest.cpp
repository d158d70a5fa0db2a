#include <algorithm>

#include "codegen/kernel.h"
#include "compiler/ir/polynomial.h"
#include "compiler/ir/tensor_ops.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

constexpr int kMaxSplits = 8;

// Loops, and the expressions evaluated within them.
struct Loops {
  Index variables;
  Exprs bodies;

  Exprs substituted(const Index& from, const Index& to) const {
    Exprs result;
    for (const Expr body : bodies) result.push_back(substitute(body, from, to));
    return result;
  }

  void replace(size_t position, size_t count, const Index& replacements) {
    const auto at = variables.begin() + static_cast<ptrdiff_t>(position);
    variables.insert(variables.erase(at, at + static_cast<ptrdiff_t>(count)), replacements.begin(),
                     replacements.end());
  }

  // An extent that depends on another loop pins them both.
  bool are_rectangular() const {
    return std::ranges::all_of(variables, [](Expr x) { return extent_of(x)->variables.empty(); });
  }
};

// Turns a loop whose variable is divided by a factor of its extent into two.
bool split_one(Loops& loops) {
  Expr variable;
  Shape extents;
  for (const Expr body : loops.bodies) {
    walk(body, [&](Expr part) {
      if (variable) return false;
      if ((is_apply(part, Primitive::kFloorDiv) || is_apply(part, Primitive::kFloorMod)) &&
          std::ranges::count(loops.variables, part->operands[0]) == 1 &&
          is_host_scalar(part->operands[1]) && part->operands[1]->bounds.low >= 0) {
        const Polynomial extent(extent_of(part->operands[0]));
        const auto outer = extent.divided_exactly(Polynomial(part->operands[1]));
        if (outer && outer->bounds().low >= 0) {
          variable = part->operands[0];
          extents = {outer->to_expr(), part->operands[1]};
        }
      }
      return !part->variables.empty() || part->has_reduce;
    });
  }
  if (!variable) return false;
  const Index pair = new_variables(extents);
  loops.bodies = loops.substituted({variable}, {flatten(without_unit_loops(pair), extents)});
  loops.replace(std::ranges::find(loops.variables, variable) - loops.variables.begin(), 1, pair);
  return true;
}

// Two loops are one where the bodies depend on outer * extent + inner alone.
void merge_neighbours(Loops& loops) {
  for (size_t inner = loops.variables.size(); inner-- > 1;) {
    const Index pair = {loops.variables[inner - 1], loops.variables[inner]};
    const Expr both = new_variable(product(extents_of(pair)));
    const Loops merged = {{}, loops.substituted(pair, {0, both})};
    if (merged.substituted({both}, {flatten(pair, extents_of(pair))}) == loops.bodies) {
      loops.bodies = merged.bodies;
      loops.replace(inner - 1, 2, {both});
    }
  }
}

void drop_unit_loops(Loops& loops) {
  loops.bodies = loops.substituted(loops.variables, without_unit_loops(loops.variables));
  std::erase_if(loops.variables, [](Expr x) { return extent_of(x).as_integer() == 1; });
}

void tidy(Loops& loops) {
  if (!loops.are_rectangular()) return;
  for (int splits = 0; splits < kMaxSplits && split_one(loops);) ++splits;
  drop_unit_loops(loops);
  merge_neighbours(loops);
}

Expr with_flat_loads(Expr expr) {
  return rewrite(expr, [](Expr part) {
    if (!part->has_load) return part;
    if (part->kind != Kind::kLoad) return Expr();
    return load_flat(part->value, with_flat_loads(offset_of(part)));
  });
}

// Gives each reduction tidy loops of its own, made after those around it. Index arithmetic is
// ordered by the age of its variables, so this puts what is invariant where it can be hoisted.
class ReductionRenamer {
 public:
  Expr operator()(Expr expr) {
    return rewrite(expr, [&](Expr part) {
      if (!part->has_reduce) return part;
      return part->kind == Kind::kReduce ? renamed(part) : Expr();
    });
  }

 private:
  Expr renamed(Expr reduction) {
    if (const auto found = done_.find(reduction); found != done_.end()) return found->second;
    Loops loops = {variables_of(reduction), {reduction->operands[0]}};
    tidy(loops);
    if (loops.are_rectangular()) {
      const Index fresh = new_variables(extents_of(loops.variables));
      loops = {fresh, loops.substituted(loops.variables, fresh)};
    }
    const Expr body = (*this)(loops.bodies[0]);
    return done_[reduction] = reduce(reduction->primitive, loops.variables, body);
  }

  std::unordered_map<Expr, Expr> done_;
};

LoopNest finish(LoopNest nest, bool may_reshape_loops) {
  Loops loops = {nest.loops, {nest.condition, nest.offset, nest.value}};
  for (Expr& body : loops.bodies) body = with_flat_loads(body);
  if (may_reshape_loops) tidy(loops);
  nest.loops = new_variables(extents_of(loops.variables));
  const Exprs bodies = loops.substituted(loops.variables, nest.loops);
  ReductionRenamer rename;
  nest.condition = rename(bodies[0]);
  nest.offset = rename(bodies[1]);
  nest.value = rename(bodies[2]);
  return nest;
}

}  // namespace

bool is_empty(const LoopNest& nest) {
  return nest.condition.as_integer() == 0 || product(extents_of(nest.loops)).as_integer() == 0;
}

LoopNest loop_nest(const Compute& compute) {
  return finish(
      {compute.output, compute.variables, boolean(true), output_offset(compute), compute.body},
      true);
}

LoopNest loop_nest(const Scatter& scatter) {
  return finish(
      {scatter.output, scatter.variables, scatter.condition,
       flatten(scatter.index, scatter.output->shape), scatter.update, scatter.combine, false},
      true);
}

std::vector<LoopNest> in_whole_periods(const LoopNest& nest, int64_t longest_period) {
  constexpr double kLeastExtent = 32;
  if (nest.loops.empty() || !nest.independent || !Loops{nest.loops}.are_rectangular())
    return {nest};
  const Expr variable = nest.loops.back();
  const Expr extent = extent_of(variable);
  int64_t period = 0;
  walk(nest.value, [&](Expr part) {
    if (period == 0 && is_apply(part, Primitive::kFloorDiv) &&
        is_contiguous(part->operands[0], variable)) {
      period = part->operands[1].as_integer().value_or(0);
    }
    return period == 0 && !part->variables.empty();
  });
  if (period < 2 || period > longest_period || estimate(extent) < kLeastExtent) return {nest};
  const auto piece = [&](Expr start, const Shape& extents) {
    const Index inner = new_variables(extents);
    LoopNest part = nest;
    part.loops.pop_back();
    part.loops = joined(part.loops, inner);
    for (Expr* expr : {&part.condition, &part.offset, &part.value}) {
      *expr = substitute(*expr, {variable}, {start + flatten(without_unit_loops(inner), extents)});
    }
    return finish(part, false);
  };
  const Expr periods = floor_div(extent, period);
  return {piece(0, {periods, period}), piece(periods * period, {floor_mod(extent, period)})};
}

LoopNest loop_nest(const Argument& epilogue) {
  const Index loops = subrange(epilogue.exprs, 0, 2);
  return finish(
      {epilogue.value, loops, boolean(true), flatten(loops, extents_of(loops)), epilogue.exprs[2]},
      false);
}

}  // namespace onnxc::codegen
