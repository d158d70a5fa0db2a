// The builders of operations, each of which returns the simplest equivalent that it knows.
#include <algorithm>

#include "compiler/ir/evaluate.h"
#include "compiler/ir/expr_pool.h"
#include "compiler/ir/index_algebra.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"

namespace onnxc::ir {
namespace {

using enum Primitive;

bool is_literal(Expr x) { return x.is_constant() && (x.type() == kInt64 || x.type() == kFloat64); }

void unify(Expr& a, Expr& b) {
  if (a.type() == b.type()) return;
  if (is_literal(a) && (!is_literal(b) || a.type() == kInt64)) {
    a = cast(a, arithmetic_type(b.type()));
  } else if (is_literal(b)) {
    b = cast(b, arithmetic_type(a.type()));
  }
  a = widen(a);
  b = widen(b);
  if (a.type() != b.type()) refuse("operands have different types, {} and {}", a.type(), b.type());
}

void check_domain(Primitive primitive, Type type) {
  const bool number = is_float(type) || is_integer(type);
  switch (info(primitive).domain) {
    case Domain::kFloats:
      if (is_float(type)) return;
      break;
    case Domain::kIntegers:
      if (is_integer(type)) return;
      break;
    case Domain::kNumbers:
      if (number) return;
      break;
    case Domain::kBooleans:
      if (type == kBool) return;
      break;
    case Domain::kOrdered:
      if (number || type == kBool) return;
      break;
    case Domain::kAnything: return;
  }
  refuse("{} does not apply to {}", info(primitive).name, type);
}

// Exporters pass shapes through int32. A size that did not fit would already break the model.
Expr size_behind_int32(Expr x) {
  if (x.type() != kInt32) return {};
  if (x.is_constant()) return x->constant.integer;
  if (x->kind != Kind::kCast) return {};
  const Expr size = x->operands[0];
  const bool is_size = is_index(size) && size->variables.empty() && !size->has_load &&
                       size->bounds.low >= INT32_MIN && estimate(size) < (1 << 30);
  return is_size ? size : Expr();
}

Expr simplify_logic(Primitive primitive, Expr a, Expr b) {
  const bool neutral = primitive == kAnd;
  if (a.is_constant()) return proven(a) == neutral ? b : a;
  if (b.is_constant()) return proven(b) == neutral ? a : b;
  return a == b ? a : Expr();
}

// Only rules that hold for NaN and the signed zeros too.
Expr simplify_identities(Primitive primitive, Expr a, Expr b) {
  const bool integers = is_integer(a.type());
  const auto is_zero = [&](Expr x) { return integers && x.as_integer() == 0; };
  switch (primitive) {
    case kAdd: return is_zero(a) ? b : is_zero(b) ? a : Expr();
    case kSub: return is_zero(b) ? a : Expr();
    case kMul:
      return a.as_real() == 1 || is_zero(b) ? b : b.as_real() == 1 || is_zero(a) ? a : Expr();
    case kDiv:
    case kFloorDiv: return b.as_real() == 1 ? a : Expr();
    case kMin:
    case kMax: return a == b || b == identity_of(primitive, a.type()) ? a : Expr();
    case kAnd:
    case kOr: return simplify_logic(primitive, a, b);
    default: return {};
  }
}

bool holds_every_value(Type wide, Type narrow) {
  if (is_float(narrow)) return wide == kFloat64 || (wide == kFloat32 && narrow != kFloat64);
  if (narrow == kBool) return true;
  if (bit_width(narrow) == 64) return false;
  if (is_integer(wide)) return wide != kUInt64 && contains(range_of(wide), range_of(narrow));
  return wide == kFloat64 || (wide == kFloat32 && bit_width(narrow) <= 16);
}

}  // namespace

Expr apply(Primitive primitive, Expr operand) {
  operand = widen(operand);
  check_domain(primitive, operand.type());
  if (operand.is_constant()) return constant(evaluate(primitive, operand->constant));
  if (is_index(operand) && primitive == kNeg) return 0 - operand;
  if (is_index(operand) && primitive == kAbs && operand->bounds.low >= 0) return operand;
  if (primitive == kNot && is_apply(operand, kNot)) return operand->operands[0];
  // GELU divides by a constant here, and erf does not magnify the product's extra rounding.
  if (primitive == kErf) operand = as_product(operand);
  return raw_apply(primitive, {operand});
}

Expr apply(Primitive primitive, Expr a, Expr b) {
  unify(a, b);
  a = widen(a);
  b = widen(b);
  check_domain(primitive, a.type());
  if (a.is_constant() && b.is_constant()) {
    return constant(evaluate(primitive, a->constant, b->constant));
  }
  if (const Expr simpler = simplify_identities(primitive, a, b)) return simpler;
  if (is_index(a) && is_index(b)) {
    if (const Expr simpler = simplify_index(primitive, a, b)) return simpler;
  }
  if (const Expr x = size_behind_int32(a), y = size_behind_int32(b);
      x.node() && y && (primitive <= kMax || is_comparison(primitive))) {
    const Expr result = apply(primitive, x, y);
    return is_comparison(primitive) ? result : cast(result, kInt32);
  }
  return raw_apply(primitive, {a, b});
}

Expr cast(Expr operand, Type type) {
  if (operand.type() == type) return operand;
  if (operand.type() == kString || type == kString) {
    refuse("cannot convert {} to {}", operand.type(), type);
  }
  if (operand.is_constant()) return constant(convert(operand->constant, type));
  if (const Expr size = size_behind_int32(operand); size && type == kInt64) return size;
  if (operand->kind == Kind::kCast) {
    const Expr source = operand->operands[0];
    // Float to integer saturates where integer to integer wraps, so those may not be merged.
    const bool same_rules =
        is_float(source.type()) == is_float(operand.type()) || !is_integer(type);
    if (same_rules && operand.type() != kFloat8E8M0 &&
        holds_every_value(operand.type(), source.type())) {
      return cast(source, type);
    }
  }
  return intern({.kind = Kind::kCast, .type = type, .operands = {operand}});
}

Expr bit_cast(Expr operand, Type type) {
  if (operand.type() == type) return operand;
  ensure(size_of(operand.type()) == size_of(type), "bit_cast between sizes");
  return intern({.kind = Kind::kBitCast, .type = type, .operands = {operand}});
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  ensure(condition.type() == kBool, "a condition must be bool");
  unify(if_true, if_false);
  if (condition.is_constant()) return proven(condition) ? if_true : if_false;
  if (if_true == if_false) return if_true;
  if (is_apply(condition, kNot)) return select(condition->operands[0], if_false, if_true);
  if (if_true.type() == kBool && if_true.is_constant() && if_false.is_constant()) {
    return proven(if_true) ? condition : logical_not(condition);
  }
  // Where two integers are equal, it makes no difference which is chosen.
  if (is_apply(condition, kEqual) && is_integer(if_true.type()) &&
      std::ranges::is_permutation(condition->operands, Exprs{if_true, if_false})) {
    return if_false;
  }
  return intern(
      {.kind = Kind::kSelect, .type = if_true.type(), .operands = {condition, if_true, if_false}});
}

Expr checked(Expr index, Expr extent, std::string where) {
  index = cast(index, kInt64);
  if (proven(0 <= index && index < extent)) return index;
  if (proven(index < 0 && 0 <= index + extent)) return index + extent;
  return intern({.kind = Kind::kChecked, .operands = {index, extent}, .label = std::move(where)});
}

Expr identity_of(Primitive combine, Type type) {
  switch (combine) {
    case kAdd: return cast(Expr(0), type);
    case kMul: return cast(Expr(1), type);
    case kMin: return highest(type);
    case kMax: return lowest(type);
    default: internal_error(text("{} is no reduction", info(combine).name));
  }
}

Expr reduce(Primitive combine, const Index& variables, Expr body) {
  body = widen(body);
  check_domain(combine, body.type());
  Exprs operands = {body};
  for (const Expr variable : variables) {
    const auto extent = extent_of(variable).as_integer();
    if (extent && *extent <= 0) return identity_of(combine, body.type());
    if (extent == 1) {
      operands[0] = substitute(operands[0], {variable}, {0});
    } else {
      operands.push_back(variable);
    }
  }
  if (operands.size() == 1) return operands[0];
  return intern({.kind = Kind::kReduce,
                 .primitive = combine,
                 .type = body.type(),
                 .operands = std::move(operands)});
}

}  // namespace onnxc::ir
