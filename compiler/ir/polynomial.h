#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/expr.h"

namespace onnxc::ir {

// The normal form of index arithmetic: a sum of integer multiples of products of atoms, which are
// whatever is not a sum, product or constant.
class Polynomial {
 public:
  struct Term {
    int64_t coefficient;
    Exprs factors;  // by id
  };

  Polynomial() = default;
  explicit Polynomial(std::vector<Term> terms);
  explicit Polynomial(int64_t constant) : Polynomial({Term{constant, {}}}) {}
  explicit Polynomial(Expr expr);

  const std::vector<Term>& terms() const { return terms_; }
  bool is_zero() const { return terms_.empty(); }
  Interval bounds() const;

  // What does not vary comes first, in sums and in products, so that it can be hoisted.
  Expr to_expr() const;

  // This polynomial with `replacement` for the factor at `factor` of the term at `term`.
  Polynomial replacing(size_t term, size_t factor, const Polynomial& replacement) const;

  // The terms grouped by their factors that hold loop variables.
  struct Group;
  std::vector<Group> groups() const;

  std::optional<Polynomial> divided_exactly(const Polynomial& divisor) const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) {
    return a + b * Polynomial(int64_t{-1});
  }

 private:
  std::vector<Term> terms_;  // in graded lexicographic order, least first; none is zero
};

struct Polynomial::Group {
  Exprs varying;
  Polynomial stride;

  Polynomial times(const Polynomial& multiplier) const {
    return Polynomial({Term{1, varying}}) * multiplier;
  }
};

}  // namespace onnxc::ir
