// Activations, norms and products that the optimiser merges from several nodes.
#include "compiler/frontend/extensions.h"

namespace onnxc::frontend {
namespace {

// The optimiser writes these into the standard domain, at opsets that have no such operator.
const Extensions kNorms("", R"(
LayerNormalization <axis, epsilon, stash_type> (X, Scale, B) => (Y, Mean, InvStdDev) {
  Y, Mean, InvStdDev = LayerNormalization
      <axis: int = @axis, epsilon: float = @epsilon, stash_type: int = @stash_type> (X, Scale, B)
}

SimplifiedLayerNormalization <axis, epsilon, stash_type> (X, scale) => (Y) {
  Y = RMSNormalization
      <axis: int = @axis, epsilon: float = @epsilon, stash_type: int = @stash_type> (X, scale)
}
)");

const Extensions kFused(kMicrosoftDomain, R"(
Gelu (X) => (Y) { Y = Gelu(X) }

BiasGelu (A, B) => (C) {
  sum = Add(A, B)
  C = Gelu(sum)
}

FastGelu (X, bias) => (Y) {
  sum = onnxc.AddGiven(X, bias)
  Y = Gelu <approximate = "tanh"> (sum)
}

QuickGelu <alpha: float = 1.702> (X) => (Y) { Y = Swish <alpha: float = @alpha> (X) }

FusedMatMul <alpha: float = 1.0, transA: int = 0, transB: int = 0> (A, B) => (Y) {
  left = onnxc.TransposeIf <flag: int = @transA> (A)
  right = onnxc.TransposeIf <flag: int = @transB> (B)
  product = MatMul(left, right)
  alpha = onnxc.Real <value: float = @alpha> (A)
  Y = Mul(product, alpha)
}

SkipLayerNormalization <epsilon: float = 1e-12> (input, skip, gamma, beta, bias)
    => (output, mean, inv_std_var, sum) {
  biased = onnxc.AddGiven(input, bias)
  sum = Add(biased, skip)
  output, mean, inv_std_var = LayerNormalization <epsilon: float = @epsilon> (sum, gamma, beta)
}

SkipSimplifiedLayerNormalization <epsilon: float = 1e-12> (input, skip, gamma, bias)
    => (output, mean, inv_std_var, sum) {
  biased = onnxc.AddGiven(input, bias)
  sum = Add(biased, skip)
  output = RMSNormalization <epsilon: float = @epsilon> (sum, gamma)

  last = Constant <value_ints = [-1]> ()
  epsilon = Constant <value_float: float = @epsilon> ()
  wide = CastLike(sum, epsilon)
  squares = Mul(wide, wide)
  power = ReduceMean(squares, last)
  padded = Add(power, epsilon)
  deviation = Sqrt(padded)
  inv_std_var = Reciprocal(deviation)
  shape = Shape(power)
  mean = ConstantOfShape(shape)
}

EmbedLayerNormalization <epsilon: float = 1e-12, mask_index_type>
    (input_ids, segment_ids, word_embedding, position_embedding, segment_embedding, gamma, beta,
     mask, position_ids) => (output, mask_index, embedding_sum) {
  in_order = onnxc.Positions <axis = 1> (input_ids)
  positions = onnxc.OrElse(position_ids, in_order)
  words = Gather(word_embedding, input_ids)
  places = Gather(position_embedding, positions)
  placed = Add(words, places)
  has_segments = OptionalHasElement(segment_ids)
  embedding_sum = If(has_segments) <
    then_branch = g () => (sum) {
      segments = Gather(segment_embedding, segment_ids)
      sum = Add(placed, segments)
    },
    else_branch = g () => (placed) {}>
  output = LayerNormalization <epsilon: float = @epsilon> (embedding_sum, gamma, beta)

  shape = Shape(input_ids)
  zeros = ConstantOfShape <value = int32[1] {0}> (shape)
  counted = onnxc.OrElse(mask, zeros)
  last = Constant <value_ints = [-1]> ()
  mask_index = ReduceSum <keepdims = 0> (counted, last)
}
)");

}  // namespace
}  // namespace onnxc::frontend
