#include <llvm/ADT/DenseSet.h>

#include <algorithm>

#include "compiler/ir/patterns.h"

namespace onnxc::ir {
namespace {

class Verifier {
 public:
  void verify(Program& program) {
    for (const Port& input : program.inputs) {
      define(input.value);
      for (const Expr size : input.value->shape) define(size.node());
      define(input.present.node());
    }
    verify(program.body);
    for (const Port& output : program.outputs) use(output.value, output.present);
  }

 private:
  void verify(Block& block) {
    for (Node* node : block.nodes) {
      node_ = node;
      if (auto* branch = node->as<If>()) {
        verify(*branch);
      } else if (auto* loop = node->as<Loop>()) {
        verify(*loop);
      } else {
        for (const Value* input : inputs_of(*node)) use(input);
        for_each_expr(*node, [&](Expr expr) { use(expr); });
      }
      node_ = node;
      if (const auto* compute = node->as<Compute>()) verify(*compute);
      for (const Expr symbol : symbols_defined_by(*node)) define(symbol.node());
      for (const Value* result : results_of(*node)) {
        expect(result->producer == node, "a result has another producer");
        if (!result->is_sequence) std::ranges::for_each(result->shape, [&](Expr x) { use(x); });
        define(result);
      }
    }
  }

  void verify(const Compute& compute) {
    expect(compute.body.type() == compute.output->type, "the body has the wrong type");
    expect(extents_of(compute.variables) == compute.output->shape, "loops differ from the shape");
    for (const Expr variable : compute.body->variables) {
      expect(std::ranges::count(compute.variables, variable) == 1, "a loop variable is unbound");
    }
  }

  void verify(If& branch) {
    use(branch.condition);
    for (const bool taken : {true, false}) {
      const size_t outer = order_.size();
      verify(taken ? branch.then_block : branch.else_block);
      for (const auto& merged : branch.scalars) use(taken ? merged.if_true : merged.if_false);
      for (const auto& merged : branch.values) {
        if (const Value* side = taken ? merged.if_true : merged.if_false)
          hand_on(side, merged.result);
      }
      forget_since(outer);
    }
  }

  void verify(Loop& loop) {
    use(loop.trip_limit);
    for (const auto& carried : loop.scalars) use(carried.initial);
    for (const auto& carried : loop.values) hand_on(carried.initial, carried.argument);
    const size_t outer = order_.size();
    define(loop.index.node());
    for (const auto& carried : loop.scalars) define(carried.symbol.node());
    for (const auto& carried : loop.values) define(carried.argument);
    use(loop.condition);
    verify(loop.body);
    for (const auto& carried : loop.scalars) use(carried.next);
    for (const auto& carried : loop.values) hand_on(carried.next, carried.argument);
    forget_since(outer);
  }

  void hand_on(const Value* from, const Value* to) {
    use(from);
    expect(from->type == to->type && from->is_sequence == to->is_sequence,
           "a region's values differ in type");
    expect(from->is_sequence || from->shape.size() == to->shape.size(),
           "a region's values differ in rank");
  }

  void use(const Value* value, Expr with = {}) {
    if (!value->constant && !defined_.contains(value)) fail(text("%{} is not defined", value->id));
    use(with);
  }

  void use(Expr expr) {
    if (!expr || !expr->has_symbol) return;
    for (const Expr symbol : find_all(expr, Kind::kSymbol)) {
      if (!defined_.contains(symbol.node())) fail(text("the symbol {} is not defined", symbol));
    }
  }

  void define(const void* name) {
    if (defined_.insert(name).second) order_.push_back(name);
  }

  void forget_since(size_t count) {
    for (; order_.size() > count; order_.pop_back()) defined_.erase(order_.back());
  }

  void expect(bool holds, const char* what) const {
    if (!holds) fail(what);
  }

  [[noreturn]] void fail(const std::string& what) const {
    const bool named = node_ && !node_->origins.empty();
    internal_error(named ? what + " at " + node_->origins.front()->describe() : what);
  }

  llvm::DenseSet<const void*> defined_;
  std::vector<const void*> order_;
  const Node* node_ = nullptr;
};

}  // namespace

void verify(Program& program) { Verifier().verify(program); }

}  // namespace onnxc::ir
