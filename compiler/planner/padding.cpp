#include "compiler/planner/padding.h"

#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/planner/padded_products.h"
#include "compiler/planner/transfers.h"

namespace onnxc::planner {

using namespace ir;

namespace {

// Zero unless `keeps`. Threads would not share the reductions that lie under a select().
Expr masked(Expr term, Expr keeps) {
  if (!is_float(term.type())) return term * cast(keeps, term.type());
  const Type bits = term.type() == kFloat64 ? kInt64 : kInt32;
  return bit_cast(apply(Primitive::kBitAnd, bit_cast(term, bits), -cast(keeps, bits)), term.type());
}

}  // namespace

Padding::Padding(const RegionContents& contents, std::unordered_map<Expr, Expr> largest)
    : contents_(contents),
      loop_(*contents.nodes.front()->as<Loop>()),
      largest_(std::move(largest)) {
  for (const Node* node : contents.nodes) {
    if (const Let* let = node->as<Let>()) largest_[let->symbol] = ceiling(let->value);
  }
}

Expr Padding::ceiling(Expr size) const {
  if (size.type() != kInt64 || !is_host_scalar(size)) return {};
  if (!contents_.varies(size)) return size;
  if (size->kind == Kind::kSymbol) return largest_.contains(size) ? largest_.at(size) : Expr();
  if (size->kind == Kind::kApply && size->operands.size() == 2) return ceiling_of_operation(size);
  if (size->kind != Kind::kSelect) return {};
  const Expr a = ceiling(size->operands[1]);
  const Expr b = ceiling(size->operands[2]);
  return !a || !b ? Expr() : max(a, b);
}

Expr Padding::ceiling_of_operation(Expr size) const {
  const Expr left = size->operands[0];
  const Expr right = size->operands[1];
  const Expr a = ceiling(left);
  const Expr b = ceiling(right);
  if (!a || !b) return size->primitive == Primitive::kMin ? (a ? a : b) : Expr();
  const bool rises = [&] {
    switch (size->primitive) {
      case Primitive::kAdd:
      case Primitive::kMin:
      case Primitive::kMax: return true;
      case Primitive::kSub: return b == right;
      case Primitive::kMul: return left->bounds.low >= 0 && right->bounds.low >= 0;
      case Primitive::kFloorDiv: return b == right && right->bounds.low > 0;
      default: return false;
    }
  }();
  return rises ? ir::apply(size->primitive, a, b) : Expr();
}

Shape Padding::padded(Shape shape) const {
  for (Expr& size : shape) size = contents_.varies(size) ? max(ceiling(size), 0) : size;
  return shape;
}

Shape Padding::room_of(const Value* tensor) const {
  const auto carried = std::ranges::find(loop_.values, tensor, &CarriedValue::argument);
  return padded((carried == loop_.values.end() ? tensor : carried->next)->shape);
}

bool Padding::is_possible() const {
  bool holds = true;
  const auto look_at = [&](Expr size) {
    if (contents_.varies(size) && !ceiling(size)) holds = false;
  };
  for (const Value* tensor : contents_.own_tensors) std::ranges::for_each(tensor->shape, look_at);
  for (Node* node : contents_.nodes) {
    for_each_expr(*node, [&](Expr expr) {
      for (const Expr variable : find_all(expr, Kind::kVariable)) look_at(extent_of(variable));
    });
    if (is_growing_product(*node, contents_)) {
      for (const Argument& argument : node->as<Call>()->arguments) {
        std::ranges::for_each(argument.shape, look_at);
      }
      continue;
    }
    if (node->as<Alias>() != nullptr) continue;
    // Any other runtime kernel takes its tensors to be dense. And an argument is padded as its next
    // value is, unlike other tensors of its shape.
    const bool is_call = node->as<Call>() != nullptr;
    const auto look_at_layout = [&](const Value* value) {
      const bool is_argument = std::ranges::count(loop_.values, value, &CarriedValue::argument) > 0;
      if ((is_call || is_argument) && !value->is_sequence && contents_.any_varies(value->shape))
        holds = false;
    };
    for_each_operand(*node, look_at_layout);
    for_each_result(*node, look_at_layout);
  }
  return holds;
}

// The surplus trips of a loop repeat its last, where it is sure to have one.
Padding::Loops Padding::padded_loops(const Index& variables) const {
  Loops loops{.is_within = boolean(true), .is_valid = boolean(true)};
  for (const Expr old : variables) {
    const Expr extent = extent_of(old);
    if (!contents_.varies(extent)) {
      loops.variables.push_back(old);
      loops.positions.push_back(old);
      continue;
    }
    const Expr variable = new_variable(padded({extent})[0]);
    const bool has_last = extent->bounds.low > 0;
    loops.variables.push_back(variable);
    loops.positions.push_back(has_last ? min(variable, extent - 1) : variable);
    loops.is_within = loops.is_within && variable < extent;
    if (!has_last) loops.is_valid = loops.is_valid && variable < extent;
  }
  return loops;
}

Expr Padding::padded_reduction(Expr reduction) const {
  const Primitive combine = reduction->primitive;
  const Index variables = variables_of(reduction);
  const Loops loops = padded_loops(variables);
  Expr term = substitute(with_padded_reads(reduction->operands[0]), variables, loops.positions);
  const bool can_repeat = combine == Primitive::kMin || combine == Primitive::kMax;
  if (combine == Primitive::kAdd && proven(loops.is_valid)) {
    term = masked(term, loops.is_within);
  } else {
    term = select(can_repeat ? loops.is_valid : loops.is_within, term,
                  identity_of(combine, reduction.type()));
  }
  return reduce(combine, loops.variables, term);
}

Expr Padding::with_padded_reads(Expr expr) const {
  return rewrite(expr, [&](Expr part) {
    if (!part->has_load && !part->has_reduce) return part;
    if (part->kind == Kind::kReduce && contents_.any_varies(variables_of(part))) {
      return padded_reduction(part);
    }
    if (part->kind == Kind::kLoad && part->flat && contents_.any_varies(part->value->shape)) {
      return load(part->value, unflatten(with_padded_reads(part->operands[0]), part->value->shape));
    }
    return Expr();
  });
}

bool Padding::keeps_layout(const Alias& alias) const {
  const auto& [output, source, offset] = alias;
  if (!contents_.any_varies(source->shape) && !contents_.any_varies(output->shape)) return true;
  const auto squeezed = [](Shape shape) {
    std::erase(shape, Expr(1));
    return shape;
  };
  return offset.as_integer() == 0 && squeezed(source->shape) == squeezed(output->shape) &&
         room_of(source) == padded(source->shape);
}

void Padding::pad(Node& node) const {
  if (const Alias* alias = node.as<Alias>(); alias != nullptr && !keeps_layout(*alias)) {
    node.operation = copy_in_place_of(*alias);
  }
  for_each_expr(node, [&](Expr& expr) { expr = with_padded_reads(expr); });
  if (Compute* compute = node.as<Compute>()) {
    const Loops loops = padded_loops(compute->variables);
    const Type type = compute->output->type;
    Expr element = element_at(*compute, loops.positions);
    if (zero_filled_.contains(compute->output)) {
      element = cast(masked(widen(element), loops.is_within), type);
    }
    compute->body = select(loops.is_valid, element, cast(Expr(0), type));
    compute->variables = loops.variables;
  } else if (Scatter* scatter = node.as<Scatter>()) {
    const Index old = std::exchange(scatter->variables, {});
    const Loops loops = padded_loops(old);
    for_each_expr(node, [&](Expr& expr) { expr = substitute(expr, old, loops.positions); });
    scatter->condition = select(loops.is_within, scatter->condition, boolean(false));
    scatter->variables = loops.variables;
  }
}

void Padding::apply() const {
  const RegionContents present(*contents_.nodes.front());
  for (Node* node : present.nodes) pad(*node);
  for (Value* tensor : present.own_tensors) {
    if (!contents_.any_varies(tensor->shape)) continue;
    tensor->shape = padded(tensor->shape);
    tensor->elements.reset();
  }
}

}  // namespace onnxc::planner
