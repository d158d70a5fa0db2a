#include "codegen/vector_printer.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/interval.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;
using enum Primitive;

namespace {

constexpr int64_t kMaxLanes = 16;
constexpr Interval kExactInFloat = {-(1 << 24), 1 << 24};

bool fits_lane(Expr expr) {
  return expr.type() == kFloat32 || expr.type() == kBool ||
         (is_integer(expr.type()) && contains(kExactInFloat, expr->bounds));
}

bool is_byte(Type type) { return type == kInt8 || type == kUInt8; }

bool has_vector_form(Expr expr) {
  const Primitive primitive = expr->primitive;
  const auto among = [&](std::initializer_list<Primitive> list) {
    return std::ranges::find(list, primitive) != list.end();
  };
  const Type type = expr->operands[0].type();
  if (type == kBool) return among({kAnd, kOr, kNot});
  if (is_comparison(primitive) || among({kMin, kMax})) return true;
  // Narrow integers wrap around, which float lanes would not.
  if (is_integer(type)) return bit_width(type) >= 32 && among({kAdd, kSub, kMul});
  return among({kNeg, kAbs, kFloor, kCeil, kRound, kSqrt, kExp, kExpm1, kLog, kLog1p, kSigmoid,
                kErf, kTanh, kSin, kCos, kAdd, kSub, kMul, kDiv});
}

// Whether evaluating it where a select did not choose it would do no harm.
bool is_harmless(Expr expr) {
  return !expr->has_check && std::ranges::all_of(find_all(expr, Kind::kLoad), [](Expr load) {
    const Expr offset = offset_of(load);
    return proven(0 <= offset && offset < product(load->value->shape));
  });
}

bool is_contiguous(Expr load, Expr variable) {
  const Expr stride = stride_of(offset_of(load), variable);
  return stride && stride.as_integer() == 1;
}

// Whether the lanes can do the outermost step of an expression that varies.
bool runs_in_lanes(Expr expr, Expr variable) {
  const Exprs& parts = expr->operands;
  if (expr->kind == Kind::kLoad) {
    if (expr.type() == kFloat32) return static_cast<bool>(stride_of(offset_of(expr), variable));
    return fits_lane(expr) && size_of(expr.type()) == 1 && bit_width(expr.type()) == 8 &&
           is_contiguous(expr, variable);
  }
  if (!fits_lane(expr)) return false;
  switch (expr->kind) {
    case Kind::kVariable: return true;
    case Kind::kApply: return std::ranges::all_of(parts, fits_lane) && has_vector_form(expr);
    case Kind::kCast:
      if (expr.type() == kFloat32 && parts[0].type() == kInt32 && parts[0]->kind == Kind::kLoad) {
        return is_contiguous(parts[0], variable);
      }
      return fits_lane(parts[0]) &&
             (!is_integer(expr.type()) || contains(range_of(expr.type()), parts[0]->bounds));
    case Kind::kSelect:
      return !depends_on(parts[0], variable) || (is_harmless(parts[1]) && is_harmless(parts[2]));
    case Kind::kReduce:
      return expr.type() == kFloat32 && std::ranges::none_of(variables_of(expr), [&](Expr inner) {
               return depends_on(inner, variable);
             });
    default: return false;
  }
}

// The float that a quantising store rounds, else the value itself.
Expr stored_lanes(Expr value) {
  const bool quantizes =
      value->kind == Kind::kCast && is_byte(value.type()) && value->operands[0].type() == kFloat32;
  return quantizes ? value->operands[0] : value;
}

const char* lane_type(Expr expr) { return expr.type() == kBool ? "simd::Mask" : "simd::Float"; }

std::string to_mask(const std::string& lanes) {
  return text("simd::not_equal({}, simd::splat(0))", lanes);
}

}  // namespace

bool worth_vectorizing(Expr expr, Expr variable) {
  expr = stored_lanes(expr);
  if (expr.type() != kFloat32 || estimate(extent_of(variable)) < 4) return false;
  double gained = 1;
  double by_lane = 0;
  walk(expr, [&](Expr part) {
    if (!depends_on(part, variable)) return false;
    if (!runs_in_lanes(part, variable)) {
      by_lane += 3;
      return false;
    }
    if (part->kind == Kind::kApply) gained += info(part->primitive).cost;
    if (part->kind == Kind::kReduce) gained += 2;
    return part->kind != Kind::kLoad &&
           !(part->kind == Kind::kCast && !fits_lane(part->operands[0]));
  });
  return gained > by_lane;
}

bool may_have_tail(Expr variable) {
  return floor_mod(extent_of(variable), kMaxLanes).as_integer() != 0;
}

std::string VectorPrinter::with_count(const std::string& arguments) const {
  return count_.empty() ? arguments : arguments + ", " + count_;
}

std::string VectorPrinter::print(Expr expr) {
  if (!depends_on(expr, variable_)) {
    if (expr.type() == kBool) return text("simd::splat_mask({})", scalar_.print(expr));
    return text("simd::splat({})", scalar_.print(cast(expr, kFloat32)));
  }
  if (const auto found = names_.find(expr); found != names_.end()) return found->second;
  std::string value = runs_in_lanes(expr, variable_) ? spell(expr) : spell_by_lane(expr);
  if (!scalar_.is_shared(expr)) return value;
  const std::string name = scalar_.environment().fresh_name("x");
  scalar_.writer().line("const {} {} = {};", lane_type(expr), name, value);
  return names_[expr] = name;
}

std::string VectorPrinter::spell(Expr expr) {
  switch (expr->kind) {
    case Kind::kVariable: return text("simd::iota({})", scalar_.print(cast(expr, kFloat32)));
    case Kind::kLoad: return spell_load(expr);
    case Kind::kApply: return spell_apply(expr);
    case Kind::kSelect: return spell_select(expr);
    case Kind::kReduce: return spell_reduction(expr);
    default: break;
  }
  const Expr source = expr->operands[0];
  if (!fits_lane(source)) return spell_load(source);
  const std::string lanes = print(source);
  if (source.type() == kBool)
    return text("simd::select({}, simd::splat(1), simd::splat(0))", lanes);
  return expr.type() == kBool ? to_mask(lanes) : lanes;
}

std::string VectorPrinter::spell_load(Expr load) {
  const std::string address = scalar_.address(load->value, offset_of(load));
  if (load.type() == kBool) {
    return to_mask(
        text("simd::load({})", with_count(text("reinterpret_cast<const uint8_t*>({})", address))));
  }
  if (is_contiguous(load, variable_)) return text("simd::load({})", with_count(address));
  const std::string stride = scalar_.print(stride_of(offset_of(load), variable_));
  return text("simd::load_strided({})", with_count(address + ", " + stride));
}

std::string VectorPrinter::spell_apply(Expr expr) {
  Exprs parts = expr->operands;
  std::string function = info(expr->primitive).name;
  if (expr->primitive == kMin || expr->primitive == kMax) {
    if (parts[0].is_constant()) std::swap(parts[0], parts[1]);
    if (const auto bound = parts[1].as_real(); bound && !std::isnan(*bound)) {
      function = expr->primitive == kMin ? "at_most" : "at_least";
    }
  }
  return text("simd::{}({})", function, join(parts, ", ", [&](Expr part) { return print(part); }));
}

std::string VectorPrinter::spell_select(Expr expr) {
  const Exprs& parts = expr->operands;
  if (depends_on(parts[0], variable_)) {
    const std::string mask = print(parts[0]);
    const std::string if_true = print(parts[1]);
    const std::string if_false = print(parts[2]);
    if (expr.type() != kBool) return text("simd::select({}, {}, {})", mask, if_true, if_false);
    return text(
        "simd::logical_or(simd::logical_and({0}, {1}), "
        "simd::logical_and(simd::logical_not({0}), {2}))",
        mask, if_true, if_false);
  }
  const std::string condition = scalar_.print(parts[0]);
  const std::string result = scalar_.environment().fresh_name("x");
  Writer& writer = scalar_.writer();
  writer.line("{} {};", lane_type(expr), result);
  for (const int side : {1, 2}) {
    const auto branch = writer.open(side == 1 ? text("if ({})", condition) : "else");
    const ExprPrinter::NameScope scope(scalar_);
    writer.line("{} = {};", result, VectorPrinter(*this).print(parts[side]));
  }
  return result;
}

std::string VectorPrinter::fold_into(const std::string& total, Expr reduction) {
  return text("simd::{}({}, {})", info(reduction->primitive).name, total,
              print(reduction->operands[0]));
}

std::string VectorPrinter::spell_reduction(Expr reduction) {
  const std::string total = scalar_.environment().fresh_name("total");
  scalar_.writer().line("simd::Float {} = {};", total,
                        print(identity_of(reduction->primitive, kFloat32)));
  const Index variables = variables_of(reduction);
  const auto nest = [&](const auto& self, size_t level) -> void {
    if (level < variables.size()) {
      return scalar_.loop(variables[level], [&] { self(self, level + 1); });
    }
    scalar_.writer().line("{} = {};", total, VectorPrinter(*this).fold_into(total, reduction));
  };
  nest(nest, 0);
  return total;
}

std::string VectorPrinter::spell_by_lane(Expr expr) {
  Writer& writer = scalar_.writer();
  const std::string lanes = scalar_.environment().fresh_name("lanes");
  writer.line("float {}[simd::kLanes] = {{}};", lanes);
  const Expr lane = new_variable(kMaxLanes);
  const Expr element = cast(substitute(expr, {variable_}, {variable_ + lane}), kFloat32);
  scalar_.loop(
      lane,
      [&] {
        const std::string value = scalar_.print(element);
        writer.line("{}[{}] = {};", lanes, scalar_.print(lane), value);
      },
      "0", count_.empty() ? "simd::kLanes" : count_);
  const std::string vector = text("simd::load({})", lanes);
  return expr.type() == kBool ? to_mask(vector) : vector;
}

void VectorPrinter::store(const std::string& address, Expr value) {
  Expr lanes = stored_lanes(value);
  if (lanes != value) {
    const Interval range = range_of(value.type());
    lanes = select(eq(lanes, lanes), clamp(lanes, range.low, range.high), 0);
    scalar_.will_print(lanes);
  }
  scalar_.writer().line("simd::store({});", with_count(address + ", " + print(lanes)));
}

std::string VectorPrinter::accumulate(Expr reduction, const std::string& total) {
  const std::string all = fold_into(total, reduction);
  return count_.empty() ? all : text("simd::select(simd::first({}), {}, {})", count_, all, total);
}

void vector_loop(ExprPrinter& scalar, Expr variable, const std::string& begin,
                 const std::string& end, bool may_have_tail, int unroll,
                 FunctionRef<void(VectorPrinter&, const std::string&)> body) {
  Writer& writer = scalar.writer();
  const auto step = [&](const std::string& first, const std::string& count,
                        const std::string& place) {
    const ExprPrinter::NameScope scope(scalar);
    scalar.bind(variable, first);
    VectorPrinter lanes(scalar, variable, count);
    body(lanes, place);
  };
  const std::string at = scalar.environment().fresh_name("i");
  writer.line("int64_t {} = {};", at, begin);
  if (unroll > 1) {
    const auto blocks = writer.open(text(
        "for (; {0} + {1} * simd::kLanes <= {2}; {0} += {1} * simd::kLanes)", at, unroll, end));
    const std::string place = scalar.environment().fresh_name("u");
    writer.line("HWY_UNROLL({})", unroll);
    const auto places = writer.open(text("for (int {0} = 0; {0} < {1}; ++{0})", place, unroll));
    step(text("({} + {} * simd::kLanes)", at, place), "", place);
  }
  {
    const auto whole =
        writer.open(text("for (; {0} + simd::kLanes <= {1}; {0} += simd::kLanes)", at, end));
    step(at, "", "0");
  }
  if (may_have_tail) {
    const auto tail = writer.open(text("if ({} < {})", at, end));
    step(at, text("{} - {}", end, at), "0");
  }
}

}  // namespace onnxc::codegen
