// Lets a GPU's product of bytes scale and round its sums, and add another layer's bytes to them.
// The kernel does just what the formulas say, in their order, so no rounding moves.

#include <algorithm>
#include <cmath>

#include "compiler/dense/cuda_bytes.h"
#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;
using enum Primitive;

namespace {

// Takes the constant off `expr`, if that applies `primitive` to one.
std::optional<double> peel(Expr& expr, Primitive primitive) {
  if (!is_apply(expr, primitive) || !expr->operands[1].is_constant()) return {};
  const auto constant = expr->operands[1].as_real();
  expr = expr->operands[0];
  return constant;
}

// clamp(round(steps) + zero, low, high)
struct RoundedSteps {
  Expr steps;
  double zero;
  double low;
  double high;

  bool gives(Type byte) const {
    const double least = byte == kInt8 ? INT8_MIN : 0;
    const auto fits = [&](double x) {
      return x == std::round(x) && least <= x && x <= least + UINT8_MAX;
    };
    return steps && fits(zero) && fits(low) && fits(high);
  }
};

RoundedSteps as_rounded(Expr expr) {
  for (const Primitive side : {kMin, kMax}) {
    const auto bound = peel(expr, side);
    if (!bound) continue;
    if (std::isnan(*bound)) return {};
    RoundedSteps inner = as_rounded(expr);
    for (double* limit : {&inner.low, &inner.high}) {
      *limit = side == kMin ? std::min(*limit, *bound) : std::max(*limit, *bound);
    }
    return inner;
  }
  const double zero = peel(expr, kAdd).value_or(0);
  return {is_apply(expr, kRound) ? expr->operands[0] : Expr(), zero, -HUGE_VAL, HUGE_VAL};
}

// Takes the steps of an elementwise node into the call, innermost first. Each comes after those
// that the call has, as its field does in ByteConvolution.
class StepTaker {
 public:
  StepTaker(Call& call, const passes::Elementwise& after) : call_(call), after_(after) {}

  bool take(Expr expr) {
    if (expr == after_.element) return true;
    if (expr->has_check) return false;
    if (expr->kind == Kind::kCast) {
      const Expr inner = expr->operands[0];
      if (is_byte(expr.type()))
        return inner.type() == kFloat32 && take_rounding(inner, expr.type());
      if (expr.type() != kFloat32 || inner.type() != kInt32 || !take(inner)) return false;
      add_scalar("to_float", boolean(true));
      return true;
    }
    if (!is_apply(expr, kAdd) && !is_apply(expr, kMul)) return false;
    const int side = after_.is_read_by(expr->operands[0]) ? 0 : 1;
    const Expr other = expr->operands[1 - side];
    if (after_.is_read_by(other) || !after_.is_per_column(other) || !take(expr->operands[side]))
      return false;
    if (expr.type() == kInt32) return is_apply(expr, kAdd) && add_per_column("bias", other);
    if (expr.type() != kFloat32) return false;
    return is_apply(expr, kAdd) ? add_per_column("offsets", other)
                                : !call_.find("offsets") && scale(other);
  }

 private:
  void add_scalar(const char* name, Expr value) {
    call_.arguments.push_back({.name = name, .exprs = {value}});
  }
  void add_list(const char* name, Exprs values) {
    call_.arguments.push_back(
        {.name = name, .kind = Argument::Kind::kList, .exprs = std::move(values)});
  }
  void add_input(const char* name, Value* value) {
    call_.arguments.push_back({.name = name, .kind = Argument::Kind::kInput, .value = value});
  }
  static Expr single(double number) { return cast(Expr(number), kFloat32); }

  bool add_per_column(const char* name, Expr expr) {
    if (call_.find(name)) return false;
    const auto element = [&](const Index& i) { return after_.at_column(expr, i[0]); };
    add_input(name, compute({extent_of(after_.column)}, expr.type(), element).value());
    return true;
  }

  // A dynamically quantised x has a scale that is not known yet. Its products with the weights'
  // scales would be a kernel of their own.
  bool scale(Expr factor) {
    const Compute* producer = factor->kind == Kind::kLoad && !factor->value->foldable
                                  ? compute_of(factor->value)
                                  : nullptr;
    const Expr product = producer ? inlined(factor, *producer) : factor;
    for (const int side : {0, 1}) {
      const Expr shared = is_apply(product, kMul) ? product->operands[side] : Expr();
      if (!shared || shared->kind != Kind::kLoad || Tensor(shared->value).count().as_integer() != 1)
        continue;
      if (!add_per_column("scales", product->operands[1 - side])) return false;
      add_input("shared_scale", shared->value);
      return true;
    }
    return add_per_column("scales", factor);
  }

  bool take_rounding(Expr expr, Type byte) {
    const RoundedSteps rounded = as_rounded(expr);
    const bool is_sum = is_byte(after_.element.type());
    if (!rounded.gives(byte) || !(is_sum ? take_sum(rounded.steps) : take(rounded.steps)))
      return false;
    add_list(is_sum ? "sum_rounding" : "rounding",
             {boolean(true), single(rounded.zero), single(rounded.low), single(rounded.high)});
    return true;
  }

  // As frontend/requantize.cpp writes it: a * ratio + (b * ratio + shift).
  bool take_sum(Expr sum) {
    if (!is_apply(sum, kAdd) || call_.find("addend")) return false;
    Exprs terms = sum->operands;
    const double shift = peel(terms[1], kAdd).value_or(0);
    Exprs ratios;
    for (Expr& term : terms) {
      ratios.push_back(single(peel(term, kMul).value_or(1)));
      if (term->kind != Kind::kCast) return false;
      term = term->operands[0];
    }
    const bool addend_is_first = terms[1] == after_.element;
    const Expr addend = terms[addend_is_first ? 0 : 1];
    if (terms[addend_is_first ? 1 : 0] != after_.element || after_.is_read_by(addend) ||
        !is_byte(addend.type()) || !after_.is_in_step(addend)) {
      return false;
    }
    add_input("addend", addend->value);
    add_scalar("addend_is_signed", boolean(addend.type() == kInt8));
    add_scalar("addend_is_first", boolean(addend_is_first));
    add_list("ratios", ratios);
    add_scalar("shift", single(shift));
    return true;
  }

  Call& call_;
  const passes::Elementwise& after_;
};

}  // namespace

Tensor with_steps_after(const Node& node, const passes::Elementwise& after, Type type) {
  Call call = *node.as<Call>();
  if (after.body.type() != type || !StepTaker(call, after).take(after.body)) return {};
  return append_with_new_result(std::move(call), type, results_of(node)[0]->shape);
}

}  // namespace onnxc::dense
