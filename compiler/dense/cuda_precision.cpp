#include "compiler/dense/cuda_precision.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/evaluate.h"
#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;

namespace {

bool is_widened_load(Expr expr) {
  return expr->kind == Kind::kCast && is_half(expr->operands[0].type()) &&
         expr->operands[0]->kind == Kind::kLoad;
}

// What a load reads behind any views, up to the first 16-bit tensor that was widened.
Expr source_of(Expr load) {
  while (load->kind == Kind::kLoad) {
    const Compute* definition = compute_of(load->value);
    if (!definition || !(is_view(*definition) || is_widened_load(definition->body))) break;
    load = element_at(*definition, position_of(load));
  }
  return is_widened_load(load) ? load->operands[0] : load;
}

bool is_exact_in(Type type, Tensor tensor) {
  if (!tensor || is_stored_as(type, tensor)) return true;
  const Constant* constant = constant_of(tensor);
  return constant && std::ranges::all_of(constant->elements<float>(), [&](float element) {
           return convert({.type = kFloat32, .real = element}, type).real == element;
         });
}

}  // namespace

PrecisionChooser::PrecisionChooser(Program& program) : precision_(program.options.precision) {
  std::vector<const Compute*> computes;
  for_each_node(program.body, [&](Node& node) {
    if (node.as<Compute>()) computes.push_back(node.as<Compute>());
  });
  const auto uses = count_uses(program);
  std::map<std::pair<const Value*, Type>, int> roundings;
  for (const Compute* compute : computes | std::views::reverse) {
    const bool casts = compute->body->kind == Kind::kCast;
    const Expr load = casts ? compute->body->operands[0] : compute->body;
    const auto later = rounded_to_.find(compute->output);
    const Type type = casts || later == rounded_to_.end() ? compute->output->type : later->second;
    if (load->kind != Kind::kLoad || !is_half(type)) continue;
    if (++roundings[{load->value, type}] == uses.at(load->value)) rounded_to_[load->value] = type;
  }
}

Format PrecisionChooser::format_of(const Tensors& factors, const Tensors& terms,
                                   Value* result) const {
  const auto& half_products = Program::current().half_products;
  // The other origins are neighbours, which may be products of another kind.
  const auto& origins = result->producer->origins;
  if (const auto half = half_products.find(origins.empty() ? nullptr : origins.front());
      half != half_products.end()) {
    return {half->second, half->second == kFloat32};
  }
  const auto rounding = rounded_to_.find(result);
  for (const Type type : {kFloat16, kBFloat16}) {
    const auto is_exact = [&](Tensor tensor) { return is_exact_in(type, tensor); };
    if (!std::ranges::all_of(factors, is_exact)) continue;
    if (rounding != rounded_to_.end() && rounding->second == type &&
        std::ranges::all_of(terms, is_exact)) {
      return {type, false};
    }
    // TF32 holds every 16-bit float.
    if (precision_ == Precision::kFp32) return {kFloat32, true};
  }
  if (precision_ == Precision::kFp16) return {kFloat16, false};
  if (precision_ == Precision::kBf16) return {kBFloat16, false};
  return {kFloat32, precision_ == Precision::kTf32};
}

bool is_stored_as(Type type, Tensor tensor) {
  return source_of(tensor(new_variables(tensor.shape()))).type() == type;
}

Tensor PrecisionChooser::stored_as(Type type, Tensor tensor) {
  if (!tensor || tensor.type() == type) return tensor;
  return compute(tensor.shape(), type, [&](const Index& index) {
    const Expr source = source_of(tensor(index));
    if (source->kind != Kind::kLoad || source.type() == type || source->value->foldable ||
        estimate(product(source->value->shape)) > 4 * estimate(tensor.count())) {
      return source;
    }
    Tensor& converted = conversions_[{&Insertion::current().block(), source->value, type}];
    if (!converted) converted = cast(Tensor(source->value), type);
    return source->flat ? load_flat(converted.value(), source->operands[0])
                        : converted(source->operands);
  });
}

}  // namespace onnxc::dense
