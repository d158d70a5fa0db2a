#include "compiler/ir/patterns.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/polynomial.h"

namespace onnxc::ir {

Index without_unit_loops(const Index& variables) {
  Index index = variables;
  for (Expr& position : index) {
    if (extent_of(position).as_integer() == 1) position = 0;
  }
  return index;
}

Shape extents_of(const Index& variables) {
  Shape extents;
  for (const Expr variable : variables) extents.push_back(extent_of(variable));
  return extents;
}

Exprs find_all(Expr expr, Kind kind) {
  Exprs found;
  walk(expr, [&](Expr part) {
    if (part->kind == kind) found.push_back(part);
    if (kind == Kind::kLoad) return part->has_load;
    if (kind == Kind::kReduce) return part->has_reduce;
    return kind != Kind::kSymbol || part->has_symbol;
  });
  return found;
}

Exprs loads_of(Expr expr, const Value* tensor) {
  Exprs loads = find_all(expr, Kind::kLoad);
  std::erase_if(loads, [&](Expr load) { return load->value != tensor; });
  return loads;
}

bool depends_on(Expr expr, Expr variable) {
  return std::ranges::binary_search(expr->variables, variable, created_before);
}

size_t level_of(Expr expr, const Index& loops) {
  size_t level = loops.size();
  while (level > 0 && !depends_on(expr, loops[level - 1])) --level;
  return level;
}

Expr inlined(Expr expr, const Compute& producer) {
  return rewrite(expr, [&](Expr part) {
    if (!part->has_load) return part;
    if (part->kind != Kind::kLoad || part->value != producer.output) return Expr();
    Index index;
    for (const Expr position : part->operands) index.push_back(inlined(position, producer));
    return element_at(producer, part->flat ? unflatten(index[0], producer.output->shape) : index);
  });
}

Expr looked_through(Expr expr, Expr variable) {
  constexpr int kLevels = 8;
  constexpr size_t kMostLoads = 16;
  for (int level = 0; level < kLevels; ++level) {
    const Exprs loads = find_all(expr, Kind::kLoad);
    if (loads.size() > kMostLoads) break;
    for (const Expr load : loads) {
      const Compute* producer = compute_of(load->value);
      if (producer && !producer->body->has_reduce && (!variable || depends_on(load, variable))) {
        expr = inlined(expr, *producer);
      }
    }
  }
  return expr;
}

Expr stride_of(Expr offset, Expr variable) {
  if (!depends_on(offset, variable)) return 0;
  // A position that was loaded, such as a gathered row, has no polynomial form.
  if (offset->is_data && is_apply(offset, Primitive::kAdd)) {
    const Expr left = stride_of(offset->operands[0], variable);
    const Expr right = stride_of(offset->operands[1], variable);
    return !left || !right ? Expr() : left + right;
  }
  if (offset->is_data && is_apply(offset, Primitive::kMul)) {
    const int fixed = depends_on(offset->operands[0], variable) ? 1 : 0;
    const Expr stride = stride_of(offset->operands[1 - fixed], variable);
    const bool is_linear = stride && !depends_on(offset->operands[fixed], variable);
    return is_linear ? stride * offset->operands[fixed] : Expr();
  }
  const Polynomial polynomial(offset);
  std::vector<Polynomial::Term> stride;
  for (Polynomial::Term term : polynomial.terms()) {
    const size_t degree = std::erase(term.factors, variable);
    const auto hides_variable = [&](Expr factor) { return depends_on(factor, variable); };
    if (degree > 1 || std::ranges::any_of(term.factors, hides_variable)) return {};
    if (degree == 1) stride.push_back(std::move(term));
  }
  return Polynomial(std::move(stride)).to_expr();
}

bool is_contiguous(Expr offset, Expr variable) {
  const Expr stride = stride_of(offset, variable);
  return stride && stride.as_integer() == 1;
}

std::optional<Affine> as_affine(Expr offset, const Index& variables) {
  Affine affine;
  for (const Expr variable : variables) {
    const Expr stride = stride_of(offset, variable);
    const auto varies = [&](Expr other) { return depends_on(stride, other); };
    if (!stride || std::ranges::any_of(variables, varies)) return std::nullopt;
    affine.strides.push_back(stride);
  }
  affine.base = substitute(offset, variables, Index(variables.size(), 0));
  return affine;
}

Expr offset_of(Expr load) {
  return load->flat ? load->operands[0] : flatten(load->operands, load->value->shape);
}

Index position_of(Expr load) {
  return load->flat ? unflatten(load->operands[0], load->value->shape) : load->operands;
}

bool is_view(const Compute& compute) {
  return compute.body->kind == Kind::kLoad && !compute.body->has_check &&
         std::ranges::none_of(compute.body->operands, [](Expr x) { return x->has_load; });
}

Expr transposed_loop(Expr load, const Index& loops, double least) {
  const auto is_long = [&](Expr loop) { return estimate(extent_of(loop)) >= least; };
  if (load->kind != Kind::kLoad || loops.empty() || !is_long(loops.back())) return {};
  const Expr offset = offset_of(load);
  const Expr jump = stride_of(offset, loops.back());
  if (!jump || estimate(jump) < least) return {};
  const auto found = std::ranges::find_if(
      loops, [&](Expr loop) { return is_long(loop) && is_contiguous(offset, loop); });
  return found == loops.end() ? Expr() : *found;
}

Expr as_product(Expr quotient) {
  if (!is_apply(quotient, Primitive::kDiv) || !is_float(quotient.type())) return quotient;
  const double divisor = quotient->operands[1].as_real().value_or(0);
  const bool has_reciprocal = divisor != 0 && std::isnormal(static_cast<float>(1 / divisor));
  return has_reciprocal ? quotient->operands[0] * (1 / divisor) : quotient;
}

Expr output_offset(const Compute& compute) {
  return flatten(without_unit_loops(compute.variables), compute.output->shape);
}

namespace {

constexpr int64_t kTypicalSize = 64;

// Strided layers divide a size again and again, so the input that leaves them nothing is untypical.
Expr with_typical_sizes(Expr size) {
  return rewrite(size, [](Expr part) {
    if (!part->has_symbol) return part;
    if (is_apply(part, Primitive::kFloorDiv) && part.type() == kInt64 &&
        part->operands[1].is_constant()) {
      const Expr quotient = floor_div(with_typical_sizes(part->operands[0]), part->operands[1]);
      return max(quotient, std::min(kTypicalSize / 2, part->bounds.high));
    }
    if (part->kind != Kind::kSymbol) return Expr();
    if (!is_integer(part.type())) return cast(Expr(1), part.type());
    return cast(Expr(std::clamp(kTypicalSize, part->bounds.low, part->bounds.high)), part.type());
  });
}

}  // namespace

double estimate(Expr size) {
  if (size.is_constant()) return *size.as_real();
  const double typical = with_typical_sizes(size).as_real().value_or(0);
  return typical != 0 ? typical : static_cast<double>(std::min(kTypicalSize, size->bounds.high));
}

double trips_of(Expr reduction) { return estimate(product(extents_of(variables_of(reduction)))); }

double cost_of(Expr expr) {
  double cost = 0;
  std::unordered_map<Expr, double> trips;  // of the loops down to each reduction variable
  const auto evaluations = [&](Expr part) {
    double most = 1;
    for (const Expr variable : part->variables) most = std::max(most, trips[variable]);
    return most;
  };
  walk(expr, [&](Expr part) {
    if (is_host_scalar(part) || part->kind == Kind::kVariable) return false;
    double times = evaluations(part);
    if (part->kind == Kind::kReduce) {
      times *= trips_of(part);
      for (const Expr variable : variables_of(part)) trips[variable] = times;
    }
    if (part->kind != Kind::kApply) {
      cost += times;
    } else if (!is_index(part)) {
      cost += times * info(part->primitive).cost;
    }
    return true;
  });
  return cost;
}

}  // namespace onnxc::ir
