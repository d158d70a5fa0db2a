#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/primitive.h"
#include "compiler/ir/type.h"
#include "compiler/support/function_ref.h"

namespace onnxc::ir {

class Value;
struct ExprNode;

// A typed constant. Floats of every width are in `real`; integers and bools are in `integer`
// (a uint64 as its bits).
struct Scalar {
  Type type = kInt64;
  int64_t integer = 0;
  double real = 0;
};

// An immutable scalar expression: a size, an index or a tensor element. Expressions are simplified
// as they are built and stored once, so == tells whether two are the same formula; eq() builds the
// run-time comparison. They live as long as the Program under construction on this thread.
//
// Operands must agree in type, except that an int64 or float64 constant, such as a C++ literal,
// takes the type of the other operand. Narrow types widen to their arithmetic_type().
class Expr {
 public:
  Expr() = default;
  explicit Expr(const ExprNode* node) : node_(node) {}
  Expr(int value) : Expr(int64_t{value}) {}
  Expr(int64_t value);
  Expr(double value);
  Expr(bool) = delete;  // catches `select(a == b, ...)`; see boolean()

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* operator->() const { return node_; }
  const ExprNode* node() const { return node_; }
  friend bool operator==(Expr a, Expr b) { return a.node_ == b.node_; }

  Type type() const;
  bool is_constant() const;
  std::optional<int64_t> as_integer() const;  // of an integer or bool constant
  std::optional<double> as_real() const;      // of any numeric constant

 private:
  const ExprNode* node_ = nullptr;
};

using Exprs = std::vector<Expr>;
using Shape = Exprs;  // int64 expressions of symbols, never negative
using Index = Exprs;

enum class Kind : uint8_t {
  kConstant,  // `constant`
  kSymbol,    // a host variable, fixed while a kernel runs; `label` hints at its meaning
  kVariable,  // a loop variable in [0, operands[0])
  kLoad,      // value[operands...], or value.data[operands[0]] when `flat`
  kApply,     // `primitive` on the operands
  kCast,      // operands[0] converted to `type`
  kBitCast,   // operands[0] reinterpreted as `type`
  kSelect,    // operands[0] ? operands[1] : operands[2]; only the chosen side is evaluated
  kChecked,   // operands[0] as a position in [0, operands[1]), else a run-time error at `label`
  kReduce,    // `primitive` (add, mul, min or max) of operands[0] over variables operands[1...]
};

struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

// The largest size that a symbol may stand for, which keeps index arithmetic from overflowing.
inline constexpr int64_t kMaxSize = int64_t{1} << 48;

struct ExprNode {
  Kind kind = Kind::kConstant;
  Primitive primitive = Primitive::kAdd;
  Type type = kInt64;
  bool flat = false;
  Exprs operands;
  Scalar constant;
  Value* value = nullptr;
  std::string label;

  // Derived when the node is stored.
  uint32_t id = 0;  // in order of creation
  Interval bounds;  // of an integer or bool
  Exprs variables;  // the free loop variables, by id
  int depth = 0;
  bool has_symbol = false;
  bool has_load = false;
  bool has_reduce = false;
  bool has_check = false;
  bool is_data = false;  // an integer that may wrap, so index algebra does not apply
};

Expr constant(Scalar value);
Expr boolean(bool value);
Expr lowest(Type type);   // minus infinity where the type has it
Expr highest(Type type);  // likewise

// Each call makes a distinct one. A symbol must be defined by an input, Let, Call or region.
Expr new_symbol(Type type, std::string label, Interval bounds = {});
Expr new_size(std::string label);
Expr new_variable(Expr extent);
Index new_variables(const Shape& extents);
inline Expr extent_of(Expr variable) { return variable->operands[0]; }

Expr load(Value* tensor, const Index& index);
Expr load_flat(Value* tensor, Expr offset);
Expr apply(Primitive primitive, Expr operand);
Expr apply(Primitive primitive, Expr a, Expr b);
Expr cast(Expr operand, Type type);
Expr bit_cast(Expr operand, Type type);
Expr select(Expr condition, Expr if_true, Expr if_false);
Expr checked(Expr index, Expr extent, std::string where);
Expr reduce(Primitive combine, const Index& variables, Expr body);
Expr identity_of(Primitive combine, Type type);

// On integers, / and % round toward zero as in C++. Between two expressions, && and || build
// an expression that evaluates both. `!x` tests for null; negation is logical_not(x).
inline Expr operator+(Expr a, Expr b) { return apply(Primitive::kAdd, a, b); }
inline Expr operator-(Expr a, Expr b) { return apply(Primitive::kSub, a, b); }
inline Expr operator*(Expr a, Expr b) { return apply(Primitive::kMul, a, b); }
inline Expr operator/(Expr a, Expr b) { return apply(Primitive::kDiv, a, b); }
inline Expr operator%(Expr a, Expr b) { return apply(Primitive::kRem, a, b); }
inline Expr operator-(Expr a) { return apply(Primitive::kNeg, a); }
template <std::same_as<Expr> Both>
Expr operator&&(Both a, Both b) {
  return apply(Primitive::kAnd, a, b);
}
template <std::same_as<Expr> Both>
Expr operator||(Both a, Both b) {
  return apply(Primitive::kOr, a, b);
}
inline Expr operator<(Expr a, Expr b) { return apply(Primitive::kLess, a, b); }
inline Expr operator<=(Expr a, Expr b) { return apply(Primitive::kLessEqual, a, b); }
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }
inline Expr eq(Expr a, Expr b) { return apply(Primitive::kEqual, a, b); }
inline Expr ne(Expr a, Expr b) { return apply(Primitive::kNotEqual, a, b); }
inline Expr min(Expr a, Expr b) { return apply(Primitive::kMin, a, b); }
inline Expr max(Expr a, Expr b) { return apply(Primitive::kMax, a, b); }
inline Expr pow(Expr a, Expr b) { return apply(Primitive::kPow, a, b); }
inline Expr clamp(Expr x, Expr low, Expr high) { return min(max(x, low), high); }
inline Expr floor_div(Expr a, Expr b) { return apply(Primitive::kFloorDiv, a, b); }
inline Expr floor_mod(Expr a, Expr b) { return apply(Primitive::kFloorMod, a, b); }
inline Expr ceil_div(Expr a, Expr positive) { return floor_div(a + positive - 1, positive); }
inline Expr widen(Expr x) { return cast(x, arithmetic_type(x.type())); }

// abs(x), exp(x), round(x) (half to even) and so on.
#define ONNXC_X(enumerator, name, domain, cost) \
  inline Expr name(Expr x) { return apply(Primitive::enumerator, x); }
ONNXC_UNARY_PRIMITIVES(ONNXC_X)
#undef ONNXC_X

// Whether `condition` is known to be true at compile time.
inline bool proven(Expr condition) { return condition.as_integer() == 1; }

// `combine` of body(index) over every index within `extents`.
Expr reduce(Primitive combine, const Shape& extents, FunctionRef<Expr(const Index&)> body);
inline Expr sum(const Shape& extents, FunctionRef<Expr(const Index&)> body) {
  return reduce(Primitive::kAdd, extents, body);
}

// items[position], for a position in range.
Expr pick(const Exprs& items, Expr position);

Expr product(const Exprs& factors);
Exprs dense_strides(const Shape& shape);
Expr flatten(const Index& index, const Shape& shape);  // row-major offset
Index unflatten(Expr offset, const Shape& shape);
Exprs to_exprs(const std::vector<int64_t>& values);
std::optional<std::vector<int64_t>> as_integers(const Exprs& values);

std::string to_string(Expr expr);
std::string to_string(const Exprs& exprs);
inline std::string format_as(Expr expr) { return to_string(expr); }

}  // namespace onnxc::ir

template <>
struct std::hash<onnxc::ir::Expr> {
  size_t operator()(onnxc::ir::Expr expr) const { return expr->id; }
};
