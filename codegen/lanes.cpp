#include "codegen/lanes.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <unordered_map>

#include "codegen/boundary.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"

namespace onnxc::codegen {

using namespace ir;
using enum Primitive;

namespace {

constexpr Interval kExactInFloat = {-(1 << 24), 1 << 24};

bool has_vector_form(Expr expr) {
  const Primitive primitive = expr->primitive;
  const auto among = [&](std::initializer_list<Primitive> list) {
    return std::ranges::find(list, primitive) != list.end();
  };
  const Type type = expr->operands[0].type();
  if (type == kBool) return among({kAnd, kOr, kNot});
  if (is_comparison(primitive) || among({kMin, kMax})) return true;
  // Narrow integers wrap around, which float lanes would not.
  if (is_integer(type)) return bit_width(type) >= 32 && among({kAdd, kSub, kMul});
  return among({kNeg, kAbs,  kFloor, kCeil, kRound, kSqrt, kExp,  kExpm1, kLog, kLog1p, kSigmoid,
                kErf, kTanh, kSin,   kCos,  kAtan,  kAsin, kAcos, kAdd,   kSub, kMul,   kDiv});
}

bool is_whole(Expr x) {
  if (const auto known = x.as_real()) return *known == std::floor(*known);
  if (x->kind == Kind::kCast) return is_integer(x->operands[0].type());
  return is_apply(x, kRound) || (is_apply(x, kAdd) && std::ranges::all_of(x->operands, is_whole));
}

// Whether a float is always one of some integers that it holds exactly, as a position is.
bool is_small_integer(Expr x) {
  const Exprs& parts = x->operands;
  if (const auto known = x.as_real()) return is_whole(x) && std::abs(*known) <= kExactInFloat.high;
  if (x->kind == Kind::kCast) return !is_float(parts[0].type()) && fits_lane(parts[0]);
  if (x->kind == Kind::kSelect) return is_small_integer(parts[1]) && is_small_integer(parts[2]);
  return x->kind == Kind::kReduce && (x->primitive == kMin || x->primitive == kMax) &&
         proven(product(extents_of(variables_of(x))) > 0) && is_small_integer(parts[0]);
}

// Whether it casts a bool or such a float to a wide integer.
bool counts_exactly(Expr cast) {
  if (cast->kind != Kind::kCast || (cast.type() != kInt32 && cast.type() != kInt64)) return false;
  const Expr source = cast->operands[0];
  return source.type() == kBool || (source.type() == kFloat32 && is_small_integer(source));
}

bool casts_in_lanes(Expr cast, Expr variable) {
  if (quantized_steps(cast) || counts_exactly(cast)) return true;
  if (rounded_to_half(cast)) return true;
  const Expr source = cast->operands[0];
  if (cast.type() == kFloat32 && source->kind == Kind::kLoad &&
      (source.type() == kInt32 || is_half(source.type()))) {
    return is_contiguous(offset_of(source), variable);
  }
  return fits_lane(source) &&
         (!is_integer(cast.type()) || contains(range_of(cast.type()), source->bounds));
}

// The most that a float's magnitude can be. Infinite if that is unknown, or if it may be NaN.
double magnitude_of(Expr x, std::unordered_map<Expr, double>& known) {
  if (const auto found = known.find(x); found != known.end()) return found->second;
  const auto of = [&](int operand) { return magnitude_of(x->operands[operand], known); };
  double most = std::abs(x.as_real().value_or(INFINITY));
  if (x->kind == Kind::kCast && is_integer(x->operands[0].type())) {
    most = std::ldexp(1.0, bit_width(x->operands[0].type()));
  } else if (x->kind == Kind::kLoad && x->value->constant && x.type() == kFloat32) {
    most = 0;
    for (const float element : x->value->constant->elements<float>()) {
      most = std::max<double>(most, std::isnan(element) ? INFINITY : std::abs(element));
    }
  } else if (is_apply(x, kAdd) || is_apply(x, kSub)) {
    most = of(0) + of(1);
  } else if (is_apply(x, kMul)) {
    most = of(0) * of(1);
  }
  return known[x] = most <= FLT_MAX / 2 ? most : INFINITY;
}

}  // namespace

bool is_harmless(Expr expr) {
  return !expr->has_check && std::ranges::all_of(find_all(expr, Kind::kLoad), [](Expr load) {
    const Expr offset = offset_of(load);
    return proven(0 <= offset && offset < product(load->value->shape));
  });
}

bool fits_lane(Expr expr) {
  return expr.type() == kFloat32 || expr.type() == kBool || counts_exactly(expr) ||
         (is_integer(expr.type()) && contains(kExactInFloat, expr->bounds));
}

bool runs_in_lanes(Expr expr, Expr variable) {
  const Exprs& parts = expr->operands;
  if (expr->kind == Kind::kLoad) {
    if (expr.type() == kFloat32) return static_cast<bool>(stride_of(offset_of(expr), variable));
    return (is_byte(expr.type()) || expr.type() == kBool) &&
           is_contiguous(offset_of(expr), variable);
  }
  if (!fits_lane(expr)) return false;
  switch (expr->kind) {
    case Kind::kVariable: return true;
    case Kind::kApply: return std::ranges::all_of(parts, fits_lane) && has_vector_form(expr);
    case Kind::kCast: return casts_in_lanes(expr, variable);
    case Kind::kSelect:
      return !depends_on(parts[0], variable) || selects_span(expr, variable) ||
             (is_harmless(parts[1]) && is_harmless(parts[2]));
    case Kind::kReduce:
      return expr.type() == kFloat32 && std::ranges::none_of(variables_of(expr), [&](Expr inner) {
               return depends_on(inner, variable);
             });
    default: return false;
  }
}

bool selects_span(Expr select, Expr variable) {
  const Exprs& parts = select->operands;
  return select.type() != kBool && depends_on(parts[0], variable) &&
         as_boundaries(parts[0], variable) && is_harmless(parts[2]);
}

Expr quantized_steps(Expr cast) {
  if (cast->kind != Kind::kCast || !is_byte(cast.type())) return {};
  const Expr clamped = cast->operands[0];
  if (clamped.type() != kFloat32 || !is_apply(clamped, kMin) ||
      !is_apply(clamped->operands[0], kMax))
    return {};
  const Expr steps = clamped->operands[0]->operands[0];
  const Interval range = range_of(cast.type());
  return is_whole(steps) && clamped == clamp(steps, range.low, range.high) ? steps : Expr();
}

Rounding as_rounding(Expr steps, Type bytes) {
  if (is_apply(steps, kRound)) return {steps->operands[0]};
  if (!is_apply(steps, kAdd) || !is_apply(steps->operands[0], kRound)) return {steps};
  const Expr zero = steps->operands[1];
  if (!zero.is_constant() || cast(cast(zero, bytes), kFloat32) != zero) return {steps};
  return {steps->operands[0]->operands[0], zero};
}

bool fits_int32(Expr x) {
  constexpr double kLimit = 0x1p30;
  std::unordered_map<Expr, double> magnitudes;
  return magnitude_of(x, magnitudes) <= kLimit;
}

Expr rounded_to_half(Expr cast) {
  if (cast->kind != Kind::kCast || cast.type() != kFloat32) return {};
  const Expr half = cast->operands[0];
  const bool rounds =
      half->kind == Kind::kCast && is_half(half.type()) && half->operands[0].type() == kFloat32;
  return rounds ? half->operands[0] : Expr();
}

Expr stored_lanes(Expr value) {
  if (quantized_steps(value)) return cast(value, kFloat32);
  if (value.type() == kBool || counts_exactly(value)) return cast(value, kFloat32);
  if (value->kind != Kind::kCast || value->operands[0].type() != kFloat32) return value;
  const Expr x = value->operands[0];
  if (!is_byte(value.type())) return is_half(value.type()) ? x : value;
  const Interval range = range_of(value.type());
  return select(eq(x, x), clamp(x, range.low, range.high), 0);
}

Exprs costly_parts(Expr expr, Expr variable) {
  constexpr double kWorthSpilling = 10;
  Exprs found;
  walk(expr, [&](Expr part) {
    if (!depends_on(part, variable) || part->kind == Kind::kVariable) return false;
    if (part.type() == kFloat32 && runs_in_lanes(part, variable)) {
      if (cost_of(part) >= kWorthSpilling && worth_vectorizing(part, variable))
        found.push_back(part);
      return false;
    }
    return part->kind != Kind::kSelect && part->kind != Kind::kReduce;
  });
  return found;
}

bool worth_vectorizing(Expr expr, Expr variable) {
  // nvcc cannot parse Highway, and a CUDA model leaves the host little to compute.
  if (Program::current().options.target == Target::kCuda) return false;
  if (estimate(extent_of(variable)) < 4) return false;
  expr = stored_lanes(expr);
  if (expr.type() != kFloat32) return !costly_parts(expr, variable).empty();
  double gained = 1;
  double by_lane = 0;
  Exprs spans;  // conditions that are worked out once for all lanes
  walk(expr, [&](Expr part) {
    if (!depends_on(part, variable) || std::ranges::count(spans, part) > 0) return false;
    if (!runs_in_lanes(part, variable)) {
      by_lane += costly_parts(part, variable).empty() ? 3 : 0;
      return false;
    }
    if (part->kind == Kind::kApply) gained += info(part->primitive).cost;
    if (part->kind == Kind::kReduce) gained += 3;
    if (part->kind == Kind::kSelect && selects_span(part, variable)) {
      spans.push_back(part->operands[0]);
    }
    if (rounded_to_half(part)) gained += 10;
    return part->kind != Kind::kLoad &&
           !(part->kind == Kind::kCast && !fits_lane(part->operands[0]));
  });
  return gained > by_lane;
}

bool may_have_tail(Expr variable) {
  return floor_mod(extent_of(variable), kMaxLanes).as_integer() != 0;
}

}  // namespace onnxc::codegen
