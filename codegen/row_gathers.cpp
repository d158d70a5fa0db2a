#include "codegen/row_gathers.h"

#include <algorithm>

#include "codegen/lanes.h"
#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

constexpr int64_t kRows = 4;       // more would not fit the registers
constexpr size_t kMostLoads = 16;  // with more, the copies make too much code

bool shares_positions(const LoopNest& nest, Expr row) {
  const auto is_shared = [&](Expr position) {
    return depends_on(position, nest.loops.back()) && !depends_on(position, row);
  };
  return std::ranges::any_of(find_all(nest.value, Kind::kLoad), [&](Expr load) {
    const Expr offset = offset_of(load);
    return depends_on(offset, row) && std::ranges::any_of(find_all(offset, Kind::kLoad), is_shared);
  });
}

// As stride_of(), but also through the arithmetic on loaded positions, which has no normal form.
Expr row_stride(Expr offset, Expr row) {
  if (!depends_on(offset, row)) return 0;
  const bool adds = is_apply(offset, Primitive::kAdd);
  if (is_index(offset) || !(adds || is_apply(offset, Primitive::kMul))) {
    return stride_of(offset, row);
  }
  const Exprs& parts = offset->operands;
  const Expr left = row_stride(parts[0], row);
  const Expr right = row_stride(parts[1], row);
  if (!left || !right) return {};
  if (adds) return left + right;
  return is_host_scalar(parts[1]) ? left * parts[1] : Expr();
}

// Each offset as its row's start plus a part that the rows share.
Expr with_rows_apart(Expr value, Expr row) {
  return rewrite(value, [&](Expr part) {
    if (part->kind != Kind::kLoad) return Expr();
    const Expr offset = offset_of(part);
    const Expr stride = offset->has_load ? row_stride(offset, row) : Expr();
    return stride ? load_flat(part->value, row * stride + substitute(offset, {row}, {0})) : part;
  });
}

}  // namespace

std::vector<Store> gather_rows_together(LoopNest& nest) {
  const Shape extents = extents_of(nest.loops);
  if (extents.size() < 2 || !nest.independent || nest.value->has_reduce ||
      !proven(nest.condition) || !std::ranges::all_of(extents, is_host_scalar) ||
      find_all(nest.value, Kind::kLoad).size() > kMostLoads) {
    return {};
  }
  int level = static_cast<int>(extents.size()) - 2;
  while (level >= 0 &&
         !(estimate(extents[level]) >= 2 * kRows && shares_positions(nest, nest.loops[level]))) {
    --level;
  }
  if (level < 0 || worth_vectorizing(nest.value, nest.loops.back())) return {};
  const Expr value = with_rows_apart(nest.value, nest.loops[level]);
  const Index loops = new_variables(with(extents, level, ceil_div(extents[level], kRows)));
  std::vector<Store> stores;
  for (int64_t k = 0; k < kRows; ++k) {
    const Index index = with(loops, level, min(loops[level] * kRows + k, extents[level] - 1));
    stores.push_back(
        {substitute(nest.offset, nest.loops, index), substitute(value, nest.loops, index)});
  }
  nest.loops = loops;
  nest.offset = stores[0].offset;
  nest.value = stores[0].value;
  return stores;
}

Exprs selects_by_condition(const Exprs& values) {
  Exprs found;
  for (const Expr value : values) {
    walk(value, [&](Expr part) {
      if (part->kind != Kind::kSelect) return true;
      const auto last = std::find_if(found.rbegin(), found.rend(), [&](Expr other) {
        return other->operands[0] == part->operands[0];
      });
      found.insert(last == found.rend() ? found.end() : last.base(), part);
      return false;
    });
  }
  return found;
}

}  // namespace onnxc::codegen
