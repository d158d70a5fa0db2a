#include "compiler/planner/appends.h"

#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/planner/transfers.h"

namespace onnxc::planner {
namespace {

using namespace ir;

// A tensor of the body that is a slice of the carried one: its element at `variables` lies at `at`.
struct Slice {
  Value* value;
  Index variables;
  Index at;
  int axis = 0;  // of its own, along which it grows
  Expr added;    // its element, where that is new
};

// Whether each loop moves one position, a step at a time.
bool is_box(const Index& at, const Index& loops) {
  Index moving;
  for (const Expr position : at) {
    if (position.is_constant()) continue;
    if (position->variables.size() != 1) return false;
    moving.push_back(position->variables[0]);
    if (!(position - moving.back()).is_constant()) return false;
  }
  Index expected = without_unit_loops(loops);
  std::erase(expected, Expr(0));
  return std::ranges::is_permutation(moving, expected);
}

class Appender {
 public:
  Appender(CarriedValue& carried, int axis)
      : carried_(carried), axis_(axis), old_size_(carried.argument->shape[axis]) {}

  void rewrite_body(Block& body) {
    Expr covered = 0;
    for (const Node* node : body.nodes) {
      const auto slice = node->as<Compute>() ? as_slice(*node->as<Compute>()) : std::nullopt;
      if (!slice) continue;
      pending_.push_back(*slice);
      covered = covered + product(slice->value->shape);
    }
    if (pending_.empty() || covered != product(carried_.next->shape)) return;

    const Index whole = new_variables(carried_.argument->shape);
    known_.push_back({carried_.argument, whole, without_unit_loops(whole)});
    replace_nodes(body, [&](Node& node) {
      const auto slice = std::ranges::find(pending_, &node,
                                           [](const Slice& each) { return each.value->producer; });
      slice != pending_.end() ? write(*slice, node) : read_latest(node);
      return false;
    });
    carried_.next = latest_;
  }

 private:
  std::optional<Slice> as_slice(const Compute& join) const {
    if (join.body->kind != Kind::kSelect) return {};
    const Expr old = join.body->operands[1];
    if (old->kind != Kind::kLoad || old->value != carried_.argument) return {};
    const Index at = position_of(old);
    const auto variable = std::ranges::find(join.variables, at[axis_]);
    if (variable == join.variables.end() || !is_box(at, join.variables) ||
        extent_of(*variable) != carried_.next->shape[axis_] ||
        join.body->operands[0] != (*variable < old_size_)) {
      return {};
    }
    const Expr own = load(join.output, without_unit_loops(join.variables));
    const Compute* next = compute_of(carried_.next);
    if (join.output != carried_.next && (next == nullptr || element_at(*next, at) != own))
      return {};
    return Slice{join.output, join.variables, at,
                 static_cast<int>(variable - join.variables.begin()), join.body->operands[2]};
  }

  void write(const Slice& slice, Node& node) {
    const Expr count = carried_.next->shape[axis_] - old_size_;
    const Index variables = new_variables(with(slice.value->shape, slice.axis, count));
    Index index = without_unit_loops(variables);
    index[slice.axis] = old_size_ + index[slice.axis];
    Value* updated = Program::current().new_value(latest_->type, carried_.next->shape);
    const Expr update = from_latest(substitute(slice.added, slice.variables, index));
    append(Scatter{updated, latest_, variables, boolean(true), place_of(slice, index), update})
        ->origins = node.origins;
    latest_ = updated;
    known_.push_back(slice);
    node.as<Compute>()->body = load(latest_, slice.at);
  }

  static Index place_of(const Slice& slice, const Index& index) {
    Index at = slice.at;
    for (Expr& position : at) position = substitute(position, slice.variables, index);
    return at;
  }

  const Slice* find_known(const Value* value) const {
    const auto found = std::ranges::find(known_, value, &Slice::value);
    return found == known_.end() || latest_ == carried_.argument ? nullptr : &*found;
  }

  Expr from_latest(Expr expr) const {
    return rewrite(expr, [&](Expr part) {
      if (!part->has_load) return part;
      const Slice* slice = part->kind == Kind::kLoad ? find_known(part->value) : nullptr;
      if (slice == nullptr) return Expr();
      Index index = position_of(part);
      for (Expr& position : index) position = from_latest(position);
      return load(latest_, place_of(*slice, index));
    });
  }

  // An update can be in place only if nothing reads an earlier state after it.
  void read_latest(Node& node) const {
    for_each_expr(node, [&](Expr& expr) { expr = from_latest(expr); });
    if (node.as<Call>() == nullptr) return;
    for (Argument& operand : node.as<Call>()->arguments) {
      if (operand.kind != Argument::Kind::kStrided) continue;
      const Slice* slice = find_known(storage_of(operand.value));
      if (slice == nullptr) continue;
      read_storage(operand);
      operand.value = Program::current().new_value(latest_->type, slice->value->shape);
      append(Compute{operand.value, slice->variables, load(latest_, slice->at)});
    }
  }

  CarriedValue& carried_;
  int axis_;
  Expr old_size_;
  Value* latest_ = carried_.argument;
  std::vector<Slice> pending_;
  std::vector<Slice> known_;  // those that latest_ holds
};

}  // namespace

void append_in_place(Block& body, CarriedValue& carried) {
  const Shape& old = carried.argument->shape;
  for (int axis = 0; axis < std::ssize(old); ++axis) {
    const Expr added = carried.next->shape[axis] - old[axis];
    if (with(carried.next->shape, axis, old[axis]) == old && added->bounds.low >= 0) {
      return Appender(carried, axis).rewrite_body(body);
    }
  }
}

}  // namespace onnxc::planner
