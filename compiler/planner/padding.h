#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/planner/region_contents.h"

namespace onnxc::planner {

// Gives the tensors of a loop's body the largest shapes that any trip needs. Elements keep their
// indices, and what lies beyond a trip's own sizes never reaches a result.
class Padding {
 public:
  // `largest` has the greatest value that each of some of the loop's symbols takes in a trip.
  Padding(const RegionContents& contents, std::unordered_map<ir::Expr, ir::Expr> largest);

  bool is_possible() const;

  const RegionContents& contents() const { return contents_; }
  ir::Shape padded(ir::Shape shape) const;
  ir::Shape room_of(const ir::Value* tensor) const;  // its shape once padded

  // For the result of a Compute whose padding will be read.
  void fill_with_zeros(const ir::Value* tensor) { zero_filled_.insert(tensor); }

  // The caller must then give each carried tensor that varied the shape of its next value.
  void apply() const;

 private:
  ir::Expr ceiling(ir::Expr size) const;  // null when none is known
  ir::Expr ceiling_of_operation(ir::Expr size) const;
  bool keeps_layout(const ir::Alias& alias) const;
  ir::Expr with_padded_reads(ir::Expr expr) const;
  ir::Expr padded_reduction(ir::Expr reduction) const;
  void pad(ir::Node& node) const;

  // Loops with steady extents that stand in for some others.
  struct Loops {
    ir::Index variables;
    ir::Index positions;  // for the old variables
    ir::Expr is_within;   // whether `variables` are within the old extents
    ir::Expr is_valid;    // whether `positions` are
  };
  Loops padded_loops(const ir::Index& variables) const;

  const RegionContents& contents_;
  const ir::Loop& loop_;
  std::unordered_map<ir::Expr, ir::Expr> largest_;
  std::unordered_set<const ir::Value*> zero_filled_;
};

}  // namespace onnxc::planner
