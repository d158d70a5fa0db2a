#pragma once

#include <deque>
#include <unordered_set>

#include "compiler/ir/expr.h"

namespace onnxc::ir {

// Stores each distinct expression of a Program once.
class ExprPool {
 public:
  Expr intern(ExprNode node);
  int64_t next_serial() { return serial_++; }  // tells symbols and variables apart

 private:
  struct Hash {
    size_t operator()(const ExprNode* node) const;
  };
  struct Same {
    bool operator()(const ExprNode* a, const ExprNode* b) const;
  };

  std::deque<ExprNode> nodes_;
  std::unordered_set<const ExprNode*, Hash, Same> index_;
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
