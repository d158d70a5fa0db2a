#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/ir/builder.h"

// Walking and changing expressions and programs.
namespace onnxc::ir {

// Calls `visit` once on each distinct subexpression, parents first; false skips its operands.
// A loop variable's extent counts as its operand.
void walk(Expr expr, FunctionRef<bool(Expr)> visit);
// Likewise, but of a select only the condition: what every evaluation of `expr` evaluates.
void walk_unconditional(Expr expr, FunctionRef<bool(Expr)> visit);

// Rebuilds `expr`. Where `replace` returns an expression, that stands in for the subexpression;
// where it returns null, the operands are rewritten.
Expr rewrite(Expr expr, FunctionRef<Expr(Expr)> replace);

// `expr` with other operands, simplified again.
Expr with_operands(Expr expr, const Exprs& operands);

// Replaces symbols or free loop variables. A variable's replacement must stay within its extent
// wherever the result is evaluated.
Expr substitute(Expr expr, const Exprs& from, const Exprs& to);

// `expr` loading from the tensors that `replacements` maps its own to, where it does.
Expr with_tensors(Expr expr, const std::unordered_map<const Value*, Value*>& replacements);

// The element of compute.output at `index`, written out.
Expr element_at(const Compute& compute, const Index& index);

// A load as an offset into its tensor's storage.
Expr offset_of(Expr load);
// The position of the element that a load reads.
Index position_of(Expr load);

bool depends_on(Expr expr, Expr variable);

// offset = base + sum of strides[k] * variables[k], where base and strides hold none of them.
struct Affine {
  Expr base;
  Exprs strides;
};
std::optional<Affine> as_affine(Expr offset, const Index& variables);

// The size that cost estimates assume, which takes each open dimension to be moderately large.
double estimate(Expr size);

// The Compute that defines a value, if one does.
Compute* compute_of(const Value* value);

std::vector<Block*> blocks_of(Node& node);
std::vector<Value*> results_of(const Node& node);
Exprs symbols_defined_by(const Node& node);

// What a node itself holds, not the nodes nested in it. The callbacks may assign.
void for_each_expr(Node& node, FunctionRef<void(Expr&)> visit);
void for_each_operand(Node& node, FunctionRef<void(Value*&)> visit);  // not those loaded
void for_each_result(Node& node, FunctionRef<void(Value*&)> visit);
// Operands and loaded values, each once.
std::vector<Value*> inputs_of(const Node& node);

// Every node in order, each region before its contents.
void for_each_node(Block& block, FunctionRef<void(Node&)> visit);

// How many nodes and graph outputs use each value.
std::unordered_map<const Value*, int> count_uses(Program& program);

// Offers every node to `replace`, with an Insertion just before it. When that returns true, the
// node is dropped, and its results must have been redefined.
void replace_nodes(Block& block, FunctionRef<bool(Node&)> replace);

// From here on `old` is a view of `replacement`, which has as many elements.
void redefine(Value* old, Tensor replacement);

// The program as text, for people and for tests of passes.
std::string to_string(const Program& program);

// An internal error unless everything is defined before it is used, and types and ranks agree.
void verify(Program& program);

}  // namespace onnxc::ir
