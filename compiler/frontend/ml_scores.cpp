#include "compiler/frontend/ml_scores.h"

#include <numbers>

#include "compiler/dense/dense.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

// Zeros take no part, and stay zeros.
Tensor softmax_of_nonzero(Tensor scores) {
  const Type type = scores.type();
  const auto is_zero = [](Expr score) { return abs(score) <= 1e-7; };
  const Tensor shares = dense::softmax(
      map(scores, type, [&](Expr score) { return select(is_zero(score), lowest(type), score); }),
      1);
  return map(scores, shares, type,
             [&](Expr score, Expr share) { return select(is_zero(score), score, share); });
}

// Winitzki's approximation of the inverse error function, which onnxruntime and ONNX's reference
// both use, and so what converted models were checked against.
Expr probit(Expr probability) {
  constexpr double kShape = 0.147;
  const Expr x = probability * 2.0 - 1.0;
  const Expr logarithm = log((1.0 - x) * (1.0 + x));
  const Expr centre = logarithm * 0.5 + 2 / (std::numbers::pi * kShape);
  const Expr size = sqrt(2.0 * (sqrt(centre * centre - logarithm / kShape) - centre));
  return select(x < 0.0, -size, size);
}

}  // namespace

PostTransform read_post_transform(Op& op) {
  return read_enum<PostTransform>(op, "post_transform",
                                  {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Tensor transform_scores(Tensor scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::kSoftmax: return dense::softmax(scores, 1);
    case PostTransform::kLogistic:
      return map(scores, scores.type(), [](Expr x) { return sigmoid(x); });
    case PostTransform::kSoftmaxZero: return softmax_of_nonzero(scores);
    case PostTransform::kProbit:
      return map(scores, scores.type(), [](Expr x) { return probit(x); });
    case PostTransform::kNone: break;
  }
  return scores;
}

Tensor read_samples(const Op& op, Type type) {
  const Tensor x = cast(op.input(0), type);
  if (x.rank() == 1) return reshape(x, {1, x.dim(0)});
  require_rank(x, 2, "X");
  return x;
}

Tensor linear_scores(Tensor samples, Tensor weights, Expr rows, const std::string& what) {
  if (!weights || !proven(rows > 0) || !proven(eq(weights.count() % rows, 0))) {
    refuse("{} cannot be divided into {} rows", what, rows);
  }
  const Expr features = weights.count() / rows;
  require_equal(samples.dim(1), features, "the number of features");
  return dense::matmul(reshape(samples, {samples.dim(0), features}),
                       transpose(reshape(weights, {rows, features}), {1, 0}));
}

Tensor best_columns(Tensor scores) {
  const Tensor best = reduce_axes(Primitive::kMax, scores, std::vector{1});
  const Expr last = scores.dim(1) - 1;
  return compute({scores.dim(0)}, kInt64, [&](const Index& row) {
    return reduce(Primitive::kMin, {scores.dim(1)}, [&](const Index& column) {
      return select(eq(scores(row[0], column[0]), best(row[0], 0)), column[0], last);
    });
  });
}

Tensor labels_at(Tensor labels, Tensor columns) {
  return map(columns, labels.type(), [&](Expr column) { return labels(column); });
}

Tensor both_classes(Tensor score, bool is_probability) {
  return compute({score.dim(0), 2}, score.type(), [&](const Index& index) {
    const Expr positive = score(index[0], 0);
    return select(eq(index[1], 1), positive, is_probability ? 1.0 - positive : -positive);
  });
}

}  // namespace onnxc::frontend
