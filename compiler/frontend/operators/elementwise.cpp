// Arithmetic, comparison, logic and bitwise operators.

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

using enum Primitive;

// Before opset 7, B broadcast only on request, and `axis` told where its dimensions begin in A.
Tensor second_operand(Op& op) {
  const Tensor b = op.input(1);
  if (op.version() >= 7) return b;
  const Tensor a = op.input(0);
  if (!op.flag("broadcast")) {
    op.has_no_effect("axis");
    require_shape(b, a.shape(), "B");
    return b;
  }
  Shape shape = b.shape();
  if (op.has("axis")) {
    const int trailing = a.rank() - b.rank() - normalize_axis(op.integer("axis"), a.rank());
    if (trailing < 0) refuse("B has rank {}, which does not fit in A from that axis", b.rank());
    shape = joined(shape, Shape(trailing, 1));
  }
  require_broadcast(shape, a.shape(), "B");
  return reshape(b, shape);
}

Lowering unary(Primitive primitive) {
  return [=](Op& op) {
    const Tensor x = op.input(0);
    op.set_output(map(x, x.type(), [&](Expr element) { return apply(primitive, element); }));
  };
}

void lower_binary(Op& op, Type type, FunctionRef<Expr(Expr, Expr)> formula) {
  op.set_output(map(op.input(0), second_operand(op), type, formula));
}

void lower_primitive(Op& op, Primitive primitive) {
  lower_binary(op, is_comparison(primitive) ? kBool : op.input(0).type(),
               [&](Expr a, Expr b) { return apply(primitive, a, b); });
}

Lowering binary(Primitive primitive) {
  return [=](Op& op) { lower_primitive(op, primitive); };
}

Lowering mirrored(Primitive comparison) {
  return [=](Op& op) {
    lower_binary(op, kBool, [&](Expr a, Expr b) { return apply(comparison, b, a); });
  };
}

Expr combine_all(Primitive primitive, const Exprs& elements) {
  Expr result = elements[0];
  for (size_t i = 1; i < elements.size(); ++i) result = apply(primitive, result, elements[i]);
  return result;
}

void lower_variadic(Op& op, Primitive primitive, int divisor) {
  constexpr size_t kMaxOperands = 32;  // of one formula, which keeps its cost bounded
  const auto combine = [&](const Exprs& elements) { return combine_all(primitive, elements); };
  Tensors group;
  for (const Tensor operand : op.inputs()) {
    if (!operand) refuse("an input is omitted");
    if (op.version() < 8) require_shape(operand, op.input(0).shape(), "an input");
    if (group.size() == kMaxOperands)
      group = {map(group, arithmetic_type(operand.type()), combine)};
    group.push_back(operand);
  }
  op.set_output(map(group, op.input(0).type(),
                    [&](const Exprs& elements) { return combine(elements) / divisor; }));
}

Lowering variadic(Primitive primitive) {
  return [=](Op& op) { lower_variadic(op, primitive, 1); };
}

void mean(Op& op) { lower_variadic(op, kAdd, op.input_count()); }

void mod(Op& op) {
  const bool sign_of_dividend = op.flag("fmod");
  lower_binary(op, op.input(0).type(), [&](Expr a, Expr b) {
    if (sign_of_dividend) return a % b;
    if (is_integer(a.type())) return floor_mod(a, b);
    const Expr rest = a % b;
    return select(ne(rest, 0) && ne(rest < 0, b < 0), rest + b, rest);
  });
}

void raise(Op& op) {
  lower_binary(op, op.input(0).type(), [](Expr base, Expr exponent) {
    if (is_integer(base.type()) && is_integer(exponent.type())) {
      return pow(cast(base, kInt64), cast(exponent, kInt64));
    }
    base = is_float(base.type()) ? widen(base) : cast(base, kFloat64);
    if (const auto fixed = exponent.as_real()) return power(base, *fixed);
    return pow(base, cast(exponent, base.type()));
  });
}

void bit_shift(Op& op) {
  const bool is_left = read_choice(op, "direction", {"LEFT", "RIGHT"}) == 0;
  lower_primitive(op, is_left ? kShiftLeft : kShiftRight);
}

void reciprocal(Op& op) {
  op.set_output(map(op.input(0), op.input(0).type(), [](Expr x) { return 1.0 / x; }));
}

// Before version 13, Erf takes integers too.
void error_function(Op& op) {
  op.set_output(map(op.input(0), op.input(0).type(),
                    [](Expr x) { return erf(is_float(x.type()) ? x : cast(x, kFloat64)); }));
}

void sign(Op& op) {
  op.set_output(map(op.input(0), op.input(0).type(), [](Expr x) {
    x = widen(x);
    const Expr one = cast(1, x.type());
    if (is_unsigned_integer(x.type())) return min(x, one);
    return select(x > 0, one, select(x < 0, -one, x));
  }));
}

void detect_nan(Op& op) {
  op.set_output(map(op.input(0), kBool, [](Expr x) { return is_nan(x); }));
}

void detect_infinity(Op& op) {
  const Expr positive = boolean(op.flag("detect_positive"));
  const Expr negative = boolean(op.flag("detect_negative"));
  op.set_output(map(op.input(0), kBool, [&](Expr x) {
    x = widen(x);
    return (positive && eq(x, highest(x.type()))) || (negative && eq(x, lowest(x.type())));
  }));
}

void where(Op& op) {
  op.set_output(map(op.inputs(), op.input(1).type(),
                    [](const Exprs& e) { return select(e[0], e[1], e[2]); }));
}

void add_unary_rows(KernelTable& table) {
  table.add("Abs", {1, 6, 13}, unary(kAbs));
  table.add("Neg", {1, 6, 13}, unary(kNeg));
  table.add("Ceil", {1, 6, 13}, unary(kCeil));
  table.add("Floor", {1, 6, 13}, unary(kFloor));
  table.add("Round", {11, 22}, unary(kRound));
  table.add("Sqrt", {1, 6, 13}, unary(kSqrt));
  table.add("Exp", {1, 6, 13}, unary(kExp));
  table.add("Log", {1, 6, 13}, unary(kLog));
  table.add("Sin", {7, 22}, unary(kSin));
  table.add("Cos", {7, 22}, unary(kCos));
  table.add("Tan", {7, 22}, unary(kTan));
  table.add("Asin", {7, 22}, unary(kAsin));
  table.add("Acos", {7, 22}, unary(kAcos));
  table.add("Atan", {7, 22}, unary(kAtan));
  table.add("Sinh", {9, 22}, unary(kSinh));
  table.add("Cosh", {9, 22}, unary(kCosh));
  table.add("Tanh", {1, 6, 13}, unary(kTanh));
  table.add("Asinh", {9, 22}, unary(kAsinh));
  table.add("Acosh", {9, 22}, unary(kAcosh));
  table.add("Atanh", {9, 22}, unary(kAtanh));
  table.add("Sigmoid", {1, 6, 13}, unary(kSigmoid));
  table.add("Not", {1}, unary(kNot));
  table.add("BitwiseNot", {18}, unary(kBitNot));
  table.add("Reciprocal", {1, 6, 13}, reciprocal);
  table.add("Erf", {9, 13}, error_function);
  table.add("Sign", {9, 13}, sign);
  table.add("IsNaN", {9, 13, 20}, detect_nan);
  table.add("IsInf", {10, 20}, detect_infinity);
}

void add_broadcasting_rows(KernelTable& table) {
  table.add("Add", {1, 6, 7, 13, 14}, binary(kAdd));
  table.add("Sub", {1, 6, 7, 13, 14}, binary(kSub));
  table.add("Mul", {1, 6, 7, 13, 14}, binary(kMul));
  table.add("Div", {1, 6, 7, 13, 14}, binary(kDiv));
  table.add("Mod", {10, 13}, mod);
  table.add("Pow", {1, 7, 12, 13, 15}, raise);
  table.add("Equal", {1, 7, 11, 13, 19}, binary(kEqual));
  table.add("Less", {1, 7, 9, 13}, binary(kLess));
  table.add("LessOrEqual", {12, 16}, binary(kLessEqual));
  table.add("Greater", {1, 7, 9, 13}, mirrored(kLess));
  table.add("GreaterOrEqual", {12, 16}, mirrored(kLessEqual));
  table.add("And", {1, 7}, binary(kAnd));
  table.add("Or", {1, 7}, binary(kOr));
  table.add("Xor", {1, 7}, binary(kNotEqual));
  table.add("BitwiseAnd", {18}, binary(kBitAnd));
  table.add("BitwiseOr", {18}, binary(kBitOr));
  table.add("BitwiseXor", {18}, binary(kBitXor));
  table.add("BitShift", {11}, bit_shift);
  table.add("Sum", {1, 6, 8, 13}, variadic(kAdd));
  table.add("Min", {1, 6, 8, 12, 13}, variadic(kMin));
  table.add("Max", {1, 6, 8, 12, 13}, variadic(kMax));
  table.add("Mean", {1, 6, 8, 13}, mean);
  table.add("Where", {9, 16}, where);
}

const Family kElementwise([](KernelTable& table) {
  add_unary_rows(table);
  add_broadcasting_rows(table);
});

}  // namespace
}  // namespace onnxc::frontend
