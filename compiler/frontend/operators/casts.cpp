#include <map>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/text.h"

namespace onnxc::frontend {
namespace {

// The first version of Cast spells the type out.
Type type_named(const std::string& name) {
  static const std::map<std::string, Type> kTypes = {
      {"FLOAT16", kFloat16}, {"FLOAT", kFloat32}, {"DOUBLE", kFloat64}, {"BOOL", kBool},
      {"INT8", kInt8},       {"INT16", kInt16},   {"INT32", kInt32},    {"INT64", kInt64},
      {"UINT8", kUInt8},     {"UINT16", kUInt16}, {"UINT32", kUInt32},  {"UINT64", kUInt64}};
  const auto found = kTypes.find(name);
  if (found == kTypes.end()) refuse("'{}' is not a type that Cast converts to", name);
  return found->second;
}

enum class PowerRounding { kUp, kDown, kNearest };

// A power of two near x, found by clearing the mantissa.
Expr round_to_power_of_two(Expr x, PowerRounding mode) {
  constexpr int64_t kMantissa = (int64_t{1} << 52) - 1;
  if (mode == PowerRounding::kNearest) return x;  // which the conversion itself does
  const Expr bits = bit_cast(x, kInt64) + (mode == PowerRounding::kUp ? kMantissa : 0);
  return select(is_nan(x), x, bit_cast(apply(Primitive::kBitAnd, bits, ~kMantissa), kFloat64));
}

// What is left for the plain conversion to `type`, which rounds to nearest and does not saturate.
Expr prepare(Op& op, Expr x, Type type) {
  const bool saturate = op.flag("saturate");
  if (type == kFloat8E8M0) {
    x = abs(cast(x, kFloat64));
    if (saturate) x = clamp(x, 0x1p-127, 0x1p127);
    return round_to_power_of_two(
        x, read_enum<PowerRounding>(op, "round_mode", {"up", "down", "nearest"}));
  }
  op.has_no_effect("round_mode");
  if (!saturate) return x;
  const Expr saturated = saturate_for(x, type);
  const bool infinity_gives_nan =
      op.version() < 24 && (type == kFloat8E4M3FNUZ || type == kFloat8E5M2FNUZ);
  if (!infinity_gives_nan || !is_float(x.type())) return saturated;
  return select(is_infinite(x), widen(x), saturated);
}

void convert_to(Op& op, Type type) {
  Tensor x = op.input(0);
  if (type == kString) return op.set_output(to_text(x));
  if (x.type() == kString) x = from_text(x, type);
  op.set_output(map(x, type, [&](Expr element) { return prepare(op, element, type); }));
}

void lower_cast(Op& op) {
  convert_to(op, op.version() == 1 ? type_named(op.string("to")) : op.element_type("to"));
}

void cast_like(Op& op) { convert_to(op, op.input(1).type()); }

void lower_bit_cast(Op& op) {
  const Tensor x = op.input(0);
  const Type type = op.element_type("to");
  if (type == kString || bit_width(type) != bit_width(x.type())) {
    refuse("{} cannot be reinterpreted as {}, which has another width", x.type(), type);
  }
  op.set_output(map(x, type, [&](Expr element) { return bit_cast(element, type); }));
}

const Family kCasts([](KernelTable& table) {
  table.add("Cast", {1, 6, 9, 13, 19, 21, 23, 24, 25}, lower_cast);
  table.add("CastLike", {15, 19, 21, 23, 24, 25}, cast_like);
  table.add("BitCast", {26}, lower_bit_cast);
});

}  // namespace
}  // namespace onnxc::frontend
