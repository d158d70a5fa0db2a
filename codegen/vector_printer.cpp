#include "codegen/vector_printer.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "codegen/boundary.h"
#include "codegen/lanes.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;
using enum Primitive;

namespace {

// Loops this short are written out, which turns most bounds of a window into constants.
constexpr int64_t kMostUnrolledTrips = 5;

const char* lane_type(Expr expr) { return expr.type() == kBool ? "simd::Mask" : "simd::Float"; }

std::string to_mask(const std::string& lanes) {
  return text("simd::not_equal({}, simd::splat(0))", lanes);
}

// As for a constant, or for dequantised bytes with padding.
bool is_never_nan(Expr x) {
  const Exprs& parts = x->operands;
  if (const auto known = x.as_real()) return !std::isnan(*known);
  if (x->kind == Kind::kCast) return is_integer(parts[0].type());
  if (x->kind == Kind::kSelect) return is_never_nan(parts[1]) && is_never_nan(parts[2]);
  return (is_apply(x, kMul) || is_apply(x, kSub)) &&
         std::isnormal(parts[1].as_real().value_or(0)) && is_never_nan(parts[0]);
}

std::string function_for(Primitive primitive, Expr last_operand) {
  if ((primitive == kMin || primitive == kMax) && is_never_nan(last_operand)) {
    return primitive == kMin ? "at_most" : "at_least";
  }
  return info(primitive).name;
}

void each_term(ExprPrinter& scalar, const Index& variables, size_t level,
               FunctionRef<void()> body) {
  if (level == variables.size()) return body();
  const int64_t trips = extent_of(variables[level]).as_integer().value_or(INT64_MAX);
  if (level + 1 == variables.size() && trips <= kMostUnrolledTrips) {
    scalar.writer().line("HWY_UNROLL({})", trips);
  }
  scalar.loop(variables[level], [&] { each_term(scalar, variables, level + 1, body); });
}

}  // namespace

Exprs ready_reductions(const ExprPrinter& scalar, Expr expr, Expr variable) {
  Exprs found;
  std::unordered_set<Expr> seen;
  const auto visit = [&](const auto& self, Expr part) -> void {
    if (!part->has_reduce || !depends_on(part, variable) || !seen.insert(part).second ||
        !runs_in_lanes(part, variable)) {
      return;
    }
    if (part->kind == Kind::kSelect) return self(self, part->operands[0]);
    for (const Expr operand : part->operands) self(self, operand);
    const auto is_bound = [&](Expr each) { return each == variable || scalar.is_named(each); };
    if (part->kind == Kind::kReduce && std::ranges::all_of(part->variables, is_bound)) {
      found.push_back(part);
    }
  };
  visit(visit, expr);
  return found;
}

std::string VectorPrinter::with_count(const std::string& arguments) const {
  if (!span_.empty()) return arguments + ", " + span_;
  return count_.empty() ? arguments : arguments + ", " + count_;
}

std::string VectorPrinter::print(Expr expr) {
  if (!depends_on(expr, variable_)) {
    if (expr.type() == kBool) return text("simd::splat_mask({})", scalar_.print(expr));
    return text("simd::splat({})", scalar_.print(cast(expr, kFloat32)));
  }
  if (const auto found = names_.find(expr); found != names_.end()) return found->second;
  const std::string value = runs_in_lanes(expr, variable_) ? spell(expr) : spell_by_lane(expr);
  return scalar_.is_shared(expr) ? define(expr, value) : value;
}

void VectorPrinter::name(Expr expr) {
  const std::string value = print(expr);
  if (!names_.contains(expr)) define(expr, value);
}

std::string VectorPrinter::define(Expr expr, const std::string& value) {
  std::string name = scalar_.environment().fresh_name("x");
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
  if (const Expr steps = quantized_steps(expr)) return spell_quantized(steps, expr.type());
  const Expr source = expr->operands[0];
  if (const Expr exact = rounded_to_half(expr)) {
    return text("simd::round_to<{}>({})", cpp_type(source.type()), print(exact));
  }
  if (!fits_lane(source)) return spell_load(source);
  const std::string lanes = print(source);
  if (source.type() == kBool)
    return text("simd::select({}, simd::splat(1), simd::splat(0))", lanes);
  return expr.type() == kBool ? to_mask(lanes) : lanes;
}

std::string VectorPrinter::spell_quantized(Expr steps, Type type) {
  const auto [value, zero] = as_rounding(steps, type);
  if (!zero) return text("simd::saturate<{}>({})", cpp_type(type), print(steps));
  const std::string lanes = print(value);
  return text("simd::quantize<{}>({}, {})", cpp_type(type), lanes, scalar_.print(zero));
}

std::string VectorPrinter::spell_load(Expr load) {
  const std::string address = scalar_.address(load->value, offset_of(load));
  if (load.type() == kBool) return to_mask(text("simd::load({})", with_count(address)));
  if (is_contiguous(offset_of(load), variable_)) return text("simd::load({})", with_count(address));
  const std::string stride = scalar_.print(stride_of(offset_of(load), variable_));
  return text("simd::load_strided({})", with_count(address + ", " + stride));
}

std::string VectorPrinter::spell_apply(Expr expr) {
  Exprs parts = expr->operands;
  const bool commutes = expr->primitive == kMin || expr->primitive == kMax;
  if (commutes && parts[0].is_constant()) std::swap(parts[0], parts[1]);
  const std::string function = function_for(expr->primitive, parts.back());
  return text("simd::{}({})", function, join(parts, ", ", [&](Expr part) { return print(part); }));
}

std::string VectorPrinter::spell_select(Expr expr) {
  const Exprs& parts = expr->operands;
  if (selects_span(expr, variable_)) return spell_span(expr);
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

std::string VectorPrinter::spell_span(Expr select) {
  Expr fixed = boolean(true);
  Expr begin = 0;
  Expr end = kMaxLanes;
  for (const Boundary& each :
       as_boundaries(select->operands[0], variable_).value_or(std::vector<Boundary>())) {
    if (!each.first_after) {
      fixed = fixed && each.condition;
    } else if (each.holds_before) {
      end = min(end, each.first_after - variable_);
    } else {
      begin = max(begin, each.first_after - variable_);
    }
  }
  Writer& writer = scalar_.writer();
  const std::string result = scalar_.environment().fresh_name("x");
  writer.line("simd::Float {} = {};", result, print(select->operands[2]));
  VectorPrinter inside = *this;
  inside.span_ = scalar_.environment().fresh_name("span");
  const std::string bounds =
      join(Exprs{begin, end}, ", ", [&](Expr x) { return scalar_.print(x); });
  writer.line("const simd::Span {} = simd::span({});", inside.span_, with_count(bounds));
  const auto branch =
      writer.open(text("if ({0}{1}.begin < {1}.end)",
                       proven(fixed) ? "" : text("({}) && ", scalar_.print(fixed)), inside.span_));
  const ExprPrinter::NameScope scope(scalar_);
  writer.line("{0} = simd::select(simd::within({1}), {2}, {0});", result, inside.span_,
              inside.print(select->operands[1]));
  return result;
}

std::string VectorPrinter::fold_into(const std::string& total, Expr reduction) {
  const Expr term = reduction->operands[0];
  return text("simd::{}({}, {})", function_for(reduction->primitive, term), total, print(term));
}

std::string VectorPrinter::spell_reduction(Expr reduction) {
  for (const Expr invariant : ready_reductions(scalar_, reduction->operands[0], variable_)) {
    name(invariant);
  }
  const std::string total = scalar_.environment().fresh_name("total");
  scalar_.writer().line("simd::Float {} = {};", total,
                        print(identity_of(reduction->primitive, kFloat32)));
  each_term(scalar_, variables_of(reduction), 0, [&] {
    scalar_.writer().line("{} = {};", total, VectorPrinter(*this).fold_into(total, reduction));
  });
  return total;
}

void VectorPrinter::store_by_lane(const std::string& array, Expr expr, Type type) {
  Writer& writer = scalar_.writer();
  const Expr lane = new_variable(kMaxLanes);
  const auto in_lane = [&](Expr part) { return substitute(part, {variable_}, {variable_ + lane}); };
  std::vector<std::pair<Expr, std::string>> spilled;
  for (const Expr part : costly_parts(expr, variable_)) {
    const std::string lanes = scalar_.environment().fresh_name("lanes");
    writer.line("float {}[simd::kLanes];", lanes);
    writer.line("simd::store({}, {});", lanes, print(part));
    spilled.emplace_back(in_lane(part), lanes);
  }
  const std::string count = count_.empty() ? "simd::kLanes" : count_;
  const auto each = [&] {
    for (const auto& [part, lanes] : spilled) {
      scalar_.bind(part, text("{}[{}]", lanes, scalar_.print(lane)));
    }
    const std::string value = scalar_.print(cast(in_lane(expr), type));
    writer.line("{}[{}] = {};", array, scalar_.print(lane), value);
  };
  scalar_.loop(lane, each, span_.empty() ? "0" : span_ + ".begin",
               span_.empty() ? count : span_ + ".end");
}

std::string VectorPrinter::spell_by_lane(Expr expr) {
  const std::string lanes = scalar_.environment().fresh_name("lanes");
  scalar_.writer().line("float {}[simd::kLanes] = {{}};", lanes);
  store_by_lane(lanes, expr, kFloat32);
  const std::string vector = text("simd::load({})", lanes);
  return expr.type() == kBool ? to_mask(vector) : vector;
}

void VectorPrinter::store(const std::string& address, Expr value) {
  const Expr lanes = stored_lanes(value);
  if (lanes.type() != kFloat32) return store_by_lane("(" + address + ")", value, value.type());
  if (lanes != value) scalar_.will_print_instead(lanes);
  scalar_.writer().line("simd::store({});", with_count(address + ", " + print(lanes)));
}

void VectorPrinter::store_interleaved(const std::string& address, const Exprs& values) {
  const std::string list = join(values, ", ", [&](Expr value) { return print(value); });
  scalar_.writer().line("simd::store_interleaved({});",
                        with_count(text("{}, {{{}}}", address, list)));
}

std::string VectorPrinter::accumulate(Expr reduction, const std::string& total) {
  const std::string all = fold_into(total, reduction);
  return count_.empty() ? all : text("simd::select(simd::first({}), {}, {})", count_, all, total);
}

void vector_loop(ExprPrinter& scalar, const VectorLoop& loop,
                 FunctionRef<void(VectorPrinter&, const std::string&)> body) {
  Writer& writer = scalar.writer();
  const std::string at = scalar.environment().fresh_name("i");
  const auto step = [&](const std::string& first, const std::string& count,
                        FunctionRef<void(VectorPrinter&)> print) {
    const ExprPrinter::NameScope scope(scalar);
    scalar.bind(loop.variable, first);
    VectorPrinter lanes(scalar, loop.variable, count);
    print(lanes);
  };
  writer.line("int64_t {} = {};", at, loop.begin);
  if (loop.unroll > 1) {
    const auto blocks =
        writer.open(text("for (; {0} + {1} * simd::kLanes <= {2}; {0} += {1} * simd::kLanes)", at,
                         loop.unroll, loop.end));
    const std::string place = scalar.environment().fresh_name("u");
    std::vector<std::pair<Expr, std::string>> finished;
    const auto each_place = [&](FunctionRef<void(VectorPrinter&)> print) {
      writer.line("HWY_UNROLL({})", loop.unroll);
      const auto places =
          writer.open(text("for (int {0} = 0; {0} < {1}; ++{0})", place, loop.unroll));
      step(text("({} + {} * simd::kLanes)", at, place), "", [&](VectorPrinter& lanes) {
        for (const auto& [reduction, total] : finished) lanes.bind(reduction, total);
        print(lanes);
      });
    };
    for (const Expr reduction : loop.interleaved) {
      const std::string totals = declare_totals(scalar, reduction, loop.unroll);
      const std::string total = text("{}[{}]", totals, place);
      each_term(scalar, variables_of(reduction), 0, [&] {
        each_place([&](VectorPrinter& lanes) {
          writer.line("{} = {};", total, lanes.accumulate(reduction, total));
        });
      });
      finished.emplace_back(reduction, total);
    }
    each_place([&](VectorPrinter& lanes) { body(lanes, place); });
  }
  const auto alone = [&](VectorPrinter& lanes) { body(lanes, "0"); };
  if (loop.is_short) {
    const auto rest = writer.open(text("for (; {0} < {1}; {0} += simd::kLanes)", at, loop.end));
    return step(at, text("scalar::min<int64_t>({} - {}, simd::kLanes)", loop.end, at), alone);
  }
  {
    const auto whole =
        writer.open(text("for (; {0} + simd::kLanes <= {1}; {0} += simd::kLanes)", at, loop.end));
    step(at, "", alone);
  }
  if (loop.may_have_tail) {
    const auto tail = writer.open(text("if ({} < {})", at, loop.end));
    step(at, text("{} - {}", loop.end, at), alone);
  }
}

std::string loop_by_fours(ExprPrinter& scalar, const VectorLoop& loop, Expr expr,
                          FunctionRef<void(const std::string&)> use) {
  Writer& writer = scalar.writer();
  const std::string at = scalar.environment().fresh_name("i");
  const std::string place = scalar.environment().fresh_name("u");
  const std::string vectors = scalar.environment().fresh_name("four");
  writer.line("int64_t {} = {};", at, loop.begin);
  const auto fours = writer.open(
      text("for (; {0} + 4 * simd::kLanes <= {1}; {0} += 4 * simd::kLanes)", at, loop.end));
  writer.line("simd::Float {}[4];", vectors);
  writer.line("HWY_UNROLL(4)");
  {
    const auto places = writer.open(text("for (int {0} = 0; {0} < 4; ++{0})", place));
    const ExprPrinter::NameScope scope(scalar);
    scalar.bind(loop.variable, text("({} + {} * simd::kLanes)", at, place));
    writer.line("{}[{}] = {};", vectors, place,
                VectorPrinter(scalar, loop.variable, "").print(expr));
  }
  const ExprPrinter::NameScope scope(scalar);
  scalar.bind(loop.variable, at);
  use(vectors);
  return at;
}

std::string declare_totals(ExprPrinter& scalar, Expr reduction, int count) {
  const std::string totals = scalar.environment().fresh_name("totals");
  const std::string start =
      text("simd::splat({})", scalar.print(identity_of(reduction->primitive, kFloat32)));
  scalar.writer().line("simd::Float {}[] = {{{}}};", totals, join(std::vector(count, start)));
  return totals;
}

}  // namespace onnxc::codegen
