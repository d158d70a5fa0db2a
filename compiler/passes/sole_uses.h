#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/ir/builder.h"

namespace onnxc::passes {

// Finds results that one node alone reads, and whose producer may therefore move into that node.
class SoleUses {
 public:
  explicit SoleUses(ir::Program& program);

  // The producer of `value`, behind any reshapes, if `reader` is its only use and in its block.
  ir::Node* producer_for(const ir::Value* value, const ir::Node& reader) const;

  // Records that the nodes made for `old`, the last of which is `node`, stand in its block.
  void replaces(const ir::Node& node, const ir::Node& old) { blocks_[&node] = blocks_.at(&old); }

 private:
  void index(ir::Block& block);

  std::unordered_map<const ir::Value*, int> uses_;
  std::unordered_map<const ir::Node*, const ir::Block*> blocks_;
};

// A Compute whose every element depends on just the element of `source` at the same offset.
struct Elementwise {
  ir::Expr row;  // loop variables over `source` as a matrix, its last axis the columns
  ir::Expr column;
  ir::Expr element;  // the load of `source`
  ir::Expr body;

  bool is_read_by(ir::Expr part) const;
  bool is_per_column(ir::Expr part) const;
  ir::Expr at_column(ir::Expr part, ir::Expr position) const;  // of one that is
  // Whether `part` loads a tensor of the source's size at the same offset.
  bool is_in_step(ir::Expr part) const;
};
std::optional<Elementwise> as_elementwise(const ir::Compute& compute, ir::Value* source);

// The body of `compute` at `index` of a tensor of the same size but of shape `shape`.
ir::Expr reshaped_element(const ir::Compute& compute, const ir::Index& index,
                          const ir::Shape& shape);

}  // namespace onnxc::passes
