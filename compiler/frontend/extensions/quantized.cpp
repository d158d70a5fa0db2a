// Quantised operators: the QLinear ones, dynamic quantisation and low-bit weights.
#include "compiler/frontend/extensions.h"

namespace onnxc::frontend {
namespace {

const Extensions kQuantizedHelpers(kHelperDomain, R"(
Requantize (x, scale, zero_point, like) => (y) {
  zero = onnxc.Real <value = 0.0> (like)
  offset = onnxc.OrElse(zero_point, zero)
  y = QuantizeLinear(x, scale, offset)
}

# Recurrent weights [directions, inputs, gates] as floats in the standard's order. Each direction
# has one scale, or one per gate.
RecurrentWeights (steps, scale, zero_point) => (weights) {
  shape = Constant <value_ints = [0, 1, -1]> ()
  scales = Reshape(scale, shape)
  zero_points = Reshape(zero_point, shape)
  values = CastLike(steps, scale)
  zeros = CastLike(zero_points, scale)
  centered = Sub(values, zeros)
  scaled = Mul(centered, scales)
  weights = Transpose <perm = [0, 2, 1]> (scaled)
}

# The fields of some bytes, lowest first, as a matrix with that many rows.
Unpack <bits> (bytes, rows) => (fields) {
  bits = Constant <value_int: int = @bits> ()
  zero = Constant <value_int = 0> ()
  eight = Constant <value_int = 8> ()
  full = Constant <value = uint8 {255}> ()
  rest = Constant <value_ints = [-1]> ()
  starts = Range(zero, eight, bits)
  shifts = CastLike(starts, full)
  spare = Sub(eight, bits)
  spare_bits = CastLike(spare, full)
  mask = BitShift <direction = "RIGHT"> (full, spare_bits)
  column = onnxc.NewAxis <axis = -1> (bytes)
  shifted = BitShift <direction = "RIGHT"> (column, shifts)
  masked = BitwiseAnd(shifted, mask)
  shape = Concat <axis = 0> (rows, rest)
  fields = Reshape(masked, shape)
}

FirstColumns (matrix, count) => (part) {
  zero = Constant <value_ints = [0]> ()
  one = Constant <value_ints = [1]> ()
  part = Slice(matrix, zero, count, one)
}
)");

const Extensions kStatic(kMicrosoftDomain, R"(
QuantizeLinear <axis> (x, y_scale, y_zero_point) => (y) {
  y = QuantizeLinear <axis: int = @axis> (x, y_scale, y_zero_point)
}

DequantizeLinear <axis> (x, x_scale, x_zero_point) => (y) {
  y = DequantizeLinear <axis: int = @axis> (x, x_scale, x_zero_point)
}

QLinearAdd (A, A_scale, A_zero_point, B, B_scale, B_zero_point, C_scale, C_zero_point) => (C) {
  a = DequantizeLinear(A, A_scale, A_zero_point)
  b = DequantizeLinear(B, B_scale, B_zero_point)
  c = Add(a, b)
  C = onnxc.Requantize(c, C_scale, C_zero_point, A)
}

QLinearMul (A, A_scale, A_zero_point, B, B_scale, B_zero_point, C_scale, C_zero_point) => (C) {
  a = DequantizeLinear(A, A_scale, A_zero_point)
  b = DequantizeLinear(B, B_scale, B_zero_point)
  c = Mul(a, b)
  C = onnxc.Requantize(c, C_scale, C_zero_point, A)
}

QLinearWhere (condition, X, x_scale, x_zero_point, Y, y_scale, y_zero_point, z_scale, z_zero_point)
    => (Z) {
  x = DequantizeLinear(X, x_scale, x_zero_point)
  y = DequantizeLinear(Y, y_scale, y_zero_point)
  z = Where(condition, x, y)
  Z = onnxc.Requantize(z, z_scale, z_zero_point, X)
}

QLinearSigmoid (X, X_scale, X_zero_point, Y_scale, Y_zero_point) => (Y) {
  x = DequantizeLinear(X, X_scale, X_zero_point)
  y = Sigmoid(x)
  Y = onnxc.Requantize(y, Y_scale, Y_zero_point, X)
}

QLinearLeakyRelu <alpha> (X, X_scale, X_zero_point, Y_scale, Y_zero_point) => (Y) {
  x = DequantizeLinear(X, X_scale, X_zero_point)
  y = LeakyRelu <alpha: float = @alpha> (x)
  Y = onnxc.Requantize(y, Y_scale, Y_zero_point, X)
}

QLinearSoftmax <axis: int = -1, opset> (X, X_scale, X_zero_point, Y_scale, Y_zero_point) => (Y) {
  x = DequantizeLinear(X, X_scale, X_zero_point)
  opset = Constant <value_int: int = @opset> ()
  first_with_one_axis = Constant <value_int = 13> ()
  flattens = Less(opset, first_with_one_axis)
  y = If(flattens) <
    then_branch = g () => (whole) {
      rows = Flatten <axis: int = @axis> (x)
      weights = Softmax(rows)
      shape = Shape(x)
      whole = Reshape(weights, shape)
    },
    else_branch = g () => (weights) { weights = Softmax <axis: int = @axis> (x) }>
  Y = onnxc.Requantize(y, Y_scale, Y_zero_point, X)
}

QLinearGlobalAveragePool (X, x_scale, x_zero_point, y_scale, y_zero_point) => (Y) {
  x = DequantizeLinear(X, x_scale, x_zero_point)
  y = GlobalAveragePool(x)
  Y = onnxc.Requantize(y, y_scale, y_zero_point, X)
}

QLinearAveragePool <auto_pad, ceil_mode, count_include_pad, kernel_shape, pads, strides>
    (X, x_scale, x_zero_point, y_scale, y_zero_point) => (Y) {
  x = DequantizeLinear(X, x_scale, x_zero_point)
  y = AveragePool <auto_pad: string = @auto_pad, ceil_mode: int = @ceil_mode,
                   count_include_pad: int = @count_include_pad, kernel_shape: ints = @kernel_shape,
                   pads: ints = @pads, strides: ints = @strides> (x)
  Y = onnxc.Requantize(y, y_scale, y_zero_point, X)
}

QGemm <alpha: float = 1.0, transA: int = 0, transB: int = 0>
    (A, a_scale, a_zero_point, B, b_scale, b_zero_point, C, y_scale, y_zero_point) => (Y) {
  left = onnxc.TransposeIf <flag: int = @transA> (A)
  right = onnxc.TransposeIf <flag: int = @transB> (B)
  product = MatMulInteger(left, right, a_zero_point, b_zero_point)
  sums = onnxc.AddGiven(product, C)
  alpha = Constant <value_float: float = @alpha> ()
  left_scale = Mul(alpha, a_scale)
  scale = Mul(left_scale, b_scale)
  y = DequantizeLinear(sums, scale)
  requantizes = OptionalHasElement(y_scale)
  Y = If(requantizes) <
    then_branch = g () => (steps) { steps = onnxc.Requantize(y, y_scale, y_zero_point, A) },
    else_branch = g () => (y) {}>
}
)");

const Extensions kDynamic(kMicrosoftDomain, R"(
MatMulIntegerToFloat (A, B, a_scale, b_scale, a_zero_point, b_zero_point, bias) => (Y) {
  sums = MatMulInteger(A, B, a_zero_point, b_zero_point)
  steps = CastLike(sums, a_scale)
  scale = Mul(a_scale, b_scale)
  product = Mul(steps, scale)
  Y = onnxc.AddGiven(product, bias)
}

DynamicQuantizeMatMul (A, B, b_scale, b_zero_point, bias) => (Y) {
  a, a_scale, a_zero_point = DynamicQuantizeLinear(A)
  Y = com.microsoft.MatMulIntegerToFloat(a, B, a_scale, b_scale, a_zero_point, b_zero_point, bias)
}

# Only the weights are quantised; the activations keep their precision.
DynamicQuantizeLSTM
    <activation_alpha, activation_beta, activations, clip, direction, hidden_size, input_forget>
    (X, W, R, B, sequence_lens, initial_h, initial_c, P, W_scale, W_zero_point, R_scale,
     R_zero_point) => (Y, Y_h, Y_c) {
  w = onnxc.RecurrentWeights(W, W_scale, W_zero_point)
  r = onnxc.RecurrentWeights(R, R_scale, R_zero_point)
  Y, Y_h, Y_c = LSTM <activation_alpha: floats = @activation_alpha,
                      activation_beta: floats = @activation_beta,
                      activations: strings = @activations, clip: float = @clip,
                      direction: string = @direction, hidden_size: int = @hidden_size,
                      input_forget: int = @input_forget>
      (X, w, r, B, sequence_lens, initial_h, initial_c, P)
}

# accuracy_level only permits less precision.
MatMulNBits <K, N, bits: int = 4, block_size, accuracy_level>
    (A, B, scales, zero_points, g_idx, bias) => (Y) {
  K = onnxc.Extent <value: int = @K> ()
  N = onnxc.Extent <value: int = @N> ()
  rest = Constant <value_ints = [-1]> ()
  grid = Concat <axis = 0> (N, rest)
  block_scales = Reshape(scales, grid)
  fields = onnxc.Unpack <bits: int = @bits> (B, N)
  has_zero_points = OptionalHasElement(zero_points)
  zeros = If(has_zero_points) <
    then_branch = g () => (given) {
      padded = onnxc.Unpack <bits: int = @bits> (zero_points, N)
      blocks = Shape <start = 1> (block_scales)
      given = onnxc.FirstColumns(padded, blocks)
    },
    else_branch = g () => (middles) {
      bits = Constant <value_int: int = @bits> ()
      two = Constant <value_int = 2> ()
      levels = Pow(two, bits)
      half = Div(levels, two)
      middle = CastLike(half, B)
      shape = Shape(block_scales)
      middles = Expand(middle, shape)
    }>
  whole_blocks = DequantizeLinear <block_size: int = @block_size> (fields, block_scales, zeros)
  weights = onnxc.FirstColumns(whole_blocks, K)
  columns = Transpose(weights)
  product = MatMul(A, columns)
  Y = onnxc.AddGiven(product, bias)
}
)");

}  // namespace
}  // namespace onnxc::frontend
