#pragma once

#include "compiler/dense/dense.h"

// Weights in the layouts of onnxc/cpu/packing.h. These are ordinary tensors: the compiler folds
// them when the weights are constant, and else they are computed on each run.
namespace onnxc::dense {

// A matrix b[1, 1, K, N] as the filters w[N, 1, 1, K] of a pointwise convolution.
ir::Tensor as_filters(ir::Tensor b);

// w[O, KH, KW, C] as [groups, panels, KH, KW, words, kPanel, values per word].
ir::Tensor pack_filters(ir::Tensor w, int64_t groups);

// A Winograd scheme: the points along each axis, where 1 leaves the axis alone.
using Points = std::array<int, 2>;

ir::Tensor winograd_filters(ir::Tensor w, Points points);

}  // namespace onnxc::dense
