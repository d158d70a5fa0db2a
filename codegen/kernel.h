#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "codegen/expr_printer.h"

namespace onnxc::codegen {

// for (loops...) if (condition) output[offset] = value, or = combine(output[offset], value).
// Every load is flat. Loops are split and merged to leave as few as possible, with no division
// that can be avoided, and none has the constant extent 1; so there may be no loop at all.
struct LoopNest {
  const ir::Value* output;
  ir::Index loops;
  ir::Expr condition;
  ir::Expr offset;
  ir::Expr value;
  std::optional<ir::Primitive> combine;
  bool independent = true;  // no two trips write one element
};

bool is_empty(const LoopNest& nest);  // provably

LoopNest loop_nest(const ir::Compute& compute);
LoopNest loop_nest(const ir::Scatter& scatter);  // the updates; the output holds `initial` by then
// Keeps the two loops, over rows and columns, as they are.
LoopNest loop_nest(const ir::Argument& epilogue);

// An innermost loop that still divides its variable by a small number, as upsampling to an odd size
// does, is cut into whole periods, which need no division, and the rest. Any other nest stays one.
std::vector<LoopNest> in_whole_periods(const LoopNest& nest, int64_t longest_period);

// Which of a kernel's constants are parameters. Unless it is null, so are the names of the nodes
// whose indices the kernel checks, which would else make each such kernel a different one.
using PassesConstant = std::function<bool(ir::Expr)>;

// Collects a kernel's parameters as its body asks for them. The output is always named "out".
class KernelParameters : public Environment {
 public:
  explicit KernelParameters(const ir::Value* output, PassesConstant passes = {})
      : output_(output), passes_(std::move(passes)) {}

  std::string scalar(ir::Expr expr) override;
  std::string constant(ir::Expr expr) override;
  std::string tensor(const ir::Value* value) override;
  std::string node_name(const std::string& name) override;

  // Both in the order output, tensors, scalars, node names.
  std::vector<std::string> declarations(bool restrict_inputs = true) const;
  std::vector<std::string> arguments(ExprPrinter& caller) const;

  const ir::Exprs& scalars() const { return scalars_; }

 private:
  const ir::Value* output_;
  PassesConstant passes_;
  std::vector<const ir::Value*> tensors_;
  ir::Exprs scalars_;
  std::vector<std::string> node_names_;
};

// The functions of a generated file. Kernels with the same text, as in repeated layers, are one.
class KernelSet {
 public:
  explicit KernelSet(bool is_large) : is_large_(is_large) {}

  // Whether the model has so many nodes that the C++ compiler's time counts for more than a call.
  bool is_large() const { return is_large_; }

  // Defines `qualifiers name(parameters) { body }` unless it exists, and returns its name.
  std::string add(const std::string& qualifiers, const std::vector<std::string>& parameters,
                  const std::string& body, const std::string& comment, bool per_isa = false);
  // Likewise for a function that is never inlined, so that its statements are compiled once.
  std::string add_helper(const std::string& result, const char* stem,
                         const std::vector<std::string>& parameters, const std::string& body);

  // Kernels that differ only in constants are a family, which `outline` names: their text when all
  // constants are among the `scalars`. The first few keep their constants. The rest share a
  // function, whose parameters are those that differ.
  PassesConstant constants_to_pass(const std::string& outline, const ir::Exprs& scalars);

  const std::string& functions() const { return functions_.str(); }
  const std::string& per_isa_functions() const { return per_isa_functions_.str(); }

 private:
  struct Family {
    std::vector<ir::Exprs> specialised;  // the constants of each, with null for other scalars
    std::vector<bool> differs;
  };

  std::string define(Writer& writer, const std::string& qualifiers, const char* stem,
                     const std::vector<std::string>& parameters, const std::string& body,
                     const std::string& comment);

  bool is_large_;
  std::map<std::string, std::string> names_;
  std::map<std::string, Family> families_;
  Writer functions_;
  Writer per_isa_functions_;
};

// What a schedule adds a kernel to, and where it writes the statement that starts it.
struct LaunchSite {
  KernelSet& kernels;
  ExprPrinter& caller;        // of execute(); its environment names tensors on the kernel's device
  std::string comment;        // names the ONNX nodes
  bool is_alongside = false;  // see ir::Node
};

void emit_cpu_kernel(const LoopNest& nest, const LaunchSite& site);
// Returns what initializes an onnxc::cpu::BlockFunction.
std::string emit_cpu_epilogue(const LoopNest& nest, bool takes_sums, const LaunchSite& site);
// The site's name for the tensor that an onnxc::cpu::IntegerEpilogue gets with each block.
inline constexpr const char* kSumsOfBlock = "sums";
void emit_cuda_kernel(const LoopNest& nest, const LaunchSite& site);

}  // namespace onnxc::codegen
