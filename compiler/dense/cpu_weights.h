#pragma once

#include "compiler/dense/dense.h"

// Weights in the layouts of onnxc/cpu/packing.h. These are ordinary tensors: the compiler folds
// them when the weights are constant, and else they are computed on each run.
namespace onnxc::dense {

// Depthwise w[C, KH, KW, 1] as [KH, KW, 1, C].
inline ir::Tensor by_tap(ir::Tensor w) { return ir::transpose(w, {1, 2, 3, 0}); }

// w[O, KH, KW, C] as [groups, panels, KH, KW, words, kPanel, values per word].
ir::Tensor pack_filters(ir::Tensor w, int64_t groups);

// Float filters of one group, for a product with so many rows. They are balanced if that can pay.
struct PackedFilters {
  ir::Tensor panels;
  ir::Tensor balance;  // null if they are not
};
PackedFilters pack_balanced_filters(ir::Tensor w, ir::Expr pixels);

// A Winograd scheme: the points along each axis, where 1 leaves the axis alone.
using Points = std::array<int, 2>;

// `type` is float32, or bfloat16 for an even number of channels.
ir::Tensor winograd_filters(ir::Tensor w, int64_t groups, Points points, ir::Type type);

// Of int32 weights w[O, 3, 3, C].
ir::Tensor integer_winograd_filters(ir::Tensor w);

// -1, 0 or 1, as int8.
ir::Tensor signs_of(ir::Tensor w);

}  // namespace onnxc::dense
