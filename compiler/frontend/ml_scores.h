#pragma once

#include "compiler/frontend/op.h"

// What the classifiers and regressors of ai.onnx.ml share. Scores are [samples, targets].
namespace onnxc::frontend {

// In the order of TreeEnsemble's numbers.
enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

PostTransform read_post_transform(Op& op);
Tensor transform_scores(Tensor scores, PostTransform transform);

// Input 0 as [samples, features]; a vector is one sample.
Tensor read_samples(const Op& op, Type type);
// samples x weights', for constant weights in rows of one value a feature.
Tensor linear_scores(Tensor samples, Tensor weights, Expr rows, const std::string& what);

// The first column with each row's greatest value.
Tensor best_columns(Tensor scores);
Tensor labels_at(Tensor labels, Tensor columns);

// One column s of a binary classifier as two: [-s, s], or [1 - s, s] for a probability.
Tensor both_classes(Tensor score, bool is_probability);

}  // namespace onnxc::frontend
