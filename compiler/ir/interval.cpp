#include "compiler/ir/interval.h"

#include <algorithm>

namespace onnxc::ir {
namespace {

bool is_infinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t add_bounds(int64_t a, int64_t b, int64_t loosest) {
  if (a == loosest || b == loosest) return loosest;
  int64_t total = 0;
  return __builtin_add_overflow(a, b, &total) ? loosest : total;
}

int64_t multiply_bounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)) {
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  }
  return product;
}

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval below(Interval extent) { return {0, std::max<int64_t>(extent.high, 1) - 1}; }

Interval quotient_bounds(Interval a, Interval b) {
  if (b.low < 0) return {};
  const int64_t least = std::max<int64_t>(b.low, 1);
  const int64_t low = a.low >= 0 ? (b.low > 0 ? a.low / b.high : 0)
                                 : (is_infinite(a.low) ? a.low : (a.low + 1) / least - 1);
  return {low, a.high < 0 ? 0 : is_infinite(a.high) ? a.high : a.high / least};
}

Interval applied_bounds(const ExprNode& node) {
  const Interval a = node.operands.front()->bounds;
  const Interval b = node.operands.back()->bounds;
  constexpr Interval kMinusOne = {-1, -1};
  switch (node.primitive) {
    case Primitive::kAdd: return a + b;
    case Primitive::kSub: return a + b * kMinusOne;
    case Primitive::kMul: return a * b;
    case Primitive::kNeg: return a * kMinusOne;
    case Primitive::kAbs: return {0, hull(a, a * kMinusOne).high};
    case Primitive::kDiv:
    case Primitive::kFloorDiv: return quotient_bounds(a, b);
    case Primitive::kFloorMod: return b.low >= 0 ? below(b) : Interval{};
    case Primitive::kRem: return b.low >= 0 ? hull(below(b), below(b) * kMinusOne) : Interval{};
    default: return {};
  }
}

}  // namespace

Interval operator+(Interval a, Interval b) {
  return {add_bounds(a.low, b.low, INT64_MIN), add_bounds(a.high, b.high, INT64_MAX)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({multiply_bounds(a.low, b.low), multiply_bounds(a.low, b.high),
                   multiply_bounds(a.high, b.low), multiply_bounds(a.high, b.high)});
  return {low, high};
}

Interval range_of(Type type) {
  if (type == kBool) return {0, 1};
  if (!is_integer(type) || bit_width(type) == 64) return {};
  const int64_t count = int64_t{1} << bit_width(type);
  return is_signed_integer(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval bounds_of(const ExprNode& node) {
  const Interval whole = range_of(node.type);
  if (node.type == kUInt64 || !(is_integer(node.type) || node.type == kBool)) return whole;
  const auto operand = [&](int position) { return node.operands[position]->bounds; };
  switch (node.kind) {
    case Kind::kConstant: return {node.constant.integer, node.constant.integer};
    case Kind::kVariable: return below(operand(0));
    case Kind::kChecked: return below(operand(1));
    case Kind::kSelect: return hull(operand(1), operand(2));
    case Kind::kCast: return contains(whole, operand(0)) ? operand(0) : whole;
    case Kind::kApply: break;
    default: return whole;
  }
  if (node.primitive == Primitive::kMin) {
    return {std::min(operand(0).low, operand(1).low), std::min(operand(0).high, operand(1).high)};
  }
  if (node.primitive == Primitive::kMax) {
    return {std::max(operand(0).low, operand(1).low), std::max(operand(0).high, operand(1).high)};
  }
  const Interval exact = applied_bounds(node);
  // Sizes are taken not to overflow, but data wraps around.
  const bool of_data = node.operands.front()->is_data || node.operands.back()->is_data;
  return contains(whole, exact) && (!of_data || is_finite(exact)) ? exact : whole;
}

}  // namespace onnxc::ir
