#include "compiler/passes/sole_uses.h"

#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"

namespace onnxc::passes {

using namespace ir;

namespace {

// The tensor of which `node` is only a reshape, else null.
const Value* reshaped_by(const Node& node) {
  const Value* source = nullptr;
  if (const auto* alias = node.as<Alias>()) source = alias->source;
  if (const auto* compute = node.as<Compute>();
      compute && is_view(*compute) && offset_of(compute->body) == output_offset(*compute)) {
    source = compute->body->value;
  }
  return source && product(source->shape) == product(results_of(node)[0]->shape) ? source : nullptr;
}

}  // namespace

SoleUses::SoleUses(Program& program) : uses_(count_uses(program)) { index(program.body); }

void SoleUses::index(Block& block) {
  for (Node* node : block.nodes) {
    blocks_[node] = &block;
    for (Block* nested : blocks_of(*node)) index(*nested);
  }
}

Node* SoleUses::producer_for(const Value* value, const Node& reader) const {
  // Values made since the count have one use each.
  while (value->producer && !value->foldable && (!uses_.contains(value) || uses_.at(value) == 1)) {
    if (const Value* source = reshaped_by(*value->producer)) {
      value = source;
      continue;
    }
    const auto block = blocks_.find(value->producer);
    const bool is_beside = block != blocks_.end() && block->second == blocks_.at(&reader);
    return is_beside ? value->producer : nullptr;
  }
  return nullptr;
}

Expr reshaped_element(const Compute& compute, const Index& index, const Shape& shape) {
  return element_at(compute, reshaped_index(index, shape, compute.output->shape));
}

bool Elementwise::is_read_by(Expr part) const { return !loads_of(part, element->value).empty(); }

bool Elementwise::is_per_column(Expr part) const {
  return !depends_on(part, row) || extent_of(row).as_integer() == 1;
}

Expr Elementwise::at_column(Expr part, Expr position) const {
  return substitute(part, {row, column}, {0, position});
}

bool Elementwise::is_in_step(Expr part) const {
  const auto place = [&](Expr load) {
    return substitute(offset_of(load), {row, column}, without_unit_loops({row, column}));
  };
  return part->kind == Kind::kLoad &&
         product(part->value->shape) == product(element->value->shape) &&
         place(part) == place(element);
}

std::optional<Elementwise> as_elementwise(const Compute& compute, Value* source) {
  const auto is_in_step = [&](Expr load) { return offset_of(load) == output_offset(compute); };
  if (compute.body->has_reduce || source->shape.empty() ||
      product(source->shape) != product(compute.output->shape) ||
      !std::ranges::all_of(loads_of(compute.body, source), is_in_step)) {
    return std::nullopt;
  }
  const int last = static_cast<int>(source->shape.size()) - 1;
  const Shape matrix = {product(without(source->shape, last)), source->shape[last]};
  const Index loops = new_variables(matrix);
  const Expr element = load_flat(source, flatten(loops, matrix));
  const Expr body = rewrite(reshaped_element(compute, loops, matrix), [&](Expr part) {
    return part->kind == Kind::kLoad && part->value == source ? element : Expr();
  });
  return Elementwise{loops[0], loops[1], element, body};
}

}  // namespace onnxc::passes
