#include "compiler/ir/expr_pool.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/ir/program.h"

namespace onnxc::ir {
namespace {

// Loaded integers may hold anything, until something confines them to a modest range.
bool may_wrap(const ExprNode& node) {
  if (node.type != kInt64 || node.kind == Kind::kChecked || node.kind == Kind::kVariable) {
    return false;
  }
  if (node.bounds.low >= -kMaxSize && node.bounds.high <= kMaxSize) return false;
  if (node.kind == Kind::kSelect) return node.operands[1]->is_data || node.operands[2]->is_data;
  if (node.kind == Kind::kCast || node.kind == Kind::kBitCast)
    return !node.variables.empty() || node.has_load;
  return node.kind == Kind::kLoad || node.kind == Kind::kReduce ||
         (node.kind == Kind::kApply && node.primitive >= Primitive::kPow) ||
         std::ranges::any_of(node.operands, [](Expr operand) { return operand->is_data; });
}

// A size, however it came about, is one argument to a kernel.
int depth_of(Expr expr) {
  if (expr->kind == Kind::kVariable) return 0;
  int depth = 0;
  for (const Expr operand : expr->operands) {
    const bool is_argument = is_host_scalar(operand) && !is_host_scalar(expr);
    depth = std::max(depth, is_argument ? 1 : operand->depth + 1);
  }
  return depth;
}

void add_variables(Exprs& variables, const Exprs& more) {
  if (std::ranges::includes(variables, more, created_before)) return;
  Exprs merged;
  merged.reserve(variables.size() + more.size());
  std::ranges::set_union(variables, more, std::back_inserter(merged), created_before);
  variables = std::move(merged);
}

void derive_facts(ExprNode& node) {
  node.has_symbol = node.kind == Kind::kSymbol;
  node.has_load = node.kind == Kind::kLoad;
  node.has_reduce = node.kind == Kind::kReduce;
  node.has_check = node.kind == Kind::kChecked;
  for (const Expr operand : node.operands) {
    node.has_symbol |= operand->has_symbol;
    add_variables(node.variables, operand->variables);
    if (node.kind == Kind::kVariable) continue;  // its extent is not evaluated where it is used
    node.has_load |= operand->has_load;
    node.has_reduce |= operand->has_reduce;
    node.has_check |= operand->has_check;
  }
  if (node.kind == Kind::kVariable) node.variables.emplace_back(&node);
  if (node.kind == Kind::kReduce) {
    for (size_t k = 1; k < node.operands.size(); ++k) std::erase(node.variables, node.operands[k]);
  }
  node.depth = depth_of(Expr(&node));
  if (node.kind != Kind::kSymbol) node.bounds = bounds_of(node);
  node.is_data = may_wrap(node);
}

uint32_t hash_of(const ExprNode& node) {
  uint64_t hash = static_cast<uint64_t>(node.kind) << 16 |
                  static_cast<uint64_t>(node.primitive) << 8 | static_cast<uint64_t>(node.type);
  const auto mix = [&](uint64_t word) { hash = (std::rotl(hash, 23) ^ word) * 0x9E3779B97F4A7C15; };
  for (const Expr operand : node.operands) mix(operand->id);
  mix(node.constant.integer);
  mix(std::bit_cast<uint64_t>(node.constant.real));
  if (!node.label.empty()) mix(std::hash<std::string>()(node.label));
  mix(node.value ? node.value->id : 0);
  return static_cast<uint32_t>(hash >> 32);
}

bool is_same_formula(const ExprNode& a, const ExprNode& b) {
  return a.kind == b.kind && a.primitive == b.primitive && a.type == b.type && a.flat == b.flat &&
         a.value == b.value && a.constant.integer == b.constant.integer &&
         std::bit_cast<uint64_t>(a.constant.real) == std::bit_cast<uint64_t>(b.constant.real) &&
         a.operands == b.operands && a.label == b.label;
}

}  // namespace

template <class Matches>
ExprPool::Slot& ExprPool::probe(uint32_t hash, Matches matches) {
  for (size_t at = hash;; ++at) {
    Slot& slot = index_[at & (index_.size() - 1)];
    if (slot.id == 0 || (slot.hash == hash && matches(slot))) return slot;
  }
}

void ExprPool::grow_index() {
  const size_t size = std::max<size_t>(1024, 2 * index_.size());
  for (const Slot slot : std::exchange(index_, std::vector<Slot>(size))) {
    if (slot.id != 0) probe(slot.hash, [](Slot) { return false; }) = slot;
  }
}

Expr ExprPool::intern(ExprNode node) {
  if (2 * nodes_.size() >= index_.size()) grow_index();
  const uint32_t hash = hash_of(node);
  Slot& slot = probe(hash, [&](Slot each) { return is_same_formula(nodes_[each.id - 1], node); });
  if (slot.id != 0) return Expr(&nodes_[slot.id - 1]);
  ExprNode& stored = nodes_.emplace_back(std::move(node));
  stored.id = static_cast<uint32_t>(nodes_.size());
  slot = {hash, stored.id};
  derive_facts(stored);
  return Expr(&stored);
}

Expr intern(ExprNode node) { return Program::current().exprs().intern(std::move(node)); }

Expr raw_apply(Primitive primitive, Exprs operands) {
  const Type type = is_comparison(primitive) ? kBool : operands[0].type();
  return intern({.kind = Kind::kApply,
                 .primitive = primitive,
                 .type = type,
                 .operands = std::move(operands)});
}

}  // namespace onnxc::ir
