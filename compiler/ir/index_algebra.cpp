#include "compiler/ir/index_algebra.h"

#include <algorithm>

#include "compiler/ir/expr_pool.h"
#include "compiler/ir/polynomial.h"

namespace onnxc::ir {
namespace {

using enum Primitive;

constexpr int kProofSteps = 8;

Polynomial one() { return Polynomial(int64_t{1}); }

// Simpler expressions that are at least, or else at most, the atom.
std::vector<Polynomial> limits_of(Expr atom, bool upper) {
  if (is_apply(atom, upper ? kMin : kMax)) {
    std::vector<Polynomial> limits;
    for (const Expr operand : atom->operands) {
      if (is_index(operand)) limits.emplace_back(operand);
    }
    return limits;
  }
  if (!upper || atom->operands.empty() || !is_index(atom->operands.back())) return {};
  const bool below_last_operand =
      atom->kind == Kind::kVariable || atom->kind == Kind::kChecked ||
      (is_apply(atom, kFloorMod) && !atom->variables.empty() && atom->operands[1]->bounds.low >= 0);
  if (below_last_operand) return {Polynomial(atom->operands.back()) - one()};
  if (is_apply(atom, kFloorDiv) && atom->operands[0]->kind == Kind::kVariable &&
      atom->operands[1]->bounds.low >= 0) {
    const Polynomial extent(extent_of(atom->operands[0]));
    if (const auto count = extent.divided_exactly(Polynomial(atom->operands[1]))) {
      return {*count - one()};
    }
  }
  return {};
}

// Replaces one atom after another by its worst case, until intervals settle the question.
bool never_negative(const Polynomial& p, int& steps) {
  const Interval range = p.bounds();
  if (range.low >= 0) return true;
  if (range.high < 0) return false;
  for (size_t t = p.terms().size(); t-- > 0;) {
    const auto& [coefficient, factors] = p.terms()[t];
    const auto non_negative = [](Expr factor) { return factor->bounds.low >= 0; };
    if (factors.size() > 1 && !std::ranges::all_of(factors, non_negative)) continue;
    for (size_t f = factors.size(); f-- > 0;) {
      for (const Polynomial& limit : limits_of(factors[f], coefficient < 0)) {
        if (--steps < 0) return false;
        if (never_negative(p.replacing(t, f, limit), steps)) return true;
      }
    }
  }
  return false;
}

bool never_negative(const Polynomial& p) {
  int steps = kProofSteps;
  return never_negative(p, steps);
}

bool is_huge_constant(Expr x) {
  const auto value = x.as_integer();
  return value && (*value > kMaxSize || *value < -kMaxSize);
}

// Whether a + gap <= b is certain.
bool ordered(Expr a, Expr b, int64_t gap) {
  if (gap == 0 ? a->bounds.high <= b->bounds.low : a->bounds.high < b->bounds.low) return true;
  if (is_huge_constant(a) || is_huge_constant(b)) return false;
  return never_negative(Polynomial(b) - Polynomial(a) - Polynomial(gap));
}

bool within(const Polynomial& p, const Polynomial& extent) {
  return never_negative(p) && never_negative(extent - p - one());
}

// dividend = quotient * divisor + remainder
struct Division {
  Polynomial quotient;
  Polynomial remainder;
};

Division take_multiples(const Polynomial& dividend, const Polynomial& divisor) {
  Division division;
  for (const Polynomial::Group& group : dividend.groups()) {
    if (const auto multiple = group.stride.divided_exactly(divisor)) {
      division.quotient = division.quotient + group.times(*multiple);
      continue;
    }
    for (const Polynomial::Term& term : group.stride.terms()) {
      const Polynomial part({term});
      if (const auto multiple = part.divided_exactly(divisor)) {
        division.quotient = division.quotient + group.times(*multiple);
      } else {
        division.remainder = division.remainder + group.times(part);
      }
    }
  }
  return division;
}

// Moves whole multiples of a constant divisor out of the remainder's constant term.
void take_constant_multiples(Division& division, Expr divisor) {
  const auto step = divisor.as_integer();
  if (!step || division.remainder.is_zero()) return;
  const auto& [constant, factors] = division.remainder.terms().front();
  if (!factors.empty() || constant < *step) return;
  const Polynomial whole(constant / *step);
  division = {division.quotient + whole, division.remainder - whole * Polynomial(*step)};
}

// dividend = high * unit + low with low in [0, unit), and divisor = steps * unit.
struct Digits {
  Expr high;
  Expr low;
  Expr unit;
  Expr steps;
};

std::optional<Digits> split_digits(const Polynomial& dividend, const Polynomial& divisor) {
  for (const Polynomial::Group& group : dividend.groups()) {
    const Polynomial& unit = group.stride;
    if (group.varying.empty() || unit.bounds().low < 0 || unit.bounds().high <= 1) continue;
    const auto steps = divisor.divided_exactly(unit);
    if (!steps) continue;
    const auto [high, low] = take_multiples(dividend, unit);
    if (within(low, unit)) {
      return Digits{high.to_expr(), low.to_expr(), unit.to_expr(), steps->to_expr()};
    }
  }
  return std::nullopt;
}

bool divides_by_size(Expr x, Primitive primitive) {
  return is_apply(x, primitive) && is_index(x->operands[0]) && is_index(x->operands[1]) &&
         x->operands[1]->bounds.low >= 0;
}

// (x / a + c) / b as one division, which keeps the sizes of strided layers short. Else null.
Expr merged_quotient(const Polynomial& dividend, Expr b) {
  constexpr int64_t kMostMerged = 1 << 12;
  const auto& terms = dividend.terms();
  if (terms.size() != 2 || !terms[0].factors.empty() || terms[1].coefficient != 1 ||
      terms[1].factors.size() != 1 || !divides_by_size(terms[1].factors[0], kFloorDiv)) {
    return {};
  }
  const Expr x = terms[1].factors[0]->operands[0];
  const Expr a = terms[1].factors[0]->operands[1];
  const auto is_modest = [&](Expr each) {
    return each.as_integer() > 0 && each.as_integer() < kMostMerged;
  };
  if (!x->variables.empty() || !is_modest(a) || !is_modest(b) ||
      std::abs(terms[0].coefficient) > kMostMerged)
    return {};
  return floor_div(x + a * terms[0].coefficient, a * b);
}

// These take the divisor to be positive: where a size is 0, no element is computed from it.
Expr quotient(Expr a, Expr b) {
  const Polynomial divisor(b);
  Division division = take_multiples(Polynomial(a), divisor);
  take_constant_multiples(division, b);
  const auto& [whole, remainder] = division;
  if (remainder.is_zero() || within(remainder, divisor)) return whole.to_expr();
  const Expr rest = remainder.to_expr();
  if (const auto digits = split_digits(remainder, divisor)) {
    return whole.to_expr() + floor_div(digits->high, digits->steps);
  }
  if (divides_by_size(rest, kFloorDiv)) {
    return whole.to_expr() + floor_div(rest->operands[0], rest->operands[1] * b);
  }
  if (const Expr merged = merged_quotient(remainder, b)) return whole.to_expr() + merged;
  return (whole + Polynomial(raw_apply(kFloorDiv, {rest, b}))).to_expr();
}

Expr modulus(Expr a, Expr b) {
  const Polynomial divisor(b);
  Division division = take_multiples(Polynomial(a), divisor);
  take_constant_multiples(division, b);
  const Expr rest = division.remainder.to_expr();
  if (division.remainder.is_zero() || within(division.remainder, divisor)) return rest;
  if (const auto digits = split_digits(division.remainder, divisor)) {
    return floor_mod(digits->high, digits->steps) * digits->unit + digits->low;
  }
  if (divides_by_size(rest, kFloorMod) && Polynomial(rest->operands[1]).divided_exactly(divisor)) {
    return floor_mod(rest->operands[0], b);
  }
  return raw_apply(kFloorMod, {rest, b});
}

ptrdiff_t count_divisions(const Polynomial& p) {
  return std::ranges::count_if(p.terms(), [](const Polynomial::Term& term) {
    return std::ranges::any_of(term.factors, [](Expr factor) {
      return is_apply(factor, kFloorDiv) || is_apply(factor, kFloorMod);
    });
  });
}

// x % d is x - x / d * d, which cancels the x / d * d that undoing a reshape leaves beside it.
Polynomial recombine(const Polynomial& p) {
  const ptrdiff_t divisions = count_divisions(p);
  if (divisions < 2) return p;
  for (const Polynomial::Term& term : p.terms()) {
    for (const Expr factor : term.factors) {
      if (!divides_by_size(factor, kFloorMod)) continue;
      const Expr x = factor->operands[0];
      const Expr d = factor->operands[1];
      const Polynomial atom(factor);
      const Polynomial spelled_out = Polynomial(x) - Polynomial(floor_div(x, d)) * Polynomial(d);
      Polynomial candidate;
      for (const Polynomial::Term& other : p.terms()) {
        const Polynomial part({other});
        const auto multiple = part.divided_exactly(atom);
        candidate = candidate + (multiple ? *multiple * spelled_out : part);
      }
      if (count_divisions(candidate) < divisions) return recombine(candidate);
    }
  }
  return p;
}

Expr decided(bool certainly_true, bool certainly_false) {
  return certainly_true || certainly_false ? boolean(certainly_true) : Expr();
}

}  // namespace

Expr simplify_index(Primitive primitive, Expr a, Expr b) {
  const bool by_size = b->bounds.low >= 0 && b->bounds.high > 0;
  switch (primitive) {
    case kAdd: return recombine(Polynomial(a) + Polynomial(b)).to_expr();
    case kSub: return recombine(Polynomial(a) - Polynomial(b)).to_expr();
    case kMul: return (Polynomial(a) * Polynomial(b)).to_expr();
    case kFloorDiv: return by_size ? quotient(a, b) : Expr();
    case kFloorMod: return by_size ? modulus(a, b) : Expr();
    case kDiv: return by_size && ordered(0, a, 0) ? quotient(a, b) : Expr();
    case kRem: return by_size && ordered(0, a, 0) ? modulus(a, b) : Expr();
    case kMin: return ordered(a, b, 0) ? a : ordered(b, a, 0) ? b : Expr();
    case kMax: return ordered(b, a, 0) ? a : ordered(a, b, 0) ? b : Expr();
    case kLess: return decided(ordered(a, b, 1), ordered(b, a, 0));
    case kLessEqual: return decided(ordered(a, b, 0), ordered(b, a, 1));
    case kEqual: return decided(a == b, ordered(a, b, 1) || ordered(b, a, 1));
    case kNotEqual: return decided(ordered(a, b, 1) || ordered(b, a, 1), a == b);
    default: return {};
  }
}

}  // namespace onnxc::ir
