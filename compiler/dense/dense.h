#pragma once

#include <array>

#include "compiler/ir/tensor_ops.h"

// Matrix products, convolutions and attention. Lowerings build target-neutral Calls (header
// "dense"); passes merge their neighbours into them; then each target picks kernels and layouts.
namespace onnxc::dense {

// y = clamp(product + bias[column] + addend, low, high), where each part may be null.
struct Epilogue {
  ir::Tensor bias;    // [columns]
  ir::Tensor addend;  // the shape of y
  ir::Expr low;       // constants
  ir::Expr high;
};

// a[B0, B1, M, K] x b[B0, B1, K, N] -> [B0, B1, M, N]. Where one b serves every batch, the batches
// are folded into M, and B0 = B1 = 1.
struct MatMul {
  ir::Tensor a;
  ir::Tensor b;
  Epilogue epilogue;
};

// x[N, H, W, C] * w[O, KH, KW, C / groups] -> [N, OH, OW, O], with zero padding.
struct Conv {
  ir::Tensor x;
  ir::Tensor w;
  int64_t groups = 1;
  std::array<int64_t, 2> strides = {1, 1};
  std::array<int64_t, 2> dilations = {1, 1};
  std::array<ir::Expr, 2> pads_before;
  std::array<ir::Expr, 2> output_size;
  Epilogue epilogue;
};

// softmax(scale * q k' + bias) v, for q[B, H, S, D], k[B, H, T, D], v[B, H, T, E] and an optional
// bias[B, H, S, T] -> [B, S, H, E], the order in which transformers go on.
struct Attention {
  ir::Tensor q;
  ir::Tensor k;
  ir::Tensor v;
  ir::Tensor bias;
  double scale = 1;
  bool zeroes_nan_rows = false;  // of the softmax, as when every key is masked
};

// The shape of the result.
ir::Shape matmul_shape(const MatMul& operation);
ir::Shape conv_shape(const Conv& conv);

// All operands have one type, which the result has too: float32 or float64.
ir::Tensor build(const MatMul& operation);
ir::Tensor build(const Conv& operation);
ir::Tensor build(const Attention& operation);

// The inverses of build(). The node's one result is ir::results_of(node)[0].
std::optional<MatMul> as_matmul(const ir::Node& node);
std::optional<Conv> as_conv(const ir::Node& node);
std::optional<Attention> as_attention(const ir::Node& node);

// The line and column of x that a tap meets for an index of the result, and whether x has them.
std::pair<ir::Index, ir::Expr> position_under(const Conv& conv, const ir::Index& output,
                                              const ir::Index& tap);

// One element of the result, before the epilogue.
ir::Expr window_sum(const Conv& conv, const ir::Index& output);

// The same operations as plain index expressions, for whatever a target has no kernel for.
ir::Tensor expand(const MatMul& operation);
ir::Tensor expand(const Conv& operation);
ir::Expr apply(const Epilogue& epilogue, ir::Expr product, const ir::Index& index);
ir::Tensor apply(const Epilogue& epilogue, ir::Tensor product);
// As two neutral products and an expanded softmax.
ir::Tensor expand(const Attention& operation);

// numpy's matmul for any ranks and numeric type, in that type's arithmetic_type().
ir::Tensor matmul(ir::Tensor a, ir::Tensor b);

// Softmax along one axis, in the arithmetic type. It stays whole until attention has been found.
ir::Tensor softmax(ir::Tensor x, int axis);

// Each replaces every neutral MatMul, Conv and Attention.
void select_cpu_kernels(ir::Program& program);
void select_cuda_kernels(ir::Program& program);

}  // namespace onnxc::dense
