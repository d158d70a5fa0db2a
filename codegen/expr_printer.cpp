#include "codegen/expr_printer.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compiler/ir/evaluate.h"
#include "compiler/ir/interval.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

std::string float_literal(Scalar value) {
  const char* type = cpp_type(value.type);
  if (std::isnan(value.real)) return text("scalar::nan<{}>()", type);
  if (std::isinf(value.real))
    return text("{}scalar::infinity<{}>()", value.real < 0 ? "-" : "", type);
  const bool single = value.type == kFloat32;
  std::string digits = single ? text("{}", static_cast<float>(value.real)) : text("{}", value.real);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return single ? digits + "f" : digits;
}

std::string literal(Scalar value) {
  const Type arithmetic = arithmetic_type(value.type);
  if (arithmetic != value.type) {
    return text("scalar::cast<{}>({})", cpp_type(value.type), literal(convert(value, arithmetic)));
  }
  if (is_float(value.type)) return float_literal(value);
  if (value.type == kBool) return value.integer != 0 ? "true" : "false";
  if (value.type == kUInt64) return text("uint64_t{{{}u}}", static_cast<uint64_t>(value.integer));
  if (value.type != kInt64) return text("{}{{{}}}", cpp_type(value.type), value.integer);
  return value.integer == INT64_MIN ? "INT64_MIN" : text("{}", value.integer);
}

const char* float_operator(Primitive primitive) {
  switch (primitive) {
    case Primitive::kAdd: return "+";
    case Primitive::kSub: return "-";
    case Primitive::kMul: return "*";
    case Primitive::kDiv: return "/";
    default: return nullptr;
  }
}

// The C++ operator that does the same here, if there is one.
const char* operator_of(Expr expr) {
  const Expr a = expr->operands.front();
  const Expr b = expr->operands.back();
  if (a.type() == kString) return nullptr;
  const bool by_positive = a.type() == kInt64 && a->bounds.low >= 0 && b->bounds.low > 0;
  // Compilers warn of comparisons that a narrow type settles.
  const bool comparable = is_float(a.type()) || a.type() == kInt64;
  switch (expr->primitive) {
    case Primitive::kAnd: return "&&";
    case Primitive::kOr: return "||";
    case Primitive::kEqual: return comparable && a != b ? "==" : nullptr;
    case Primitive::kNotEqual: return comparable && a != b ? "!=" : nullptr;
    case Primitive::kLess: return comparable ? "<" : nullptr;
    case Primitive::kLessEqual: return comparable ? "<=" : nullptr;
    case Primitive::kFloorDiv: return by_positive ? "/" : nullptr;
    case Primitive::kFloorMod: return by_positive ? "%" : nullptr;
    case Primitive::kDiv: return is_float(a.type()) ? "/" : nullptr;
    default: break;
  }
  // A host integer of unknown range may be data, which must wrap around.
  const bool exact = is_index(expr) && is_index(a) && is_index(b) &&
                     (!expr->variables.empty() || expr->bounds.low >= 0 || is_finite(expr->bounds));
  return is_float(a.type()) || exact ? float_operator(expr->primitive) : nullptr;
}

bool is_leaf(Expr expr) { return expr->operands.empty() || expr->kind == Kind::kVariable; }

}  // namespace

std::string Environment::constant(Expr expr) { return literal(expr->constant); }

std::string Environment::checked_index(const std::string& index, const std::string& extent,
                                       const std::string& where) {
  return text("onnxc::checked_index({}, {}, {})", index, extent, node_name(where));
}

ExprPrinter::NameScope::~NameScope() {
  for (; printer_.named_.size() > outer_; printer_.named_.pop_back()) {
    printer_.names_.erase(printer_.named_.back());
  }
}

void ExprPrinter::will_print(Expr expr) {
  if (++uses_[expr] > 1 || is_leaf(expr)) return;
  for (const Expr part : expr->operands) will_print(part);
}

void ExprPrinter::will_print_instead(Expr expr) {
  uses_.clear();
  will_print(expr);
}

bool ExprPrinter::is_shared(Expr expr) const {
  const auto found = uses_.find(expr);
  return found != uses_.end() && found->second > 1;
}

std::string ExprPrinter::address(const Value* tensor, Expr offset) {
  const std::string base = environment_.tensor(tensor);
  return offset.as_integer() == 0 ? base : base + " + " + operand(offset);
}

void ExprPrinter::bind(Expr expr, std::string name) {
  if (names_.insert_or_assign(expr, std::move(name)).second) named_.push_back(expr);
}

std::string ExprPrinter::print(Expr expr) {
  if (const auto found = names_.find(expr); found != names_.end()) return found->second;
  if (expr.is_constant()) return environment_.constant(expr);
  if (is_host_scalar(expr)) {
    if (std::string outer = environment_.scalar(expr); !outer.empty()) return outer;
  }
  if (!uses_.contains(expr)) will_print(expr);
  return uses_[expr] > 1 || expr->kind == Kind::kReduce ? name(expr) : spell(expr);
}

std::string ExprPrinter::name(Expr expr) {
  if (is_named(expr) || is_leaf(expr)) return print(expr);
  if (is_host_scalar(expr)) {
    if (std::string outer = environment_.scalar(expr); !outer.empty()) return outer;
  }
  const std::string value = spell(expr);
  const std::string variable = environment_.fresh_name("v");
  writer_->line("const {} {} = {};", cpp_type(expr.type()), variable, value);
  bind(expr, variable);
  return variable;
}

std::string ExprPrinter::operand(Expr expr) {
  std::string spelled = print(expr);
  int depth = 0;
  for (const char c : spelled) {
    depth += (c == '(' || c == '[') - (c == ')' || c == ']');
    if (c == ' ' && depth == 0) return "(" + spelled + ")";
  }
  return spelled;
}

std::string ExprPrinter::typed(Expr expr) {
  const std::string spelled = print(expr);
  return expr.is_constant() && expr.type() == kInt64 ? "int64_t{" + spelled + "}" : spelled;
}

std::string ExprPrinter::spell(Expr expr) {
  const Exprs& parts = expr->operands;
  switch (expr->kind) {
    case Kind::kLoad: {
      const std::string offset = print(offset_of(expr));
      return environment_.tensor(expr->value) + "[" + offset + "]";
    }
    case Kind::kApply: return spell_apply(expr);
    case Kind::kCast: return text("scalar::cast<{}>({})", cpp_type(expr.type()), typed(parts[0]));
    case Kind::kBitCast:
      return text("scalar::bit_cast<{}>({})", cpp_type(expr.type()), typed(parts[0]));
    case Kind::kSelect: return spell_select(expr);
    case Kind::kChecked: {
      const std::string index = print(parts[0]);
      return environment_.checked_index(index, print(parts[1]), expr->label);
    }
    case Kind::kReduce: return print_reduction(expr);
    default: internal_error(text("{} has no name here", expr));
  }
}

std::string ExprPrinter::spell_apply(Expr expr) {
  const Exprs& parts = expr->operands;
  if (expr->primitive == Primitive::kNot) return "!" + operand(parts[0]);
  if (const char* symbol = operator_of(expr)) {
    const bool continues_sum = symbol[0] == '+' && (is_apply(parts[0], Primitive::kAdd) ||
                                                    is_apply(parts[0], Primitive::kSub));
    const std::string left = continues_sum ? print(parts[0]) : operand(parts[0]);
    return text("{} {} {}", left, symbol, operand(parts[1]));
  }
  // An int64 expression may be spelled with narrower literals, so its type is stated.
  const char* type = parts[0].type() == kInt64 ? "<int64_t>" : "";
  return text("scalar::{}{}({})", info(expr->primitive).name, type,
              join(parts, ", ", [&](Expr part) { return print(part); }));
}

std::string ExprPrinter::print_into(Writer& other, FunctionRef<std::string()> print) {
  const NameScope scope(*this);
  Writer* const outer = std::exchange(writer_, &other);
  std::string result = print();
  writer_ = outer;
  return result;
}

std::string ExprPrinter::spell_select(Expr expr) {
  const std::string condition = operand(expr->operands[0]);
  Writer statements[2];
  std::string sides[2];
  for (const int k : {0, 1}) {
    const Expr side = expr->operands[1 + k];
    const auto print_side = [&] { return side.is_constant() ? typed(side) : operand(side); };
    sides[k] = may_fault(side) ? print_into(statements[k], print_side) : print_side();
  }
  if (statements[0].str().empty() && statements[1].str().empty()) {
    return text("({} ? {} : {})", condition, sides[0], sides[1]);
  }
  const std::string result = environment_.fresh_name("v");
  writer_->line("{} {};", cpp_type(expr.type()), result);
  for (const int k : {0, 1}) {
    const auto branch = writer_->open(k == 0 ? text("if ({})", condition) : "else");
    writer_->write(statements[k].str() + text("{} = {};", result, sides[k]));
  }
  return result;
}

bool ExprPrinter::may_fault(Expr expr) const {
  bool found = false;
  walk(expr, [&](Expr part) {
    if (found || is_named(part)) return false;
    found =
        part->kind == Kind::kLoad || part->kind == Kind::kChecked || part->kind == Kind::kReduce;
    return part->has_load || part->has_check || part->has_reduce;
  });
  return found;
}

bool ExprPrinter::variables_bound(Expr expr) const {
  return std::ranges::all_of(expr->variables, [&](Expr variable) { return is_named(variable); });
}

void ExprPrinter::hoist(Expr body, bool runs) {
  std::unordered_set<Expr> seen;
  // Inner reductions come first, so that the outer ones find them named.
  const auto visit = [&](const auto& self, Expr part, bool certain) -> void {
    if (is_leaf(part) || is_named(part) || is_host_scalar(part) || !seen.insert(part).second)
      return;
    const bool ready = variables_bound(part);
    if (ready && !part->has_reduce) {
      if (certain || !may_fault(part)) name(part);
      return;
    }
    if (part->kind == Kind::kReduce) {
      self(self, part->operands[0], false);
    } else if (part->kind == Kind::kSelect) {
      self(self, part->operands[0], certain);  // the sides may be invalid
    } else {
      for (const Expr each : part->operands) self(self, each, certain);
    }
    if (ready && (certain || part->kind == Kind::kReduce || !may_fault(part))) name(part);
  };
  visit(visit, body, runs);
}

void ExprPrinter::loop(Expr variable, FunctionRef<void()> body, const std::string& begin,
                       const std::string& end) {
  const std::string limit = end.empty() ? name(extent_of(variable)) : end;
  const std::string counter = environment_.fresh_name("i");
  const auto braces =
      writer_->open(text("for (int64_t {0} = {1}; {0} < {2}; ++{0})", counter, begin, limit));
  const NameScope scope(*this);
  bind(variable, counter);
  body();
}

std::string ExprPrinter::combine(Primitive primitive, Type type, const std::string& a,
                                 const std::string& b) {
  const char* symbol = is_float(type) ? float_operator(primitive) : nullptr;
  if (symbol) return text("{} {} ({})", a, symbol, b);
  return text("scalar::{}<{}>({}, {})", info(primitive).name, cpp_type(type), a, b);
}

void ExprPrinter::reduction_loops(Expr reduction, const Index& variables, size_t first,
                                  FunctionRef<void()> innermost) {
  const Index all = variables_of(reduction);
  const auto non_empty = [](Expr variable) { return extent_of(variable)->bounds.low > 0; };
  hoist(reduction->operands[0], std::ranges::all_of(all, non_empty));
  if (first == variables.size()) return innermost();
  loop(variables[first], [&] { reduction_loops(reduction, variables, first + 1, innermost); });
}

std::string ExprPrinter::print_reduction(Expr reduction) {
  const Type type = accumulator_type(reduction);
  std::string total = environment_.fresh_name("total");
  writer_->line("{} {} = {};", cpp_type(type), total,
                print(identity_of(reduction->primitive, type)));
  const Index variables = variables_of(reduction);
  const Index outer(variables.begin(), variables.end() - 1);
  reduction_loops(reduction, outer, 0, [&] {
    loop(variables.back(), [&] {
      const std::string term = print(reduction->operands[0]);
      writer_->line("{} = {};", total, combine(reduction->primitive, type, total, term));
    });
  });
  if (type == reduction.type()) return total;
  return text("static_cast<{}>({})", cpp_type(reduction.type()), total);
}

}  // namespace onnxc::codegen
