#pragma once

#include "compiler/dense/dense.h"

// Passes that merge the nodes around neutral products into them.
namespace onnxc::dense {

// Turns product, scale, mask, softmax and product into one Attention.
void find_attention(ir::Program& program);

// Exporters scale both q and k, which would copy a cache. Takes such a factor out of `tensor` and
// returns it, or else 1.
double take_scale(ir::Tensor& tensor);

// Attention reads each head of keys and values once, where several query heads repeat it.
void share_repeated_heads(ir::Program& program);

// Turns the product of one-hot rows and constant weights into a look-up of the weights' rows.
void look_up_one_hot_products(ir::Program& program);

// Whether a constant tensor has no infinite or NaN element.
bool is_finite(ir::Tensor constant);

// Moves scales into constant weights, and biases, residual sums and clamps into epilogues.
void absorb_epilogues(ir::Program& program);

// Products of one operand with several constants, such as query, key and value, become one.
void merge_sibling_products(ir::Program& program);

// After kernels have been selected and formulas fused: see cuda_curves.cpp.
void attach_cuda_curves(ir::Program& program);

}  // namespace onnxc::dense
