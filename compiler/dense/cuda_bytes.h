#pragma once

#include "compiler/dense/cuda_calls.h"
#include "compiler/passes/sole_uses.h"

// Calls of the GPU's kernels for 8-bit integers.
namespace onnxc::dense {

// The kernel for a convolution of bytes.
CudaKernel byte_kernel_for(const Conv& conv);

// The int32 sums of ByteConvolution in onnxc/cuda/products.cuh, whose fields these are. For the
// depthwise kernel conv.w is int32, and for the other int8.
ir::Tensor call_byte_kernel(Conv conv, ir::Tensor x_zero, ir::Tensor filter_sums);

bool is_byte_kernel(const ir::Node& node);

// Appends such a node's call, which has been changed, and returns its y.
ir::Tensor append_with_new_result(ir::Call call, ir::Type type, const ir::Shape& shape);

// The result of a copy of such a node, which also does `after` and so gives `type`. Null if it
// cannot.
ir::Tensor with_steps_after(const ir::Node& node, const passes::Elementwise& after, ir::Type type);

// DynamicQuantizeLinear's three results from one kernel. None where formulas do as well.
ir::Tensors call_dynamic_quantization(ir::Tensor x);

}  // namespace onnxc::dense
