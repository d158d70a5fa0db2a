// Losses and optimiser steps.

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/operators/statistics.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

constexpr const char* kTrainingDomain = "ai.onnx.preview.training";

Tensor class_scores(Op& op) {
  const Tensor scores = op.input(0);
  if (scores.rank() < 2) refuse("the input has rank {}, expected at least 2", scores.rank());
  return scores;
}

Tensor total_of(Tensor x) {
  return reshape(reduce_axes(Primitive::kAdd, x, flag_axes_from(x.rank(), 0)), {});
}

Tensor likelihood_loss(Op& op, Tensor log_probabilities) {
  const Tensor targets = cast(op.input(1), kInt64);
  const Tensor class_weights = op.input(2);
  const Expr classes = log_probabilities.dim(1);
  require_shape(targets, without(log_probabilities.shape(), 1), "the target");
  if (class_weights) require_shape(class_weights, {classes}, "the weight");
  require(classes > 0 || eq(targets.count(), 0), "there are targets but no classes");

  const Type type = arithmetic_type(log_probabilities.type());
  const auto for_each_target = [&](FunctionRef<Expr(const Index&, Expr)> formula) {
    return compute(targets.shape(), type, [&](const Index& i) {
      const Expr value = formula(i, checked_index(targets(i), classes));
      if (!op.has("ignore_index")) return value;
      return select(eq(targets(i), op.integer("ignore_index")), zero_of(type), value);
    });
  };
  const auto weight = [&](const Index&, Expr target) {
    return cast(class_weights ? class_weights(target) : Expr(1), type);
  };
  const Tensor losses = for_each_target([&](const Index& i, Expr target) {
    return -log_probabilities(inserted(i, 1, target)) * weight(i, target);
  });

  enum class Reduction { kNone, kSum, kMean };
  const auto reduction = read_enum<Reduction>(op, "reduction", {"none", "sum", "mean"});
  if (reduction == Reduction::kNone) return losses;
  if (reduction == Reduction::kSum) return total_of(losses);
  return map(total_of(losses), total_of(for_each_target(weight)), type,
             [](Expr loss, Expr total_weight) { return loss / total_weight; });
}

void negative_log_likelihood(Op& op) {
  op.set_output(cast(likelihood_loss(op, class_scores(op)), op.input(0).type()));
}

void softmax_cross_entropy(Op& op) {
  const Tensor log_probabilities = log_softmax(class_scores(op), 1);
  op.set_output(0, cast(likelihood_loss(op, log_probabilities), op.input(0).type()));
  op.set_output(1, cast(log_probabilities, op.input(0).type()));
}

// One element's step.
struct Step {
  Expr rate;
  Expr count;  // of earlier steps
  Expr x;
  Expr gradient;  // with that of the norm added
  Exprs state;
};

// The inputs are the rate, the count, and then a list each of tensors, gradients and every kind of
// state. `update` returns the new element and its new state, which come out in the same order.
Lowering optimiser(int states, Exprs (*update)(Op&, const Step&)) {
  return [=](Op& op) {
    const int tensors = op.output_count() / (1 + states);
    if (op.output_count() != tensors * (1 + states) ||
        op.input_count() != 2 + tensors * (2 + states)) {
      refuse("{} inputs do not go with {} outputs", op.input_count(), op.output_count());
    }
    for (int k = 0; k < tensors; ++k) {
      Tensors operands;
      for (int position = 2 + k; position < op.input_count(); position += tensors) {
        if (!op.has_input(position)) refuse("input {} is omitted", position);
        operands.push_back(cast(op.input(position), op.input(2 + k).type()));
      }
      const Type type = operands[0].type();
      const Expr rate = cast(only_element(op.input(0), "R"), type);
      const Expr count = cast(only_element(op.input(1), "T"), type);
      for (int result = 0; result <= states; ++result) {
        op.set_output(result * tensors + k, map(operands, type, [&](const Exprs& e) {
                        const Expr gradient = e[0] * op.real("norm_coefficient") + e[1];
                        return update(
                            op, {rate, count, e[0], gradient, subrange(e, 2, 2 + states)})[result];
                      }));
      }
    }
  };
}

Exprs adagrad(Op& op, const Step& step) {
  const Expr rate = step.rate / (step.count * op.real("decay_factor") + 1);
  const Expr squares = step.state[0] + square(step.gradient);
  return {step.x - rate * step.gradient / (sqrt(squares) + op.real("epsilon")), squares};
}

Exprs adam(Op& op, const Step& step) {
  const double alpha = op.real("alpha");
  const double beta = op.real("beta");
  const Expr mean = step.state[0] * alpha + step.gradient * (1 - alpha);
  const Expr squares = step.state[1] * beta + square(step.gradient) * (1 - beta);
  const Expr correction = sqrt(1.0 - pow(beta, step.count)) / (1.0 - pow(alpha, step.count));
  const Expr rate = select(step.count > 0, step.rate * correction, step.rate);
  const Expr x = step.x - rate * mean / (sqrt(squares) + op.real("epsilon"));
  return {x * (1 - op.real("norm_coefficient_post")), mean, squares};
}

Exprs momentum(Op& op, const Step& step) {
  const bool looks_ahead = read_choice(op, "mode", {"standard", "nesterov"}) == 1;
  const double alpha = op.real("alpha");
  const Expr push = select(step.count > 0, step.gradient * op.real("beta"), step.gradient);
  const Expr velocity = step.state[0] * alpha + push;
  const Expr direction = looks_ahead ? step.gradient + velocity * alpha : velocity;
  return {step.x - step.rate * direction, velocity};
}

const Family kTraining([](KernelTable& table) {
  table.add("NegativeLogLikelihoodLoss", {12, 13, 22}, negative_log_likelihood);
  table.add("SoftmaxCrossEntropyLoss", {12, 13}, softmax_cross_entropy);
  table.add("Adagrad", {1}, optimiser(1, adagrad), kTrainingDomain);
  table.add("Adam", {1}, optimiser(2, adam), kTrainingDomain);
  table.add("Momentum", {1}, optimiser(1, momentum), kTrainingDomain);
  table.add_unsupported("Gradient", {1}, "onnxc does not differentiate graphs", kTrainingDomain);
});

}  // namespace
}  // namespace onnxc::frontend
