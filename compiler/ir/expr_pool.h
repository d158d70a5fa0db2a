#pragma once

#include <deque>
#include <vector>

#include "compiler/ir/expr.h"

namespace onnxc::ir {

// Stores each distinct expression of a Program once.
class ExprPool {
 public:
  Expr intern(ExprNode node);
  int64_t next_serial() { return serial_++; }  // tells symbols and variables apart

 private:
  // The index is open-addressed and holds the hashes, because in a large program every node that a
  // search touches is a cache miss.
  struct Slot {
    uint32_t hash = 0;
    uint32_t id = 0;  // 0 when the slot is free
  };

  // The first slot for this hash that is free or that `matches`.
  template <class Matches>
  Slot& probe(uint32_t hash, Matches matches);
  void grow_index();

  std::deque<ExprNode> nodes_;
  std::vector<Slot> index_;  // its size is a power of two
  int64_t serial_ = 0;
};

// Stores a node as it is, without simplifying it.
Expr intern(ExprNode node);
Expr raw_apply(Primitive primitive, Exprs operands);

inline bool is_apply(Expr expr, Primitive primitive) {
  return expr->kind == Kind::kApply && expr->primitive == primitive;
}

// Whether index algebra applies: a size or position, whose arithmetic never overflows.
inline bool is_index(Expr expr) { return expr->type == kInt64 && !expr->is_data; }

inline bool created_before(Expr a, Expr b) { return a->id < b->id; }

}  // namespace onnxc::ir
