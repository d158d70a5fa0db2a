// Resize and Upsample, one axis at a time. Each axis gets small tables of positions and weights, so
// that the pass over the data does no coordinate arithmetic.

#include <algorithm>
#include <cmath>

#include "compiler/frontend/interpolation.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/padding.h"
#include "compiler/frontend/parameters.h"
#include "compiler/ir/rewrite.h"

namespace onnxc::frontend {
namespace {

enum class Coordinates {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kHalfPixelForNearest,
  kCropAndResize,
};

// kByDirection, before opset 11, is floor when enlarging and ceil when shrinking.
enum class Rounding { kHalfDown, kHalfUp, kFloor, kCeil, kByDirection };

enum class AspectRatio { kStretch, kNotLarger, kNotSmaller };

struct Method {
  Filter filter;
  Coordinates coordinates = Coordinates::kAsymmetric;
  Rounding rounding = Rounding::kByDirection;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation_value = 0;
};

Expr real(Expr value) { return cast(value, kFloat64); }

struct ResizedAxis {
  int axis = 0;
  Expr input;
  Expr output;
  // The scale is kept as a fraction, so that a coordinate which should be a tie is exactly one.
  Expr numerator = 1.0;
  Expr denominator = 1.0;
  Expr exact_output;  // before it is rounded to a size
  Expr roi_start = 0.0;
  Expr roi_end = 1.0;

  Expr scale() const { return numerator / denominator; }
  Expr unscale(Expr coordinate) const { return coordinate * denominator / numerator; }
  std::optional<int64_t> whole_scale() const {
    const std::optional<double> value = scale().as_real();
    if (!value || *value < 1 || *value > INT16_MAX || *value != std::floor(*value)) return {};
    return static_cast<int64_t>(*value);
  }
};

Method read_method(Op& op) {
  Method method;
  if (op.version() < 11) {
    const char* linear = op.version() == 1 ? "bilinear" : "linear";
    method.filter.kind = read_enum<Interpolation>(op, "mode", {"nearest", linear});
    return method;
  }
  method.filter = {read_enum<Interpolation>(op, "mode", {"nearest", "linear", "cubic"}),
                   op.real("cubic_coeff_a")};
  method.coordinates = read_enum<Coordinates>(
      op, "coordinate_transformation_mode",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  method.rounding = read_enum<Rounding>(
      op, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.antialias = op.flag("antialias");
  method.exclude_outside = op.flag("exclude_outside");
  method.extrapolation_value = op.real("extrapolation_value");
  return method;
}

// Exporters pass an empty tensor for an input that they do not use.
Exprs read_if_given(Op& op, int position, Type type, int length) {
  Exprs values = op.has_input(position) ? read(with_length(op.input(position), length)) : Exprs{};
  for (Expr& value : values) value = cast(value, type);
  return values;
}

Exprs read_scales(Op& op, int length) {
  if (op.version() == 1) return {1.0, 1.0, op.real("height_scale"), op.real("width_scale")};
  if (op.version() > 7) return read_if_given(op, op.version() < 11 ? 1 : 2, kFloat64, length);
  Exprs scales;
  for (const double scale : op.reals("scales")) scales.push_back(scale);
  return scales;
}

std::vector<ResizedAxis> listed_axes(Op& op, Tensor x) {
  const AxisList listed = op.has("axes") ? AxisList(to_exprs(op.integers("axes")), x.rank())
                                         : AxisList::first(x.rank(), x.rank());
  std::vector<ResizedAxis> axes;
  for (const Expr position : listed.axes()) {
    const int axis = static_cast<int>(*position.as_integer());
    axes.push_back({.axis = axis, .input = x.dim(axis)});
  }
  return axes;
}

Expr size_from_real(Expr size) {
  require(size >= 0 && size <= static_cast<double>(kMaxSize), "an output size is out of range");
  return as_size(cast(size, kInt64), "an output size");
}

void apply_scale(ResizedAxis& axis, Expr scale) {
  require(scale > 0, "the scale of axis {} is not positive", {axis.axis});
  axis.numerator = scale;
  const Expr fraction = axis.roi_end - axis.roi_start;
  axis.exact_output = real(axis.input) * fraction * scale;
  if (axis.whole_scale() && fraction.as_real() == 1) {
    axis.output = axis.input * *axis.whole_scale();
    return;
  }
  // Like ONNX's shape inference, round the product to float32, so that 10 times 0.7f is 7.
  constexpr double kExactInFloat32 = 1 << 24;
  const Expr exact = axis.exact_output;
  axis.output = size_from_real(select(exact < kExactInFloat32, real(cast(exact, kFloat32)), exact));
}

void apply_sizes(std::vector<ResizedAxis>& axes, const Shape& sizes, AspectRatio policy) {
  Expr shared_scale;
  for (size_t k = 0; k < axes.size(); ++k) {
    ResizedAxis& axis = axes[k];
    axis.output = sizes[k];
    axis.exact_output = real(sizes[k]);
    if (axis.output != axis.input) {
      axis.numerator = real(axis.output);
      axis.denominator = real(axis.input);
    }
    const Primitive choose = policy == AspectRatio::kNotLarger ? Primitive::kMin : Primitive::kMax;
    shared_scale = k == 0 ? axis.scale() : apply(choose, shared_scale, axis.scale());
  }
  if (policy == AspectRatio::kStretch) return;
  for (ResizedAxis& axis : axes) {
    axis.numerator = shared_scale;
    axis.denominator = 1.0;
    axis.exact_output = shared_scale * real(axis.input);
    axis.output = size_from_real(axis.exact_output + 0.5);
  }
}

std::vector<ResizedAxis> read_resized_axes(Op& op, const Method& method) {
  std::vector<ResizedAxis> axes = listed_axes(op, op.input(0));
  const int count = static_cast<int>(axes.size());
  if (method.coordinates == Coordinates::kCropAndResize) {
    const Exprs roi = read_if_given(op, 1, kFloat64, 2 * count);
    require_length(roi, 2 * count, "roi");
    for (int k = 0; k < count; ++k) {
      axes[k].roi_start = roi[k];
      axes[k].roi_end = roi[count + k];
    }
  }
  const AspectRatio policy = op.version() < 18
                                 ? AspectRatio::kStretch
                                 : read_enum<AspectRatio>(op, "keep_aspect_ratio_policy",
                                                          {"stretch", "not_larger", "not_smaller"});
  const Exprs sizes = read_if_given(op, 3, kInt64, count);
  const Exprs scales = read_scales(op, sizes.empty() ? count : 0);
  if (scales.empty() == sizes.empty()) refuse("exactly one of scales and sizes must be given");
  if (sizes.empty()) {
    require_length(scales, count, "scales");
    for (int k = 0; k < count; ++k) apply_scale(axes[k], scales[k]);
  } else {
    require_length(sizes, count, "sizes");
    apply_sizes(axes, as_shape(sizes, "sizes"), policy);
  }
  return axes;
}

// Where an output position lies in the input.
Expr source_of(Expr position, const ResizedAxis& axis, Coordinates coordinates) {
  const Expr x = real(position);
  const Expr last = real(axis.input - 1);
  const Expr centred = axis.unscale(x + 0.5) - 0.5;
  const Expr between_corners = x * last / (axis.exact_output - 1);
  switch (coordinates) {
    case Coordinates::kHalfPixel: return centred;
    case Coordinates::kHalfPixelSymmetric:
      return real(axis.input) / 2 * (1 - real(axis.output) / axis.exact_output) + centred;
    case Coordinates::kPytorchHalfPixel: return select(axis.output > 1, centred, 0);
    case Coordinates::kAlignCorners: return select(axis.output > 1, between_corners, 0);
    case Coordinates::kAsymmetric: return axis.unscale(x);
    case Coordinates::kHalfPixelForNearest: return axis.unscale(x + 0.5);
    case Coordinates::kCropAndResize:
      return axis.roi_start * last +
             (axis.roi_end - axis.roi_start) * select(axis.output > 1, between_corners, last / 2);
  }
  internal_error("unknown coordinate transformation");
}

bool is_unchanged(const ResizedAxis& axis, const Method& method) {
  const bool is_shifted =
      method.coordinates == Coordinates::kHalfPixelForNearest &&
      (method.filter.kind != Interpolation::kNearest || method.rounding == Rounding::kHalfUp ||
       method.rounding == Rounding::kCeil);
  return axis.whole_scale() == 1 && axis.output == axis.input && !is_shifted &&
         axis.roi_start.as_real() == 0 && axis.roi_end.as_real() == 1;
}

// Whether nearest sampling at a whole scale just repeats each element.
bool repeats_elements(const Method& method) {
  using enum Coordinates;
  if (method.coordinates == kAsymmetric || method.coordinates == kHalfPixelForNearest) {
    return method.rounding == Rounding::kFloor || method.rounding == Rounding::kByDirection;
  }
  return method.coordinates != kAlignCorners && method.coordinates != kCropAndResize &&
         (method.rounding == Rounding::kHalfDown || method.rounding == Rounding::kHalfUp);
}

Expr round_source(Expr source, const ResizedAxis& axis, Rounding rounding) {
  switch (rounding) {
    case Rounding::kHalfDown: return ceil(source - 0.5);
    case Rounding::kHalfUp: return source + 0.5;
    case Rounding::kFloor: return source;
    case Rounding::kCeil: return ceil(source);
    case Rounding::kByDirection: return select(axis.scale() < 1, ceil(source), source);
  }
  internal_error("unknown rounding");
}

Tensor take_nearest(Tensor x, const ResizedAxis& axis, const Method& method) {
  const int k = axis.axis;
  const Shape shape = with(x.shape(), k, axis.output);
  if (axis.whole_scale() && repeats_elements(method)) {
    return reshape(compute(inserted(x.shape(), k + 1, *axis.whole_scale()), x.type(),
                           [&](const Index& i) { return x(without(i, k + 1)); }),
                   shape);
  }
  const Tensor positions = compute({axis.output}, kInt64, [&](const Index& i) {
    const Expr source = source_of(i[0], axis, method.coordinates);
    return clamp(floor_position(round_source(source, axis, method.rounding)), 0, axis.input - 1);
  });
  return compute(shape, x.type(), [&](const Index& i) { return x(with(i, k, positions(i[k]))); });
}

// Doubling or quadrupling the last axis blends each element with a neighbour, at fixed weights.
// That needs no table of positions, so it runs in vector lanes. Null for anything else.
Tensor blend_neighbours(Tensor x, const ResizedAxis& axis, const Method& method) {
  const int k = axis.axis;
  const int64_t scale = axis.whole_scale().value_or(0);
  const bool is_centred = method.coordinates == Coordinates::kHalfPixel ||
                          method.coordinates == Coordinates::kPytorchHalfPixel;
  if (k + 1 != x.rank() || (scale != 2 && scale != 4) || !is_centred || method.antialias ||
      method.exclude_outside || method.filter.kind != Interpolation::kLinear) {
    return {};
  }
  const Tensor phases = compute(joined(x.shape(), {scale}), x.type(), [&](const Index& i) {
    Exprs shares;
    for (int64_t phase = 0; phase < scale; ++phase) {
      const double distance = std::abs(static_cast<double>(2 * phase + 1 - scale) / 2);
      shares.push_back(cast(Expr(distance / static_cast<double>(scale)), x.type()));
    }
    const Index own = without(i, k + 1);
    const Expr share = pick(shares, i.back());
    const Expr neighbour = i[k] - 1 + 2 * floor_div(i.back(), scale / 2);
    return (1 - share) * x(own) +
           share * x(with(own, k, fold_position(neighbour, axis.input, Border::kEdge)));
  });
  return reshape(phases, with(x.shape(), k, axis.output));
}

Tensor interpolate(Tensor x, const ResizedAxis& axis, const Method& method) {
  if (const Tensor blended = blend_neighbours(x, axis, method)) return blended;
  const Expr squeeze = method.antialias ? min(axis.scale(), 1) : 1.0;
  Expr reach = method.filter.radius();
  if (method.antialias) {
    // The limit matters only for an empty output, whose scale may be 0.
    const Expr widened = cast(ceil(real(reach) / squeeze), kInt64);
    reach = as_size(clamp(widened, 1, 4 * axis.input + 2), "the width of the filter");
  }
  const Shape table = {2 * reach, axis.output};
  const auto source = [&](const Index& i) { return source_of(i[1], axis, method.coordinates); };
  const auto position = [&](const Index& i) {
    return floor_position(source(i)) - reach + 1 + i[0];
  };
  const Tensor positions =
      compute(table, kInt64, [&](const Index& i) { return clamp(position(i), 0, axis.input - 1); });
  Tensor weights = compute(table, kFloat64, [&](const Index& i) {
    const Expr weight = method.filter.weight((real(position(i)) - source(i)) * squeeze);
    if (!method.exclude_outside) return weight;
    return select(position(i) >= 0 && position(i) < axis.input, weight, 0);
  });
  if (method.antialias || method.exclude_outside) {
    const Tensor totals = reduce_axes(Primitive::kAdd, weights, std::vector<int>{0});
    weights = map(weights, totals, kFloat64,
                  [](Expr weight, Expr total) { return select(eq(total, 0), 0, weight / total); });
  }
  weights = cast(weights, x.type());
  const int k = axis.axis;
  return compute(with(x.shape(), k, axis.output), x.type(), [&](const Index& i) {
    return weighted_sum({table[0]}, [&](const Index& tap) {
      return Tap{weights(tap[0], i[k]), x(with(i, k, positions(tap[0], i[k])))};
    });
  });
}

Tensor extrapolate(Tensor y, const std::vector<ResizedAxis>& axes, const Method& method) {
  const Expr outside =
      y.type() == kString ? zero_of(kString) : cast(Expr(method.extrapolation_value), y.type());
  return compute(y.shape(), y.type(), [&](const Index& i) {
    Expr inside = boolean(true);
    for (const ResizedAxis& axis : axes) {
      const Expr source = source_of(i[axis.axis], axis, method.coordinates);
      inside = inside && source >= 0 && source <= real(axis.input - 1);
    }
    return select(inside, y(i), outside);
  });
}

// Shrinking first, and enlarging from the last axis, lets the gathers along the last axis run on
// the least data.
void order_passes(std::vector<ResizedAxis>& axes) {
  std::ranges::sort(axes, {}, [](const ResizedAxis& axis) {
    const bool grows = estimate(axis.output) > estimate(axis.input);
    return std::pair(grows, grows ? -axis.axis : axis.axis);
  });
}

void resize(Op& op) {
  const Tensor x = op.input(0);
  const Method method = read_method(op);
  std::vector<ResizedAxis> axes = read_resized_axes(op, method);
  std::erase_if(axes, [&](const ResizedAxis& axis) { return is_unchanged(axis, method); });
  order_passes(axes);
  const bool nearest = method.filter.kind == Interpolation::kNearest;
  Tensor y = nearest ? x : cast(x, interpolation_type(x.type()));
  for (const ResizedAxis& axis : axes) {
    require(axis.input > 0 || eq(axis.output, 0), "cannot enlarge the empty axis {}", {axis.axis});
    y = nearest ? take_nearest(y, axis, method) : interpolate(y, axis, method);
  }
  if (!nearest) y = from_interpolated(y, x.type());
  op.set_output(method.coordinates == Coordinates::kCropAndResize ? extrapolate(y, axes, method)
                                                                  : y);
}

const Family kResize([](KernelTable& table) {
  table.add("Resize", {10, 11, 13, 18, 19}, resize);
  table.add("Upsample", {1, 7, 9, 10}, resize);
});

}  // namespace
}  // namespace onnxc::frontend
