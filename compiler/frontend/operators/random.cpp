// Random operators. Each element is a function of a key and its own position, so the numbers drawn
// do not depend on the target or the number of threads.

#include <bit>
#include <numbers>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/operators/statistics.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

// A node with a seed draws the same numbers each time it runs; any other draws new ones.
Expr random_key(Op& op) {
  if (op.has("seed")) {
    const bool is_integral = op.type() == "Dropout";
    const int64_t seed = is_integral ? op.integer("seed") : std::bit_cast<int64_t>(op.real("seed"));
    return cast(seed, kUInt64);
  }
  CallBuilder call("random", "next_seed");
  call.varies_by_call();
  const Expr key = call.scalar_output("seed", new_symbol(kUInt64, "seed"));
  call.finish();
  return key;
}

// Uniform in the open interval (0, 1), as a float32 or float64.
Expr uniform(Expr key, Expr position, Type type) {
  const int digits = type == kFloat64 ? 52 : 23;
  const Expr bits = apply(Primitive::kRandomBits, key, cast(position, kUInt64));
  const Expr step = cast(apply(Primitive::kShiftRight, bits, 64 - digits), type);
  return (step + 0.5) / static_cast<double>(int64_t{1} << digits);
}

using Distribution = Expr (*)(Op& op, Expr key, Expr position, Type type);

Expr uniform_between(Op& op, Expr key, Expr position, Type type) {
  return uniform(key, position, type) * (op.real("high") - op.real("low")) + op.real("low");
}

// The Box-Muller transform.
Expr normal(Op& op, Expr key, Expr position, Type type) {
  const Expr radius = sqrt(log(uniform(key, position * 2, type)) * -2.0);
  const Expr angle = uniform(key, position * 2 + 1, type) * (2 * std::numbers::pi);
  return radius * cos(angle) * op.real("scale") + op.real("mean");
}

void draw(Op& op, Distribution distribution, const Shape& shape, Type type) {
  if (!is_float(type)) refuse("the output would be {}, expected a float type", type);
  const Expr key = random_key(op);
  op.set_output(compute(shape, type, [&](const Index& i) {
    return distribution(op, key, flatten(i, shape), arithmetic_type(type));
  }));
}

Type dtype_or_input_type(Op& op) {
  return op.has("dtype") ? op.element_type("dtype") : op.input(0).type();
}

Lowering shaped(Distribution distribution) {
  return [=](Op& op) {
    const Shape shape = as_shape(to_exprs(op.integers("shape")), "shape");
    draw(op, distribution, shape, op.element_type("dtype"));
  };
}

Lowering like_input(Distribution distribution) {
  return [=](Op& op) { draw(op, distribution, op.input(0).shape(), dtype_or_input_type(op)); };
}

void bernoulli(Op& op) {
  const Tensor probabilities = widen(op.input(0));
  const Type type = dtype_or_input_type(op);
  if (type == kString) refuse("dtype is string, expected a number or bool");
  const Expr key = random_key(op);
  op.set_output(compute(probabilities.shape(), type, [&](const Index& i) {
    return uniform(key, flatten(i, probabilities.shape()), probabilities.type()) < probabilities(i);
  }));
}

// The largest of the logits plus Gumbel noise is a sample of their softmax.
void multinomial(Op& op) {
  const Tensor logits = widen(op.input(0));
  require_rank(logits, 2, "the input");
  require(logits.dim(1) > 0, "there are no classes to draw from");
  const Type type = op.element_type("dtype");
  if (type != kInt32 && type != kInt64) refuse("dtype is {}, expected int32 or int64", type);
  const Shape shape =
      inserted(logits.shape(), 1, as_size(op.integer("sample_size"), "sample_size"));
  const Expr key = random_key(op);
  const Tensor scores = compute(shape, logits.type(), [&](const Index& i) {
    return logits(i[0], i[2]) - log(-log(uniform(key, flatten(i, shape), logits.type())));
  });
  const Tensor classes = position_of_extreme(Primitive::kMax, scores, 2, false);
  op.set_output(reshape(cast(classes, type), without(shape, 2)));
}

Expr training_mode(Op& op) {
  if (op.version() < 7) return boolean(!op.flag("is_test"));
  return op.has_input(2) ? only_element(op.input(2), "training_mode") : boolean(false);
}

void dropout(Op& op) {
  const Tensor x = op.input(0);
  const Type mask_type = op.version() < 10 ? x.type() : kBool;
  const Type type = arithmetic_type(x.type());
  const Expr training = training_mode(op);
  const Expr given =
      op.has_input(1) ? only_element(op.input(1), "ratio") : op.real_or("ratio", 0.5);
  const Expr ratio = select(training, cast(given, type), zero_of(type));
  if (ratio.as_real() == 0) {
    op.has_no_effect("seed");
    op.set_output(0, x);
    op.set_output(1, full(x.shape(), mask_type, boolean(true)));
    return;
  }
  if (const auto known = ratio.as_real(); known && !(*known >= 0 && *known < 1)) {
    refuse("ratio is {}, expected it in [0, 1)", *known);
  }
  const Expr key = random_key(op);
  const Tensor kept = compute(x.shape(), kBool, [&](const Index& i) {
    return uniform(key, flatten(i, x.shape()), type) >= ratio;
  });
  op.set_output(0, map(x, kept, x.type(), [&](Expr element, Expr is_kept) {
                  return select(is_kept, element / (1.0 - ratio), zero_of(type));
                }));
  op.set_output(1, cast(kept, mask_type));
}

const Family kRandom([](KernelTable& table) {
  table.add("RandomUniform", {1, 22}, shaped(uniform_between));
  table.add("RandomNormal", {1, 22}, shaped(normal));
  table.add("RandomUniformLike", {1, 22}, like_input(uniform_between));
  table.add("RandomNormalLike", {1, 22}, like_input(normal));
  table.add("Bernoulli", {15, 22}, bernoulli);
  table.add("Multinomial", {7, 22}, multinomial);
  table.add("Dropout", {1, 6, 7, 10, 12, 13, 22}, dropout);
});

}  // namespace
}  // namespace onnxc::frontend
