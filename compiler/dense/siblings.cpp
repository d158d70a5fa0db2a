#include <algorithm>
#include <unordered_map>

#include "compiler/dense/cpu_calls.h"
#include "compiler/dense/cuda_bytes.h"
#include "compiler/dense/neighbours.h"
#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::dense {

using namespace ir;

namespace {

constexpr size_t kMaxSiblings = 8;

using Siblings = std::vector<Node*>;

bool can_merge(const MatMul& product) {
  const auto& [bias, addend, low, high] = product.epilogue;
  // Whole vectors of columns keep each part's rows aligned.
  return product.b->foldable && (!bias || bias->foldable) && !addend && !low && !high &&
         proven(eq(product.b.dim(0) * product.b.dim(1), 1) && eq(product.b.dim(3) % 16, 0)) &&
         !has_low_bit_weights(product);
}

// Of a GPU's product of bytes: whether it has a row for each column of the result.
bool is_per_column(const Argument& argument) {
  constexpr std::string_view kNames[] = {"w", "filter_sums", "bias", "scales", "offsets"};
  return std::ranges::count(kNames, argument.name) > 0;
}

// Bytes that go on to another product would have to be copied out of the whole.
bool can_merge_bytes(const Node& node) {
  const auto is_ready = [](const Argument& each) {
    return !is_per_column(each) || each.value->foldable;
  };
  const Call* call = is_byte_kernel(node) ? node.as<Call>() : nullptr;
  return call && !call->find("window") && !call->find("groups") &&
         call->kernel == "convolve_bytes" && results_of(node)[0]->type == kFloat32 &&
         std::ranges::all_of(call->arguments, is_ready);
}

bool differ_only_in_columns(const Call& a, const Call& b) {
  return std::ranges::equal(a.arguments, b.arguments, [](const Argument& x, const Argument& y) {
    return x.name == y.name && (is_per_column(x) || x.name == "outputs" || x.name == "y" ||
                                (x.value == y.value && x.exprs == y.exprs));
  });
}

// A product that elementwise work follows is better left to take that as its epilogue.
void find_siblings(Block& block, std::unordered_map<const Node*, Siblings>& by_first) {
  std::unordered_map<const Value*, bool> has_follower;
  for (const Node* node : block.nodes) {
    const Compute* compute = node->as<Compute>();
    if (!compute || is_view(*compute)) continue;
    for (Value* input : inputs_of(*node)) {
      const Exprs loads = loads_of(compute->body, input);
      if (loads.size() == 1 && offset_of(loads[0]) == output_offset(*compute)) {
        has_follower[input] = true;
      }
    }
  }
  std::unordered_map<const Value*, const Node*> firsts;  // by left operand
  for (Node* node : block.nodes) {
    for (Block* nested : blocks_of(*node)) find_siblings(*nested, by_first);
    const auto product = as_matmul(*node);
    const bool of_bytes = can_merge_bytes(*node);
    if (!of_bytes && (!product || !can_merge(*product) || has_follower[results_of(*node)[0]]))
      continue;
    const Node*& first = firsts[of_bytes ? node->as<Call>()->find("x")->value : product->a.value()];
    if (!first || by_first[first].size() == kMaxSiblings ||
        (of_bytes && !differ_only_in_columns(*first->as<Call>(), *node->as<Call>()))) {
      first = node;
    }
    by_first[first].push_back(node);
  }
}

// Constants may be computed anywhere, so the nodes behind one are repeated where it is needed.
Tensor available_here(Tensor constant) {
  if (constant->constant) return constant;
  const Compute& producer = *compute_of(constant.value());
  std::unordered_map<const Value*, Value*> copies;
  for (Value* input : inputs_of(*constant->producer)) copies[input] = available_here(input).value();
  return compute(constant.shape(), constant.type(), [&](const Index& index) {
    return with_tensors(element_at(producer, index), copies);
  });
}

Tensor merged_bytes(const Siblings& siblings) {
  Call call = *siblings[0]->as<Call>();
  for (Argument& argument : call.arguments) {
    if (!is_per_column(argument)) continue;
    Tensors parts;
    for (const Node* sibling : siblings)
      parts.push_back(available_here(sibling->as<Call>()->find(argument.name)->value));
    argument.value = concat(parts, 0).value();
  }
  const Expr columns = call.find("w")->value->shape[0];
  call.find("outputs")->exprs = {columns};
  return append_with_new_result(std::move(call), kFloat32,
                                with(results_of(*siblings[0])[0]->shape, 3, columns));
}

Tensor merged_floats(const Siblings& siblings) {
  Tensors weights;
  Tensors biases;
  for (const Node* sibling : siblings) {
    const auto [a, b, epilogue] = *as_matmul(*sibling);
    weights.push_back(available_here(b));
    biases.push_back(epilogue.bias ? available_here(epilogue.bias) : full({b.dim(3)}, b.type(), 0));
  }
  return build(MatMul{as_matmul(*siblings[0])->a, concat(weights, 3), {.bias = concat(biases, 0)}});
}

Tensor merged(const Siblings& siblings) {
  const Tensor y = is_byte_kernel(*siblings[0]) ? merged_bytes(siblings) : merged_floats(siblings);
  for (const Node* sibling : siblings) passes::add_origins(*y->producer, *sibling);
  return y;
}

}  // namespace

void merge_sibling_products(Program& program) {
  std::unordered_map<const Node*, Siblings> by_first;
  find_siblings(program.body, by_first);
  std::unordered_map<const Node*, std::pair<Tensor, Expr>> parts;  // the whole, and a first column
  replace_nodes(program.body, [&](Node& node) {
    if (const auto group = by_first.find(&node);
        group != by_first.end() && group->second.size() > 1) {
      const Tensor whole = merged(group->second);
      Expr column = 0;
      for (const Node* sibling : group->second) {
        parts[sibling] = {whole, column};
        column = column + results_of(*sibling)[0]->shape[3];
      }
    }
    const auto part = parts.find(&node);
    if (part == parts.end()) return false;
    Value* result = results_of(node)[0];
    redefine(result, slice(part->second.first, 3, part->second.second, result->shape[3]));
    return true;
  });
}

}  // namespace onnxc::dense
