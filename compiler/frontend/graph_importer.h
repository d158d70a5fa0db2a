#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "compiler/frontend/model.h"
#include "compiler/frontend/op.h"
#include "compiler/frontend/operand.h"

namespace onnxc::frontend {

// Lowers resolved graphs node by node.
//
// An If forks the path being imported. The fork closes into an ir::If as soon as every value that
// is still needed has one rank and type on both sides; until then, each later node is imported on
// both. A side that is refused becomes a run-time check that the other side is taken.
class GraphImporter {
 public:
  using RankCheck = FunctionRef<void(const Operands& results)>;

  // Appends the graph's nodes to `block` and returns its outputs. Should their ranks depend on an
  // If, `require_ranks` is to refuse all of the alternatives but one.
  Operands import_graph(const OnnxGraph& graph, const Operands& arguments, Block& block,
                        RankCheck require_ranks);
  // These define `results` as the outputs of the graph, or of the graph that is chosen.
  void inline_graph(const OnnxGraph& graph, const Operands& arguments, const OnnxValues& results);
  void branch(Expr condition, const OnnxGraph& if_true, const OnnxGraph& if_false,
              const OnnxValues& results);

  Operand operand(const OnnxValue* value) const;
  void bind(const OnnxValue* value, Operand operand);

 private:
  struct Fork;
  struct Path {
    Path* parent = nullptr;
    Block block;
    std::unordered_map<const OnnxValue*, Operand> bindings;
    std::unique_ptr<Fork> fork;  // an If that is to follow `block`
  };
  struct Fork {
    Expr condition;
    const Origin* origin = nullptr;
    Path sides[2];  // then, else
  };
  // The node whose function body is being imported.
  struct Caller {
    const OnnxNode* node = nullptr;
    const OnnxFunction* function = nullptr;
    const Origin* origin = nullptr;
  };

  void import_nodes(const OnnxGraph& graph, const Operands& arguments);
  void import_node(const OnnxNode& written);
  void lower(OnnxNode& node);
  void call(const OnnxNode& node, const OnnxFunction& function, const Operands& inputs);
  OnnxNode with_caller_attributes(const OnnxNode& written) const;
  const Origin* origin_of(const OnnxNode& written);
  Operands operands(const OnnxValues& values) const;

  void on_each_leaf(Path& path, FunctionRef<void()> action);
  static void on_both_sides(Path& path, FunctionRef<void(int side)> action);
  static void keep_only_side(Path& path, int side, const std::string& why_not_other);
  static int close_forks(Path& path, const OnnxGraph& graph, int position);

  Path* path_ = nullptr;
  Caller caller_;
  int depth_ = 0;
  int64_t repeated_nodes_ = 0;
  std::map<std::pair<const OnnxNode*, const Origin*>, const Origin*> origins_;
  // Kept so that the addresses of their values stay distinct.
  std::vector<std::unique_ptr<OnnxFunction>> schema_functions_;
};

// Op::input() and Op::set_output() with all that is known of sequences and optionals.
Operand input_operand(const Op& op, int position);
void set_operand(Op& op, int position, Operand operand);

}  // namespace onnxc::frontend
