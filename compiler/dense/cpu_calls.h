#pragma once

#include "compiler/dense/dense.h"

// Calls of the kernels in onnxc/cpu/, for float32 operands.
namespace onnxc::dense {

ir::Tensor call_cpu_kernel(const MatMul& operation);
ir::Tensor call_cpu_kernel(const Conv& operation);
ir::Tensor call_cpu_kernel(const Attention& operation);

// Adds the fields that every product ends with, and finishes the call.
ir::Tensor finish_product(ir::CallBuilder& call, const Epilogue& epilogue, const ir::Shape& shape);

// The fields `shape`, `height` and `width` of onnxc/cpu/conv.h.
void describe_geometry(ir::CallBuilder& call, const Conv& conv);
ir::Shape result_shape(const Conv& conv);

bool is_depthwise(const Conv& conv);

}  // namespace onnxc::dense
