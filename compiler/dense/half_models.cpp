#include "compiler/dense/half_models.h"

#include <unordered_set>

#include "compiler/dense/dense.h"
#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;

namespace {

class HalfWidener {
 public:
  explicit HalfWidener(Program& program) : program_(program) {
    for (const Port& output : program.outputs) stored_.insert(output.value);
    for_each_node(program.body, [&](Node& node) {
      for_each_operand(node, [&](const Value* value) { stored_.insert(value); });
    });
  }

  void visit(Node& node) {
    const Origin* origin = node.origins.empty() ? nullptr : node.origins.front();
    const Origin* source = nullptr;
    const bool is_product = as_matmul(node) || as_conv(node) || as_attention(node);
    if (is_product) feeders_.try_emplace(origin);
    for (const Value* input : inputs_of(node)) {
      const auto found = sources_.find(input);
      if (found == sources_.end()) continue;
      source = found->second;
      if (is_product) feeders_[origin].push_back(source);
    }
    for_each_expr(node, [&](Expr& expr) { expr = with_wide_loads(expr); });

    Compute* compute = node.as<Compute>();
    const bool rounds = compute && is_half(compute->output->type) && !compute->output->foldable;
    if (rounds && origin && feeders_.contains(origin)) {
      source = origin;
      note_half_product(origin, compute->output->type);
    }
    if (!source) return;
    for (const Value* result : results_of(node)) sources_[result] = source;
    if (rounds && !stored_.contains(compute->output)) widen_result(node, source);
  }

 private:
  // A product on its own keeps the accuracy of float32 until its result is rounded.
  void note_half_product(const Origin* origin, Type type) {
    for (const Origin* feeder : feeders_[origin]) {
      if (feeder != origin) program_.half_products.insert({{origin, type}, {feeder, type}});
    }
  }

  // A half's value before it was rounded.
  Expr unrounded(Expr half) const {
    const Exprs& parts = half->operands;
    if (half->kind == Kind::kSelect)
      return select(parts[0], unrounded(parts[1]), unrounded(parts[2]));
    const auto wide = half->kind == Kind::kLoad ? wide_.find(half->value) : wide_.end();
    if (wide == wide_.end()) return cast(half, kFloat32);
    return half->flat ? load_flat(wide->second, parts[0]) : load(wide->second, parts);
  }

  Expr with_wide_loads(Expr expr) const {
    if (wide_.empty()) return expr;
    return rewrite(expr, [&](Expr part) {
      if (!part->has_load) return part;
      const bool widens =
          part->kind == Kind::kCast && part.type() == kFloat32 && is_half(part->operands[0].type());
      return widens ? unrounded(with_wide_loads(part->operands[0])) : Expr();
    });
  }

  void widen_result(Node& node, const Origin* source) {
    Compute& compute = *node.as<Compute>();
    const Expr body = compute.body->kind == Kind::kCast ? cast(compute.body->operands[0], kFloat32)
                                                        : unrounded(compute.body);
    Value* wide = program_.new_value(kFloat32, compute.output->shape);
    append(Compute{wide, compute.variables, body})->origins = node.origins;
    compute.body = cast(load(wide, without_unit_loops(compute.variables)), compute.output->type);
    wide_[compute.output] = wide;
    sources_[wide] = source;
  }

  Program& program_;
  std::unordered_set<const Value*> stored_;
  std::unordered_map<const Value*, Value*> wide_;
  // The last 16-bit product that each value follows from, and those that feed each product.
  std::unordered_map<const Value*, const Origin*> sources_;
  std::unordered_map<const Origin*, std::vector<const Origin*>> feeders_;
};

}  // namespace

void widen_half_models(Program& program) {
  HalfWidener widener(program);
  replace_nodes(program.body, [&](Node& node) {
    widener.visit(node);
    return false;
  });
}

}  // namespace onnxc::dense
