#pragma once

#include "compiler/dense/dense.h"

// Calls of the kernels in onnxc/cpu/, for float32 operands.
namespace onnxc::dense {

ir::Tensor call_cpu_kernel(const MatMul& operation);
ir::Tensor call_cpu_kernel(const Conv& operation);
ir::Tensor call_cpu_kernel(const Attention& operation);

// Whether b is dequantised from integers, and the call that keeps those. That is null if they do
// not fit in bytes.
bool has_low_bit_weights(const MatMul& operation);
ir::Tensor call_low_bit_kernel(const MatMul& operation);

// Replaces each chain of a convolution, a depthwise one and a pointwise one with a single call.
void fuse_bottlenecks(ir::Program& program);

// Where the result of a shallow or small depthwise convolution is wanted channels-first, computes
// it that way.
void convolve_into_planes(ir::Program& program);

// The fields `bias`, `addend`, `low` and `high` that are needed, each name after `prefix`.
void describe_epilogue(ir::CallBuilder& call, const Epilogue& epilogue, const std::string& prefix);

// Adds the fields that every product ends with, and finishes the call.
ir::Tensor finish_product(ir::CallBuilder& call, const Epilogue& epilogue, const ir::Shape& shape);

// The fields `shape`, `height` and `width` of onnxc/cpu/conv.h.
void describe_geometry(ir::CallBuilder& call, const Conv& conv);
ir::Exprs describe_axis(const Conv& conv, int axis);
// The field `x`.
void describe_input(ir::CallBuilder& call, const Conv& conv);

inline ir::Expr conv_pixels(const Conv& conv) { return product(without(conv_shape(conv), 3)); }

// A product with one b as a pointwise convolution along a single line.
Conv as_pointwise(const MatMul& operation);

// Whether the options and the sizes call for bfloat16 weights.
bool wants_bfloat16(const Conv& conv);

bool is_depthwise(const Conv& conv);

}  // namespace onnxc::dense
