#include "compiler/ir/polynomial.h"

#include <algorithm>
#include <iterator>

#include "compiler/ir/expr_pool.h"
#include "compiler/ir/interval.h"

namespace onnxc::ir {
namespace {

using Term = Polynomial::Term;

// Larger products stay factored, so that repeated squaring cannot explode.
constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxDegree = 12;

int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t wrapping_multiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

bool precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() < b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, created_before);
}

size_t degree(const Polynomial& p) { return p.is_zero() ? 0 : p.terms().back().factors.size(); }

// Loops are created from the outside in, so a greater id means a deeper loop.
uint32_t loop_depth(Expr expr) { return expr->variables.empty() ? 0 : expr->variables.back()->id; }

uint32_t loop_depth(const Exprs& factors) {
  uint32_t depth = 0;
  for (const Expr factor : factors) depth = std::max(depth, loop_depth(factor));
  return depth;
}

Expr product_of(int64_t coefficient, Exprs factors) {
  if (coefficient != 1 || factors.empty()) factors.insert(factors.begin(), coefficient);
  std::ranges::stable_sort(factors, {}, [](Expr factor) { return loop_depth(factor); });
  Expr result = factors.front();
  for (size_t k = 1; k < factors.size(); ++k) {
    result = raw_apply(Primitive::kMul, {result, factors[k]});
  }
  return result;
}

Expr sum_of(const std::vector<Term>& terms) {
  Expr total;
  for (const auto& [coefficient, factors] : terms) {
    if (!total) {
      total = product_of(coefficient, factors);
    } else if (coefficient < 0 && coefficient != INT64_MIN) {
      total = raw_apply(Primitive::kSub, {total, product_of(-coefficient, factors)});
    } else {
      total = raw_apply(Primitive::kAdd, {total, product_of(coefficient, factors)});
    }
  }
  return total ? total : Expr(0);
}

}  // namespace

Polynomial::Polynomial(std::vector<Term> terms) {
  std::ranges::sort(terms, precedes);
  for (Term& term : terms) {
    if (!terms_.empty() && terms_.back().factors == term.factors) {
      terms_.back().coefficient = wrapping_add(terms_.back().coefficient, term.coefficient);
    } else {
      terms_.push_back(std::move(term));
    }
  }
  std::erase_if(terms_, [](const Term& term) { return term.coefficient == 0; });
}

Polynomial::Polynomial(Expr expr) {
  const auto operand = [&](int position) { return Polynomial(expr->operands[position]); };
  const bool expandable = expr->kind == Kind::kApply && expr->label.empty() &&
                          is_index(expr->operands.front()) && is_index(expr->operands.back());
  if (expr->bounds.low == expr->bounds.high && !expr->has_check) {
    *this = Polynomial(expr->bounds.low);
  } else if (expandable && expr->primitive == Primitive::kAdd) {
    *this = operand(0) + operand(1);
  } else if (expandable && expr->primitive == Primitive::kSub) {
    *this = operand(0) - operand(1);
  } else if (expandable && expr->primitive == Primitive::kMul) {
    *this = operand(0) * operand(1);
  } else {
    terms_ = {{1, {expr}}};
  }
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  std::vector<Term> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  const bool too_large =
      a.terms_.size() * b.terms_.size() > kMaxTerms || degree(a) + degree(b) > kMaxDegree;
  if (too_large && degree(a) > 0 && degree(b) > 0) {
    const Expr atom = intern({.kind = Kind::kApply,
                              .primitive = Primitive::kMul,
                              .operands = {a.to_expr(), b.to_expr()},
                              .label = "factored"});
    return Polynomial({Term{1, {atom}}});
  }
  std::vector<Term> terms;
  for (const Term& x : a.terms_) {
    for (const Term& y : b.terms_) {
      Term& term = terms.emplace_back(Term{wrapping_multiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), created_before);
    }
  }
  return Polynomial(std::move(terms));
}

Interval Polynomial::bounds() const {
  Interval total = {0, 0};
  for (const Term& term : terms_) {
    Interval range = {term.coefficient, term.coefficient};
    for (const Expr factor : term.factors) range = range * factor->bounds;
    total = total + range;
  }
  return total;
}

Expr Polynomial::to_expr() const {
  std::vector<Term> ordered = terms_;
  // "n - 1" reads better than "-1 + n".
  if (!ordered.empty() && ordered.front().factors.empty()) {
    std::rotate(ordered.begin(), ordered.begin() + 1, ordered.end());
  }
  std::ranges::stable_sort(ordered, {}, [](const Term& term) { return loop_depth(term.factors); });
  return sum_of(ordered);
}

Polynomial Polynomial::replacing(size_t term, size_t factor, const Polynomial& replacement) const {
  Term rest = terms_[term];
  rest.factors.erase(rest.factors.begin() + static_cast<ptrdiff_t>(factor));
  return *this - Polynomial({terms_[term]}) + Polynomial({rest}) * replacement;
}

std::vector<Polynomial::Group> Polynomial::groups() const {
  std::vector<Group> groups;
  for (const Term& term : terms_) {
    Term fixed = {term.coefficient, {}};
    Exprs varying;
    for (const Expr factor : term.factors) {
      (factor->variables.empty() ? fixed.factors : varying).push_back(factor);
    }
    auto group = std::ranges::find(groups, varying, &Group::varying);
    if (group == groups.end()) group = groups.insert(group, {varying, {}});
    group->stride = group->stride + Polynomial({fixed});
  }
  return groups;
}

std::optional<Polynomial> Polynomial::divided_exactly(const Polynomial& divisor) const {
  if (divisor.is_zero()) return std::nullopt;
  const Term& lead = divisor.terms_.back();
  Polynomial quotient;
  Polynomial rest = *this;
  for (size_t step = 0; !rest.is_zero(); ++step) {
    const Term& top = rest.terms_.back();
    if (step > kMaxTerms || top.coefficient == INT64_MIN ||
        top.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(top.factors, lead.factors, created_before)) {
      return std::nullopt;
    }
    Term part = {top.coefficient / lead.coefficient, {}};
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(part.factors),
                                created_before);
    quotient = quotient + Polynomial({part});
    rest = rest - Polynomial({part}) * divisor;
  }
  return quotient;
}

}  // namespace onnxc::ir
