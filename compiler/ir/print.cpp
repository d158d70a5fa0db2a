#include "compiler/ir/patterns.h"
#include "compiler/support/strings.h"

namespace onnxc::ir {
namespace {

// Shared subexpressions are written out each time, so the text of a deep one is cut short.
constexpr int kMaxPrintedDepth = 14;

const char* infix_of(Primitive primitive) {
  switch (primitive) {
    case Primitive::kAdd: return "+";
    case Primitive::kSub: return "-";
    case Primitive::kMul: return "*";
    case Primitive::kDiv: return "/";
    case Primitive::kFloorDiv: return "//";
    case Primitive::kFloorMod: return "%";
    case Primitive::kAnd: return "&&";
    case Primitive::kOr: return "||";
    case Primitive::kEqual: return "==";
    case Primitive::kNotEqual: return "!=";
    case Primitive::kLess: return "<";
    case Primitive::kLessEqual: return "<=";
    default: return nullptr;
  }
}

std::string name_of(const Value* value) { return value ? text("%{}", value->id) : "none"; }

std::string spell(Expr expr, int level) {
  if (!expr) return "?";
  if (level > kMaxPrintedDepth && !expr->operands.empty()) return "...";
  const auto inner = [&](Expr operand) { return spell(operand, level + 1); };
  const auto list = [&] { return join(expr->operands, ", ", inner); };
  switch (expr->kind) {
    case Kind::kConstant:
      if (expr.type() == kBool) return proven(expr) ? "true" : "false";
      return is_float(expr.type()) ? text("{:g}", expr->constant.real)
                                   : text("{}", expr->constant.integer);
    case Kind::kSymbol:
      return expr->label.empty() ? text("s{}", expr->constant.integer) : expr->label;
    case Kind::kVariable: return text("i{}", expr->constant.integer);
    case Kind::kLoad:
      return text("{}{}[{}]", name_of(expr->value), expr->flat ? ".data" : "", list());
    case Kind::kApply:
      if (const char* infix = infix_of(expr->primitive)) {
        const std::string body = join(expr->operands, text(" {} ", infix), inner);
        return level == 0 ? body : "(" + body + ")";
      }
      return text("{}({})", info(expr->primitive).name, list());
    case Kind::kCast: return text("{}({})", expr.type(), list());
    case Kind::kBitCast: return text("bit_cast<{}>({})", expr.type(), list());
    case Kind::kSelect: return text("select({})", list());
    case Kind::kChecked: return text("checked({})", list());
    case Kind::kReduce:
      return text("reduce_{}({} for {})", info(expr->primitive).name, inner(expr->operands[0]),
                  join(variables_of(expr), ", ", [&](Expr variable) {
                    return inner(variable) + " < " + inner(extent_of(variable));
                  }));
  }
  return "?";
}

std::string declaration(const Value* value) {
  return text("{}: {}{}{}", name_of(value), value->is_sequence ? "sequence of " : "", value->type,
              to_string(value->shape));
}

std::string spell(const Argument& argument) {
  std::vector<std::string> parts;
  if (argument.initial) parts.push_back(name_of(argument.initial) + " ->");
  if (argument.value) parts.push_back(name_of(argument.value));
  if (argument.offset) parts.push_back("+ " + to_string(argument.offset));
  if (!argument.exprs.empty()) parts.push_back(to_string(argument.exprs));
  if (!argument.text.empty()) parts.push_back(argument.text);
  return argument.name + "=" + join(parts, " ");
}

class ProgramPrinter {
 public:
  std::string print(const Program& program) {
    for (const Port& port : program.inputs)
      line(text("input {} {}", port.name, declaration(port.value)));
    print(program.body);
    for (const Port& port : program.outputs)
      line(text("output {} {}", port.name, name_of(port.value)));
    return text_;
  }

  void operator()(const Compute& node) {
    line(text("{} = {} for {}", declaration(node.output), to_string(node.body),
              to_string(node.variables)));
  }
  void operator()(const Scatter& node) {
    line(text("{} = scatter into {} at {} {} {} if {} for {}", declaration(node.output),
              name_of(node.initial), to_string(node.index),
              node.combine ? info(*node.combine).name : "set", node.update, node.condition,
              to_string(node.variables)));
  }
  void operator()(const Alias& node) {
    line(text("{} = alias {} + {}", declaration(node.output), name_of(node.source), node.offset));
  }
  void operator()(const Let& node) { line(text("let {} = {}", node.symbol, node.value)); }
  void operator()(const Check& node) { line(text("check {}: {}", node.condition, node.message)); }
  void operator()(const Call& node) {
    line(text("call {}({})", node.kernel, join(node.arguments, ", ", [](const Argument& argument) {
                return spell(argument);
              })));
  }
  void operator()(const If& node) {
    line(text("if {}", node.condition));
    print(node.then_block);
    line("else");
    print(node.else_block);
    for (const auto& [result, if_true, if_false] : node.scalars) {
      line(text("merge {} = {} or {}", result, if_true, if_false));
    }
    for (const auto& [result, if_true, if_false] : node.values) {
      line(text("merge {} = {} or {}", declaration(result), name_of(if_true), name_of(if_false)));
    }
  }
  void operator()(const Loop& node) {
    line(text("loop {} < {} while {}", node.index, node.trip_limit, node.condition));
    print(node.body);
    for (const auto& [symbol, initial, next] : node.scalars) {
      line(text("carry {} from {} then {}", symbol, initial, next));
    }
    for (const auto& [result, argument, initial, next] : node.values) {
      line(text("carry {} as {} from {} then {}", declaration(result), name_of(argument),
                name_of(initial), name_of(next)));
    }
  }

 private:
  void print(const Block& block) {
    indent_ += 2;
    for (const Node* node : block.nodes) std::visit(*this, node->operation);
    indent_ -= 2;
  }
  void line(const std::string& content) { text_.append(indent_, ' ').append(content) += '\n'; }

  std::string text_;
  size_t indent_ = 0;
};

}  // namespace

std::string to_string(Expr expr) { return spell(expr, 0); }

std::string to_string(const Exprs& exprs) {
  return "[" + join(exprs, ", ", [](Expr expr) { return to_string(expr); }) + "]";
}

std::string to_string(const Program& program) { return ProgramPrinter().print(program); }

}  // namespace onnxc::ir
