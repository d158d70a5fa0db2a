#include "compiler/ir/expr.h"

#include <cmath>
#include <limits>

#include "compiler/ir/evaluate.h"
#include "compiler/ir/expr_pool.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"

namespace onnxc::ir {
namespace {

Expr extreme(Type type, bool high) {
  if (is_float(type)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return cast(Expr(high ? kInfinity : -kInfinity), arithmetic_type(type));
  }
  if (type == kUInt64) return constant({.type = type, .integer = high ? -1 : 0});
  return constant({.type = type, .integer = high ? range_of(type).high : range_of(type).low});
}

Scalar new_serial() { return {.integer = Program::current().exprs().next_serial()}; }

// The element, where it is known. An offset out of range can only stand in code that never runs.
Expr known_element(const Value& tensor, std::optional<int64_t> offset) {
  if (!offset || *offset < 0) return {};
  if (tensor.elements && *offset < std::ssize(*tensor.elements)) return (*tensor.elements)[*offset];
  if (tensor.constant && tensor.type != kString && *offset < tensor.constant->count()) {
    return constant(element_of(*tensor.constant, *offset));
  }
  return {};
}

Expr pick_between(const Exprs& items, Expr position, int64_t begin, int64_t end) {
  if (end - begin == 1) return items[begin];
  const int64_t middle = (begin + end) / 2;
  const Expr front = pick_between(items, position, begin, middle);
  const Expr back = pick_between(items, position, middle, end);
  return select(position < middle, front, back);
}

}  // namespace

Expr::Expr(int64_t value) : Expr(constant({.type = kInt64, .integer = value})) {}
Expr::Expr(double value) : Expr(constant({.type = kFloat64, .real = value})) {}

Type Expr::type() const { return node_->type; }
bool Expr::is_constant() const { return node_->kind == Kind::kConstant; }

std::optional<int64_t> Expr::as_integer() const {
  if (!is_constant() || is_float(type())) return std::nullopt;
  return node_->constant.integer;
}

std::optional<double> Expr::as_real() const {
  if (!is_constant()) return std::nullopt;
  const Scalar& value = node_->constant;
  if (type() == kUInt64) return static_cast<double>(static_cast<uint64_t>(value.integer));
  return is_float(type()) ? value.real : static_cast<double>(value.integer);
}

Expr constant(Scalar value) {
  if (is_float(value.type)) {
    value.integer = 0;
  } else {
    value.real = 0;
  }
  return intern({.kind = Kind::kConstant, .type = value.type, .constant = value});
}

Expr boolean(bool value) { return constant({.type = kBool, .integer = value}); }
Expr lowest(Type type) { return extreme(type, false); }
Expr highest(Type type) { return extreme(type, true); }

Expr new_symbol(Type type, std::string label, Interval bounds) {
  const Interval whole = range_of(type);
  return intern({.kind = Kind::kSymbol,
                 .type = type,
                 .constant = new_serial(),
                 .label = std::move(label),
                 .bounds = {std::max(bounds.low, whole.low), std::min(bounds.high, whole.high)}});
}

Expr new_size(std::string label) { return new_symbol(kInt64, std::move(label), {0, kMaxSize}); }

Expr new_variable(Expr extent) {
  ensure(extent.type() == kInt64, "an extent must be int64");
  return intern({.kind = Kind::kVariable, .operands = {extent}, .constant = new_serial()});
}

Index new_variables(const Shape& extents) {
  Index variables;
  for (const Expr extent : extents) variables.push_back(new_variable(extent));
  return variables;
}

Expr load(Value* tensor, const Index& index) {
  ensure(tensor && !tensor->is_sequence, "load from something other than a tensor");
  ensure(index.size() == tensor->shape.size(), "an index does not match its tensor's rank");
  Index positions;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const bool only_choice = tensor->shape[axis].as_integer() == 1 && !index[axis]->has_check;
    positions.push_back(only_choice ? Expr(0) : cast(index[axis], kInt64));
  }
  if ((tensor->elements || tensor->constant) && as_integers(positions)) {
    const Expr offset = flatten(positions, tensor->shape);
    if (const Expr element = known_element(*tensor, offset.as_integer())) return element;
  }
  return intern(
      {.kind = Kind::kLoad, .type = tensor->type, .operands = positions, .value = tensor});
}

Expr load_flat(Value* tensor, Expr offset) {
  if (const Expr element = known_element(*tensor, offset.as_integer())) return element;
  return intern({.kind = Kind::kLoad,
                 .type = tensor->type,
                 .flat = true,
                 .operands = {offset},
                 .value = tensor});
}

Expr reduce(Primitive combine, const Shape& extents, FunctionRef<Expr(const Index&)> body) {
  const Index variables = new_variables(extents);
  return reduce(combine, variables, body(without_unit_loops(variables)));
}

Expr pick(const Exprs& items, Expr position) {
  ensure(!items.empty(), "pick from no items");
  return pick_between(items, position, 0, std::ssize(items));
}

Expr product(const Exprs& factors) {
  Expr result = 1;
  for (const Expr factor : factors) {
    int64_t exact = 0;
    if (result.as_integer() && factor.as_integer() &&
        __builtin_mul_overflow(*result.as_integer(), *factor.as_integer(), &exact)) {
      refuse("a tensor of shape {} is too large", to_string(factors));
    }
    result = result * factor;
  }
  return result;
}

Exprs dense_strides(const Shape& shape) {
  Exprs strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Expr flatten(const Index& index, const Shape& shape) {
  ensure(index.size() == shape.size(), "an index does not match its shape");
  Expr offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return offset;
}

Index unflatten(Expr offset, const Shape& shape) {
  Index index(shape.size(), 0);
  size_t first = 0;
  while (first < shape.size() && shape[first].as_integer() == 1) ++first;
  if (first == shape.size()) return index;
  for (size_t axis = shape.size() - 1; axis > first; --axis) {
    index[axis] = floor_mod(offset, shape[axis]);
    offset = floor_div(offset, shape[axis]);
  }
  index[first] = offset;
  return index;
}

Exprs to_exprs(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

std::optional<std::vector<int64_t>> as_integers(const Exprs& values) {
  std::vector<int64_t> integers;
  for (const Expr value : values) {
    if (!value || !value.as_integer()) return std::nullopt;
    integers.push_back(*value.as_integer());
  }
  return integers;
}

}  // namespace onnxc::ir
