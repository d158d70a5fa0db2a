#include "compiler/frontend/merge.h"

#include <algorithm>

#include "compiler/ir/tensor_ops.h"

namespace onnxc::frontend {

using namespace ir;

namespace {

// Beyond this, a tensor of floats is data and not a counter.
constexpr size_t kMaxScalarFloats = 4;

Expr merge_scalar(If& region, Expr a, Expr b, const std::string& label) {
  if (a == b) return a;
  if (!exists(a) || !exists(b)) return {};
  for (const Merged<Expr>& earlier : region.scalars) {
    if (earlier.if_true == a && earlier.if_false == b) return earlier.result;
  }
  const Interval bounds{std::min(a->bounds.low, b->bounds.low),
                        std::max(a->bounds.high, b->bounds.high)};
  region.scalars.push_back({new_symbol(a.type(), label, bounds), a, b});
  return region.scalars.back().result;
}

Exprs merge_scalars(If& region, const Exprs& a, const Exprs& b, const std::string& label) {
  Exprs merged;
  for (size_t k = 0; k < a.size(); ++k) merged.push_back(merge_scalar(region, a[k], b[k], label));
  return merged;
}

Tensor merge_values(If& region, const Operand& a, const Operand& b) {
  Value* result = Program::current().new_value(a.tensor.type(), {});
  result->is_sequence = a.tensor->is_sequence;
  // The sizes of a sequence with no elements agree with any.
  const Tensor first = has_no_elements(a) ? b.tensor : a.tensor;
  const Tensor second = has_no_elements(b) ? first : b.tensor;
  result->has_rank = first->has_rank && second->has_rank && first.rank() == second.rank();
  if (result->has_rank) {
    result->shape =
        merge_scalars(region, has_no_elements(a) ? fixed_sizes(first) : first.shape(),
                      has_no_elements(b) ? fixed_sizes(second) : second.shape(), "size");
  }
  region.values.push_back({result, a.tensor.value(), b.tensor.value()});
  return result;
}

void fill_if_absent(Branch& branch, size_t position, Tensor other) {
  Operand& operand = branch.results[position];
  if (!is_absent(operand)) return;
  const Insertion insertion(branch.block);
  operand = absent_like(other);
}

}  // namespace

bool can_merge(const Operand& a, const Operand& b) {
  if (!a.tensor || !b.tensor) return !a.tensor && !b.tensor;
  if (a.tensor.type() != b.tensor.type() || a.tensor->is_sequence != b.tensor->is_sequence) {
    return false;
  }
  return a.tensor->is_sequence || is_absent(a) || is_absent(b) ||
         a.tensor.rank() == b.tensor.rank();
}

Operands merge(Expr condition, Branch if_true, Branch if_false) {
  If region{.condition = condition};
  Operands results(if_true.results.size());
  std::vector<std::optional<Exprs>> elements(results.size());
  for (size_t k = 0; k < results.size(); ++k) {
    const Operand& a = if_true.results[k];
    const Operand& b = if_false.results[k];
    if (!a.tensor) continue;
    fill_if_absent(if_true, k, b.tensor);
    fill_if_absent(if_false, k, a.tensor);
    Operand& result = results[k];
    result.map_keys = a.map_keys;
    result.length = merge_scalar(region, a.length, b.length, "length");
    if (exists(a.present) || exists(b.present)) {
      result.present = merge_scalar(region, is_present(a), is_present(b), "present");
    }
    if (a.tensor.value() == b.tensor.value()) {
      result.tensor = a.tensor;
    } else if (travels_as_scalars(a.tensor) && travels_as_scalars(b.tensor) &&
               a.tensor.shape() == b.tensor.shape()) {
      elements[k] = merge_scalars(region, *a.tensor->elements, *b.tensor->elements, "chosen");
    } else {
      result.tensor = merge_values(region, a, b);
    }
  }
  region.then_block = std::move(if_true.block);
  region.else_block = std::move(if_false.block);
  append(std::move(region));
  for (size_t k = 0; k < results.size(); ++k) {
    if (elements[k]) results[k].tensor = tensor_of_scalars(*elements[k], if_true.results[k].tensor);
  }
  return results;
}

bool travels_as_scalars(Tensor tensor) {
  const Type type = tensor.type();
  if (!tensor->elements || tensor->elements->empty() || arithmetic_type(type) != type) return false;
  return is_float(type) ? tensor->elements->size() <= kMaxScalarFloats : type != kString;
}

Tensor tensor_of_scalars(const Exprs& elements, Tensor like) {
  return reshape(from_elements(elements, like.type()), like.shape());
}

}  // namespace onnxc::frontend
