#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/operators/statistics.h"
#include "compiler/frontend/parameters.h"
#include "compiler/ir/patterns.h"

namespace onnxc::frontend {
namespace {

void require_channels(Tensor x) {
  if (x.rank() < 2) refuse("the input has rank {}, expected at least 2", x.rank());
}

// Statistics are never less precise than float32 or the input, whatever stash_type asks for.
Tensor stashed_input(Op& op) {
  const bool asks_for_double = op.integer_or("stash_type", 0) == static_cast<int64_t>(kFloat64);
  return asks_for_double ? cast(op.input(0), kFloat64) : widen(op.input(0));
}

Tensor inverse_deviation(Op& op, Tensor variance) {
  const double epsilon = op.real("epsilon");
  return map(variance, variance.type(), [&](Expr v) { return 1.0 / sqrt(v + epsilon); });
}

// x * inverse * scale + bias, each broadcast to x. The bias may be null.
Tensor rescale(Tensor x, Tensor inverse, Tensor scale, Tensor bias, Type type) {
  require_broadcast(scale.shape(), x.shape(), "the scale");
  if (bias) require_broadcast(bias.shape(), x.shape(), "the bias");
  return compute(x.shape(), type, [&](const Index& i) {
    const auto at = [&](Tensor part) { return cast(broadcast_load(part, i, x.shape()), x.type()); };
    const Expr scaled = x(i) * at(inverse) * at(scale);
    return bias ? scaled + at(bias) : scaled;
  });
}

// A vector with an element for each channel of x, shaped to broadcast to x.
Tensor per_channel(Tensor vector, Tensor x, const std::string& name) {
  require_shape(vector, {x.dim(1)}, name);
  return reshape(vector, with(Shape(x.rank(), 1), 1, x.dim(1)));
}

bool is_training(Op& op) {
  if (op.version() >= 14) return op.flag("training_mode");
  if (op.version() >= 7) return op.has_output(1) || op.has_output(2);
  return !op.flag("is_test");
}

// Sets the statistics that training reports, and returns those of the batch.
std::pair<Tensor, Tensor> train(Op& op, Tensor x, const Shape& features) {
  AxisFlags reduced = flag_axes_from(x.rank(), 1 + static_cast<int>(features.size()));
  reduced[0] = boolean(true);
  const Moments moments = moments_of(x, reduced);
  const Tensor current[] = {reshape(moments.mean, features), reshape(moments.variance, features)};
  const double momentum = op.real("momentum");
  for (const int k : {0, 1}) {
    const Tensor running = op.input(3 + k);
    const auto blend = [&](Expr before, Expr now) {
      return cast(before, now.type()) * momentum + now * (1 - momentum);
    };
    op.set_output(1 + k, map(running, current[k], running.type(), blend));
    if (op.has_output(3 + k)) op.set_output(3 + k, cast(current[k], x.type()));
  }
  return {current[0], current[1]};
}

void batch_normalization(Op& op) {
  const Tensor input = op.input(0);
  if (input.rank() == 0) refuse("X is a scalar");
  const Tensor x = input.rank() == 1 ? reshape(input, {input.dim(0), 1}) : input;
  const bool spatial = op.integer_or("spatial", 1) != 0 || op.input(1).rank() == 1;
  const Shape features = subrange(x.shape(), 1, spatial ? 2 : x.rank());
  const char* const names[] = {"X", "scale", "B", "the mean", "the variance"};
  for (int k = 1; k < 5; ++k) require_shape(op.input(k), features, names[k]);

  const Type type = arithmetic_type(x.type());
  Tensor mean = cast(op.input(3), type);
  Tensor variance = cast(op.input(4), type);
  if (is_training(op)) {
    std::tie(mean, variance) = train(op, x, features);
  } else {
    op.has_no_effect("momentum");
    for (int k = 1; k < op.output_count(); ++k) {
      if (op.has_output(k)) refuse("output {} exists only in training mode", k);
    }
  }
  // One multiply-add for each element, which a preceding convolution can take into its weights.
  const Tensor factor = map(cast(op.input(1), type), inverse_deviation(op, variance), type,
                            [](Expr scale, Expr inverse) { return scale * inverse; });
  const Tensor shift = map({cast(op.input(2), type), mean, factor}, type,
                           [](const Exprs& e) { return e[0] - e[1] * e[2]; });
  const Tensor y = compute(x.shape(), x.type(), [&](const Index& i) {
    const Index feature = subrange(i, 1, 1 + factor.rank());
    return x(i) * factor(feature) + shift(feature);
  });
  op.set_output(reshape(y, input.shape()));
}

// Exporters spell a group norm as the instance norm of an image that is reshaped to [batch, groups,
// rest]. This gives `rest` its axes back, so that the image can stay channels-last on a GPU.
Tensor with_image_axes(Tensor x) {
  const Compute* view = x.rank() == 3 && !x->constant ? compute_of(x.value()) : nullptr;
  if (Program::current().options.target != Target::kCuda || !view || !is_view(*view)) return x;
  const Tensor image = view->body->value;
  if (image.rank() < 3 || x.dim(1).as_integer().value_or(0) < 1) return x;
  const Shape rest =
      inserted(subrange(image.shape(), 2, image.rank()), 0, floor_div(image.dim(1), x.dim(1)));
  return product(rest) == x.dim(2) ? reshape(x, joined({x.dim(0), x.dim(1)}, rest)) : x;
}

void instance_normalization(Op& op) {
  require_channels(op.input(0));
  const Tensor x = with_image_axes(op.input(0));
  const Tensor scale = per_channel(op.input(1), x, "scale");
  const Tensor bias = per_channel(op.input(2), x, "B");
  const Moments moments = moments_of(x, flag_axes_from(x.rank(), 2));
  const Tensor y =
      rescale(moments.deviations, inverse_deviation(op, moments.variance), scale, bias, x.type());
  op.set_output(reshape(y, op.input(0).shape()));
}

void group_normalization(Op& op) {
  const Tensor x = stashed_input(op);
  require_channels(x);
  const int64_t groups = op.integer("num_groups");
  if (groups < 1) refuse("num_groups is {}, expected at least 1", groups);
  require(eq(x.dim(1) % groups, 0), "{} channels do not split into {} groups", {x.dim(1), groups});
  const Shape channels = {groups, x.dim(1) / groups};
  const Tensor grouped =
      reshape(x, joined(inserted(channels, 0, x.dim(0)), subrange(x.shape(), 2, x.rank())));
  // Version 18 scales each group, and later ones each channel.
  const auto parameter = [&](int position, const std::string& name) {
    const Shape shape = with(channels, 1, op.version() == 18 ? 1 : channels[1]);
    require_shape(op.input(position), {op.version() == 18 ? Expr(groups) : x.dim(1)}, name);
    return reshape(op.input(position), joined(shape, Shape(x.rank() - 2, 1)));
  };
  const Tensor scale = parameter(1, "scale");
  const Tensor bias = parameter(2, "bias");
  const Moments moments = moments_of(grouped, flag_axes_from(grouped.rank(), 2));
  const Tensor y = rescale(moments.deviations, inverse_deviation(op, moments.variance), scale, bias,
                           op.input(0).type());
  op.set_output(reshape(y, x.shape()));
}

AxisFlags trailing_axes(Op& op, int rank) {
  const int64_t axis = op.integer("axis");
  return flag_axes_from(rank, axis == rank ? rank : normalize_axis(axis, rank));
}

void layer_normalization(Op& op) {
  const Tensor x = stashed_input(op);
  const Moments moments = moments_of(x, trailing_axes(op, x.rank()));
  const Tensor inverse = inverse_deviation(op, moments.variance);
  op.set_output(rescale(moments.deviations, inverse, op.input(1), op.input(2), op.input(0).type()));
  const Type stash_type = op.element_type("stash_type");
  if (!is_float(stash_type)) refuse("stash_type is {}, expected a float type", stash_type);
  op.set_output(1, cast(moments.mean, stash_type));
  op.set_output(2, cast(inverse, stash_type));
}

void rms_normalization(Op& op) {
  const Tensor x = stashed_input(op);
  const Tensor inverse = inverse_deviation(op, mean_of(squares_of(x), trailing_axes(op, x.rank())));
  op.set_output(rescale(x, inverse, op.input(1), nullptr, op.input(1).type()));
}

void mean_variance_normalization(Op& op) {
  constexpr double kEpsilon = 1e-9;  // as in the operator's function body
  const Tensor x = op.input(0);
  const std::vector<int64_t> axes = op.integers("axes");
  const Moments moments =
      moments_of(x, axes.empty() ? flag_axes_from(x.rank(), 0) : flag_axes(x.rank(), axes));
  const Tensor y = map_with(
      moments.deviations, moments.variance,
      [&](Expr deviation, Expr variance) { return deviation / (sqrt(variance) + kEpsilon); });
  op.set_output(cast(y, x.type()));
}

void lp_normalization(Op& op) {
  const Tensor x = op.input(0);
  const int64_t p = op.integer("p");
  if (p != 1 && p != 2) refuse("p is {}, expected 1 or 2", p);
  const Tensor terms =
      map(x, arithmetic_type(x.type()), [&](Expr e) { return p == 1 ? abs(e) : square(e); });
  const Tensor totals =
      reduce_axes(Primitive::kAdd, terms, flag_axes(x.rank(), {op.integer("axis")}));
  const Tensor y = map_with(x, totals, [&](Expr element, Expr total) {
    return select(eq(total, 0), total, element / (p == 1 ? total : sqrt(total)));
  });
  op.set_output(cast(y, x.type()));
}

void local_response_normalization(Op& op) {
  const Tensor x = op.input(0);
  require_channels(x);
  const int64_t size = op.integer("size");
  if (size < 1 || size > kMaxSize) refuse("size is {}, expected a positive size", size);
  const Type type = arithmetic_type(x.type());
  const Tensor totals = compute(x.shape(), type, [&](const Index& i) {
    return sum({size}, [&](const Index& k) {
      const Expr channel = i[1] + k[0] - (size - 1) / 2;
      return select(channel >= 0 && channel < x.dim(1), square(x(with(i, 1, channel))),
                    zero_of(type));
    });
  });
  op.set_output(map(x, totals, x.type(), [&](Expr element, Expr total) {
    const double weight = op.real("alpha") / static_cast<double>(size);
    return element / power(total * weight + op.real("bias"), op.real("beta"));
  }));
}

const Family kNormalization([](KernelTable& table) {
  table.add("BatchNormalization", {1, 6, 7, 9, 14, 15}, batch_normalization);
  table.add("InstanceNormalization", {1, 6, 22}, instance_normalization);
  table.add("GroupNormalization", {18, 21}, group_normalization);
  table.add("LayerNormalization", {17}, layer_normalization);
  table.add("RMSNormalization", {23}, rms_normalization);
  table.add("MeanVarianceNormalization", {9, 13}, mean_variance_normalization);
  table.add("LpNormalization", {1, 22}, lp_normalization);
  table.add("LRN", {1, 13}, local_response_normalization);
});

}  // namespace
}  // namespace onnxc::frontend
