#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/writer.h"
#include "compiler/ir/patterns.h"

namespace onnxc::codegen {

// How the function being written refers to what lies outside it.
class Environment {
 public:
  virtual ~Environment() = default;
  // The name of an expression of symbols alone; empty to have it written out.
  virtual std::string scalar(ir::Expr expr) = 0;
  virtual std::string constant(ir::Expr expr);  // its literal, by default
  virtual std::string tensor(const ir::Value* value) = 0;
  virtual std::string node_name(const std::string& name) { return string_literal(name); }
  virtual std::string checked_index(const std::string& index, const std::string& extent,
                                    const std::string& where);
  std::string fresh_name(const char* prefix) { return prefix + std::to_string(names_++); }

 private:
  int names_ = 0;
};

// Prints scalar expressions as C++ that is also valid CUDA. What an expression needs first, such
// as shared parts and reduction loops, goes to the writer as statements.
class ExprPrinter {
 public:
  // The names given while it lives are forgotten with it; it writes nothing itself.
  class NameScope {
   public:
    explicit NameScope(ExprPrinter& printer) : printer_(printer), outer_(printer.named_.size()) {}
    NameScope(const NameScope&) = delete;
    NameScope& operator=(const NameScope&) = delete;
    ~NameScope();

   private:
    ExprPrinter& printer_;
    size_t outer_;
  };

  ExprPrinter(Writer& writer, Environment& environment)
      : writer_(&writer), environment_(environment) {}
  virtual ~ExprPrinter() = default;

  Writer& writer() const { return *writer_; }
  Environment& environment() const { return environment_; }

  // Announces an expression, so that the parts it uses twice get a variable.
  void will_print(ir::Expr expr);
  // Forgets the earlier announcements.
  void will_print_instead(ir::Expr expr);
  bool is_shared(ir::Expr expr) const;
  std::string print(ir::Expr expr);
  std::string address(const ir::Value* tensor, ir::Expr offset);
  // Prints it into a variable, unless it has one or is a constant.
  std::string name(ir::Expr expr);
  void bind(ir::Expr expr, std::string name);
  bool is_named(ir::Expr expr) const { return names_.contains(expr); }

  // Names the parts of `body` whose loop variables are all bound, ahead of the loops that remain.
  // Plain loads move only if `runs`, which says that those loops are not empty.
  void hoist(ir::Expr body, bool runs);

  // `for (variable in [begin, end)) body()`; an empty `end` is the variable's extent.
  void loop(ir::Expr variable, FunctionRef<void()> body, const std::string& begin = "0",
            const std::string& end = "");

  // `a` and `b` combined by a primitive, for operands of `type`.
  static std::string combine(ir::Primitive primitive, ir::Type type, const std::string& a,
                             const std::string& b);

 protected:
  // Writes the loops of a kReduce and returns its value.
  virtual std::string print_reduction(ir::Expr reduction);
  // Accumulates in this type.
  virtual ir::Type accumulator_type(ir::Expr reduction) const { return reduction.type(); }
  // Nested loops over `variables` from `first` on, with what is invariant hoisted out of each.
  void reduction_loops(ir::Expr reduction, const ir::Index& variables, size_t first,
                       FunctionRef<void()> innermost);

 private:
  // Runs `print` with its statements going to `other`, and its names kept to itself.
  std::string print_into(Writer& other, FunctionRef<std::string()> print);
  std::string spell(ir::Expr expr);
  std::string spell_apply(ir::Expr expr);
  std::string spell_select(ir::Expr expr);
  std::string operand(ir::Expr expr);  // parenthesised where it has an operator
  std::string typed(ir::Expr expr);    // of exactly its C++ type, for a template to deduce
  bool may_fault(ir::Expr expr) const;
  bool variables_bound(ir::Expr expr) const;

  Writer* writer_;
  Environment& environment_;
  std::unordered_map<ir::Expr, std::string> names_;
  std::vector<ir::Expr> named_;
  std::unordered_map<ir::Expr, int> uses_;
};

}  // namespace onnxc::codegen
