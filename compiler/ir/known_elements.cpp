#include "compiler/ir/known_elements.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/evaluate.h"
#include "compiler/ir/patterns.h"

namespace onnxc::ir {
namespace {

// Past these, a constant is computed at run time rather than while compiling. Each allowance
// grows with the stored constants behind it, so weights of any size can be packed.
constexpr double kFreeBytes = 1 << 24;
constexpr double kBytesPerStoredByte = 16;
constexpr double kFreeWork = 1 << 26;
constexpr double kWorkPerStoredByte = 1024;

// The size of the model's own constants that `body` is computed from.
double stored_bytes_behind(Expr body) {
  double bytes = 0;
  std::unordered_set<const Value*> seen;
  for (Exprs pending = {body}; !pending.empty();) {
    const Exprs loads = find_all(pending.back(), Kind::kLoad);
    pending.pop_back();
    for (const Expr load : loads) {
      if (!seen.insert(load->value).second) continue;
      if (const Compute* producer = compute_of(load->value)) {
        pending.push_back(producer->body);
      } else {
        bytes += static_cast<double>(load->value->constant->bytes());
      }
    }
  }
  return bytes;
}

bool is_affordable(const Compute& compute) {
  const double count = estimate(product(compute.output->shape));
  const double bytes = count * static_cast<double>(size_of(compute.output->type));
  const double work = compute.body->has_reduce ? count * cost_of(compute.body) : 0;
  if (bytes <= kFreeBytes && work <= kFreeWork) return true;
  const double stored = stored_bytes_behind(compute.body);
  return bytes <= kFreeBytes + kBytesPerStoredByte * stored &&
         work <= kFreeWork + kWorkPerStoredByte * stored;
}

bool loads_only_known_tensors(Expr expr) {
  return std::ranges::all_of(find_all(expr, Kind::kLoad), [](Expr load) {
    return load->value->elements || (load->value->constant && load.type() != kString);
  });
}

Expr unrolled(Expr reduction) {
  const Index variables = variables_of(reduction);
  const auto space = small_index_space(extents_of(variables));
  if (!space) return {};
  Expr total = identity_of(reduction->primitive, reduction.type());
  for (const Index& index : *space) {
    const Expr term = as_host_scalar(substitute(reduction->operands[0], variables, index));
    if (!term) return {};
    total = apply(reduction->primitive, total, term);
  }
  return total;
}

Expr picked(Expr load) {
  const auto& elements = load->value->elements;
  if (!elements || elements->empty()) return {};
  const Expr offset = as_host_scalar(offset_of(load));
  return offset ? pick(*elements, offset) : Expr();
}

// Of a node that loads only constants. A reshape shares its source's memory.
Constant contents_of(const Compute& compute) {
  const Expr body = compute.body;
  const Shape& shape = compute.output->shape;
  if (is_view(compute) && offset_of(body) == output_offset(compute) &&
      product(body->value->shape) == product(shape)) {
    Constant reshaped = *body->value->constant;
    reshaped.shape = *as_integers(shape);
    return reshaped;
  }
  Constant contents = evaluate(compute.variables, body);
  for (const Expr load : find_all(body, Kind::kLoad)) load->value->constant->drop_pages();
  return contents;
}

}  // namespace

std::optional<std::vector<Index>> small_index_space(const Shape& shape) {
  const auto count = as_integers(shape) ? product(shape).as_integer() : std::nullopt;
  if (!count || *count > kMaxSymbolicElements) return std::nullopt;
  std::vector<Index> space;
  for (int64_t offset = 0; offset < *count; ++offset) space.push_back(unflatten(offset, shape));
  return space;
}

Expr as_host_scalar(Expr expr) {
  const Expr result = rewrite(expr, [](Expr part) {
    if (!part->has_load && !part->has_reduce) return part;
    if (part->kind != Kind::kReduce && part->kind != Kind::kLoad) return Expr();
    const Expr known = part->kind == Kind::kReduce ? unrolled(part) : picked(part);
    return known ? known : part;
  });
  return is_host_scalar(result) ? result : Expr();
}

std::optional<Exprs> known_elements(const Compute& compute) {
  if (compute.output->type == kString || !loads_only_known_tensors(compute.body)) return {};
  const auto space = small_index_space(compute.output->shape);
  if (!space) return std::nullopt;
  Exprs elements;
  for (const Index& index : *space) {
    elements.push_back(as_host_scalar(element_at(compute, index)));
    if (!elements.back()) return std::nullopt;
  }
  return elements;
}

std::optional<Exprs> known_elements(const Scatter& scatter) {
  std::optional<Exprs> elements = scatter.initial->elements;
  const auto space = elements ? small_index_space(extents_of(scatter.variables)) : std::nullopt;
  if (!space) return std::nullopt;
  const Expr target = flatten(scatter.index, scatter.output->shape);
  for (const Index& index : *space) {
    const auto at = [&](Expr x) { return as_host_scalar(substitute(x, scatter.variables, index)); };
    const Expr condition = at(scatter.condition);
    if (!condition || !condition.is_constant()) return std::nullopt;
    if (!proven(condition)) continue;
    const Expr offset = at(target);
    const Expr update = at(scatter.update);
    if (!offset || !offset.is_constant() || !update) return std::nullopt;
    Expr& element = elements->at(*offset.as_integer());
    element =
        scatter.combine ? cast(apply(*scatter.combine, element, update), element.type()) : update;
  }
  return elements;
}

bool is_foldable(const Compute& compute) {
  return !compute.body->has_symbol && as_integers(compute.output->shape) &&
         std::ranges::all_of(find_all(compute.body, Kind::kLoad),
                             [](Expr load) { return load->value->foldable; }) &&
         is_affordable(compute);
}

void set_constant(Value& value, Constant contents) {
  if (contents.count() <= kMaxSymbolicElements && contents.type != kString) {
    value.elements.emplace();
    for (int64_t offset = 0; offset < contents.count(); ++offset) {
      value.elements->push_back(constant(element_of(contents, offset)));
    }
  }
  value.constant = std::move(contents);
  value.foldable = true;
}

const Constant* constant_of(Tensor tensor) {
  if (!tensor->foldable) return nullptr;
  std::vector<Value*> pending = {tensor.value()};
  while (!pending.empty()) {
    Value& value = *pending.back();
    const size_t waiting = pending.size();
    if (!value.constant) {
      const Compute& compute = *compute_of(&value);
      for (const Expr load : find_all(compute.body, Kind::kLoad)) {
        if (!load->value->constant) pending.push_back(load->value);
      }
      if (pending.size() > waiting) continue;
      set_constant(value, contents_of(compute));
    }
    pending.pop_back();
  }
  return &*tensor->constant;
}

}  // namespace onnxc::ir
