#include "compiler/frontend/convolution.h"

#include <algorithm>

#include "compiler/frontend/interpolation.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/quantized.h"

namespace onnxc::frontend {
namespace {

void conv(Op& op) {
  const Tensor x = op.input(0);
  const Convolution convolution = read_convolution(op, x, op.input(1), op.input(2));
  const Tensor exact = convolve_dequantized(convolution);
  op.set_output(exact ? exact : cast(convolve(convolution), x.type()));
}

// Each axis's `output` and `pad_before` are those of the transposed convolution's result.
Window read_transposed_window(Op& op, const Shape& input, const Shape& kernel) {
  const int rank = static_cast<int>(input.size());
  Window window = read_window(op, rank, kernel);
  const std::vector<int64_t> extra = per_axis(op, "output_padding", rank, 0);
  std::vector<int64_t> wanted;
  if (op.has("output_shape")) {
    // Old exporters include the batch and the channels.
    const bool whole = std::ssize(op.integers("output_shape")) == rank + 2;
    wanted = per_axis(op, "output_shape", whole ? rank + 2 : rank, 0);
    wanted.erase(wanted.begin(), wanted.end() - rank);
  }
  const bool same =
      window.auto_pad == AutoPad::kSameUpper || window.auto_pad == AutoPad::kSameLower;
  for (int k = 0; k < rank; ++k) {
    WindowAxis& axis = window.axes[k];
    const Expr unpadded = (input[k] - 1) * axis.stride + axis.span() + extra[k];
    Expr output = unpadded - axis.pad_before - axis.pad_after;
    if (!wanted.empty() || same) {
      output = wanted.empty() ? input[k] * axis.stride : Expr(wanted[k]);
      share_padding(axis, max(unpadded - output, 0), window.auto_pad);
    }
    axis.output = as_size(output, text("the output's size on spatial axis {}", k));
  }
  return window;
}

// Output positions that are equal modulo the stride meet the same taps. So a transposed
// convolution is an ordinary one with a set of filters for each such phase, its results
// interleaved.
struct PhasedAxis {
  explicit PhasedAxis(const WindowAxis& axis) : transposed(axis) {
    plain.dilation = axis.stride == 1 ? axis.dilation : 1;
    plain.kernel = axis.stride == 1 ? axis.kernel : ceil_div(axis.span(), axis.stride);
    const Expr skipped = min(floor_div(axis.pad_before, axis.stride), plain.span() - 1);
    plain.pad_before = plain.span() - 1 - skipped;
    start = axis.pad_before - skipped * axis.stride;
    plain.output = as_size(ceil_div(axis.output + start, axis.stride), "the output's size");
  }

  // Otherwise zeros would have to stand in for some, and zero times infinity is NaN.
  bool has_every_tap() const {
    return transposed.stride == 1 ||
           (transposed.dilation == 1 && proven(eq(transposed.kernel % transposed.stride, 0)));
  }

  // How far into the transposed kernel's span a plain tap of one phase lies.
  Expr reach(Expr tap, Expr phase) const {
    return (plain.kernel - 1 - tap) * plain.dilation * transposed.stride + phase;
  }

  WindowAxis transposed;
  WindowAxis plain;
  Expr start;  // of the output, in the interleaved results
};

// `filters` is {groups, phases..., filters per group}.
Tensor phased_weights(Tensor w, const std::vector<PhasedAxis>& axes, const Shape& filters) {
  const Expr channels = w.dim(0) / filters.front();
  Shape shape = {product(filters), channels};
  for (const PhasedAxis& axis : axes) shape.push_back(axis.plain.kernel);
  return compute(shape, w.type(), [&](const Index& i) {
    const Index filter = unflatten(i[0], filters);
    Index source = {filter.front() * channels + i[1], filter.back()};
    for (size_t k = 0; k < axes.size(); ++k) {
      source.push_back(axes[k].reach(i[2 + k], filter[1 + k]) / axes[k].transposed.dilation);
    }
    return w(source);
  });
}

// The operands are those of the node, and so is the shape of the result.
Tensor transpose_by_phases(const Convolution& transposed, const std::vector<PhasedAxis>& axes,
                           const Shape& shape) {
  const Tensor w = transposed.w;
  Convolution plain{.x = transposed.x, .groups = transposed.groups};
  Shape filters = {plain.groups};
  for (const PhasedAxis& axis : axes) {
    plain.window.axes.push_back(axis.plain);
    filters.push_back(axis.transposed.stride);
  }
  filters.push_back(w.dim(1));
  plain.w = phased_weights(w, axes, filters);
  const Shape channels = {plain.groups, w.dim(1)};
  if (const Tensor bias = transposed.bias) {
    plain.bias = compute({product(filters)}, bias.type(), [&](const Index& i) {
      const Index filter = unflatten(i[0], filters);
      return bias(flatten({filter.front(), filter.back()}, channels));
    });
  }

  const Tensor phases = convolve(plain);
  return compute(shape, plain.x.type(), [&](const Index& i) {
    Index filter = unflatten(i[1], channels);
    Index pixel;
    for (size_t k = 0; k < axes.size(); ++k) {
      const Expr position = i[2 + k] + axes[k].start;
      filter.insert(filter.end() - 1, position % axes[k].transposed.stride);
      pixel.push_back(position / axes[k].transposed.stride);
    }
    return phases(joined({i[0], flatten(filter, filters)}, pixel));
  });
}

// Each pixel of x times each tap, as [N, product(filters), pixels]. `filters` is {groups, taps...,
// filters per group}. With `in_planes`, the pixels are last in memory too.
Tensor products_by_tap(const Convolution& transposed, const Shape& filters, bool in_planes) {
  const Tensor w = transposed.w;
  const Tensor x = transposed.x;
  const Expr channels = w.dim(0) / transposed.groups;
  const Tensor by_tap = compute({product(filters), channels, 1}, w.type(), [&](const Index& i) {
    const Index filter = unflatten(i[0], filters);
    return w(joined({filter.front() * channels + i[1], filter.back()},
                    subrange(filter, 1, w.rank() - 1)));
  });
  const Expr pixels = product(subrange(x.shape(), 2, x.rank()));
  const Tensor lines = reshape(x, {x.dim(0), x.dim(1), pixels});
  if (in_planes) return dense::matmul(reshape(by_tap, without(by_tap.shape(), 2)), lines);
  const WindowAxis line{.kernel = 1, .pad_before = 0, .pad_after = 0, .output = pixels};
  return convolve({lines, by_tap, {}, {.axes = {line}}, transposed.groups});
}

// The sum of term(pixel, tap) over all that fall on one position of the output.
Expr sum_of_arrivals(const Convolution& transposed, const Index& output,
                     FunctionRef<Expr(const Index&, const Index&)> term) {
  const Window& window = transposed.window;
  Shape candidates;
  for (const WindowAxis& axis : window.axes) {
    candidates.push_back(axis.dilation == 1 ? ceil_div(axis.kernel, axis.stride) : axis.kernel);
  }
  return short_sum(candidates, [&](const Index& step) {
    Index pixel;
    Index taps;
    Expr meets = boolean(true);
    for (int k = 0; k < window.rank(); ++k) {
      const WindowAxis& axis = window.axes[k];
      // By the output's phase, so that a loop over it splits there.
      const Expr phase = output[k] % axis.stride + axis.pad_before;
      const bool skips = axis.dilation == 1;
      const Expr tap = skips ? phase % axis.stride + step[k] * axis.stride : step[k];
      const Expr start = phase - tap * axis.dilation;
      meets = meets && (skips ? tap < axis.kernel : eq(floor_mod(start, axis.stride), 0));
      pixel.push_back(output[k] / axis.stride +
                      (skips ? phase / axis.stride - step[k] : floor_div(start, axis.stride)));
      taps.push_back(tap);
    }
    const Shape input = subrange(transposed.x.shape(), 2, transposed.x.rank());
    return select(meets && is_inside(pixel, input), term(pixel, taps), 0);
  });
}

// Multiplies each pixel by every tap, then adds up the products that fall on each output.
Tensor transpose_by_taps(const Convolution& transposed, const Shape& shape) {
  const Tensor x = transposed.x;
  const int rank = x.rank();
  const int64_t groups = transposed.groups;
  const Shape filters = joined(joined({groups}, transposed.window.kernel()), {transposed.w.dim(1)});
  // Too few filters to fill a vector leave that to the pixels.
  const bool in_planes =
      groups == 1 && proven(shape[1] < 8) && transposed.window.axes.back().stride <= 4;
  const bool is_depthwise = groups > 1 && proven(eq(x.dim(1), groups));
  const Tensor by_channel =
      is_depthwise
          ? channels_last(reshape(transposed.w, joined({1, shape[1]}, transposed.window.kernel())))
          : Tensor();
  const Tensor products = is_depthwise ? Tensor() : products_by_tap(transposed, filters, in_planes);
  const auto element = [&](Expr image, Expr channel, const Index& output) {
    const Index filter = unflatten(channel, {groups, filters.back()});
    const Expr total =
        sum_of_arrivals(transposed, output, [&](const Index& pixel, const Index& tap) {
          if (is_depthwise) {
            return widen(x(joined({image, filter[0]}, pixel))) *
                   by_channel(joined(joined({0}, tap), {channel}));
          }
          return products(image, flatten(joined(joined({filter[0]}, tap), {filter[1]}), filters),
                          flatten(pixel, subrange(x.shape(), 2, rank)));
        });
    return transposed.bias ? total + widen(transposed.bias(channel)) : total;
  };
  if (in_planes) {
    return compute(shape, x.type(),
                   [&](const Index& i) { return element(i[0], i[1], subrange(i, 2, rank)); });
  }
  return channels_first(
      compute(joined(without(shape, 1), {shape[1]}), x.type(),
              [&](const Index& i) { return element(i[0], i.back(), subrange(i, 1, rank - 1)); }));
}

void conv_transpose(Op& op) {
  const Tensor x = op.input(0);
  const Tensor w = widen(op.input(1));
  const Shape input = spatial_shape(x, "X");
  require_rank(w, x.rank(), "W");
  const int64_t groups = read_groups(op);
  require_equal(x.dim(1), w.dim(0), "the number of input channels");
  require(eq(w.dim(0) % groups, 0), "{} channels cannot be split into {} groups",
          {w.dim(0), groups});
  const Window window = read_transposed_window(op, input, spatial_shape(w, "W"));
  const Convolution transposed{x, w, op.input(2), window, groups};
  const Shape shape = joined({x.dim(0), w.dim(1) * groups}, window.output());
  if (transposed.bias) require_shape(transposed.bias, {shape[1]}, "B");
  const std::vector<PhasedAxis> axes(window.axes.begin(), window.axes.end());
  op.set_output(std::ranges::all_of(axes, &PhasedAxis::has_every_tap)
                    ? transpose_by_phases(transposed, axes, shape)
                    : transpose_by_taps(transposed, shape));
}

// x[image, channel] at a fractional position, by linear interpolation with zeros outside.
Expr sample_linearly(Tensor x, const Index& index, const Exprs& position) {
  const int axis = static_cast<int>(index.size());
  if (axis == x.rank()) {
    const Expr inside = is_inside(subrange(index, 2, axis), subrange(x.shape(), 2, axis));
    return select(inside, x(index), 0);
  }
  const Expr exact = position[axis - 2];
  const Expr near = clamp(exact, -2, cast(x.dim(axis) + 1, exact.type()));
  const Expr below = cast(floor(near), kInt64);
  const Expr fraction = near - floor(near);
  return sample_linearly(x, joined(index, {below}), position) * (1 - fraction) +
         sample_linearly(x, joined(index, {below + 1}), position) * fraction;
}

void deform_conv(Op& op) {
  constexpr int kMaxRank = 6;  // a sample reads 2^rank elements
  const Tensor x = widen(op.input(0));
  const Tensor offset = widen(op.input(2));
  const Tensor mask = op.input(4);
  Convolution convolution = read_convolution(op, x, op.input(1), op.input(3));
  const Window window = convolution.window;
  if (window.rank() > kMaxRank) {
    refuse("X has {} spatial axes, expected at most {}", window.rank(), kMaxRank);
  }
  const int64_t offset_groups = read_groups(op, "offset_group");
  require(eq(x.dim(1) % offset_groups, 0), "{} channels cannot be split into {} offset groups",
          {x.dim(1), offset_groups});
  const Expr taps = product(window.kernel());
  const auto per_pixel = [&](Expr count) { return joined({x.dim(0), count}, window.output()); };
  require_shape(offset, per_pixel(taps * offset_groups * window.rank()), "offset");
  if (mask) require_shape(mask, per_pixel(taps * offset_groups), "mask");

  // With each tap's sample as a channel of its own, the convolution is pointwise.
  convolution.x = compute(per_pixel(x.dim(1) * taps), x.type(), [&](const Index& i) {
    const Expr channel = i[1] / taps;
    const Expr tap = i[1] % taps;
    const Expr slot = channel / (x.dim(1) / offset_groups) * taps + tap;
    Exprs position = window.position(subrange(i, 2, x.rank()), unflatten(tap, window.kernel()));
    for (int k = 0; k < window.rank(); ++k) {
      position[k] = cast(position[k], x.type()) + offset(with(i, 1, slot * window.rank() + k));
    }
    const Expr sample = sample_linearly(x, {i[0], channel}, position);
    return mask ? sample * widen(mask(with(i, 1, slot))) : sample;
  });
  const Tensor w = convolution.w;
  convolution.w = reshape(w, joined({w.dim(0), w.dim(1) * taps}, Shape(window.rank(), 1)));
  for (WindowAxis& axis : convolution.window.axes) {
    axis = {.kernel = 1, .pad_before = 0, .pad_after = 0, .output = axis.output};
  }
  op.set_output(cast(convolve(convolution), w.type()));
}

// ONNX's function for this operator needs a fixed number of channels.
void causal_conv_with_state(Op& op) {
  const Tensor x = op.input(0);
  const Tensor w = op.input(1);
  const Tensor bias = op.input(2);
  require_rank(x, 3, "input");
  require_shape(w, {x.dim(1), 1, w.dim(-1)}, "weight");
  if (bias) require_shape(bias, {x.dim(1)}, "bias");
  const Shape state = with(x.shape(), 2, as_size(w.dim(2) - 1, "the length of the state"));
  const Tensor past = op.has_input(3) ? op.input(3) : full(state, x.type(), zero_of(x.type()));
  require_shape(past, state, "past_state");
  const bool is_gated = read_choice(op, "activation", {"none", "silu", "swish"}) != 0;

  const Tensor history = concat({past, x}, 2);
  op.set_output(0, compute(x.shape(), x.type(), [&](const Index& i) {
                  Expr y = sum({w.dim(2)}, [&](const Index& tap) {
                    return history(i[0], i[1], i[2] + tap[0]) * w(i[1], 0, tap[0]);
                  });
                  if (bias) y = y + bias(i[1]);
                  return is_gated ? y * sigmoid(y) : y;
                }));
  op.set_output(1, slice(history, 2, x.dim(2), state[2]));
}

const Family kConvolution([](KernelTable& table) {
  table.add("Conv", {1, 11, 22}, conv);
  table.add("ConvTranspose", {1, 11, 22}, conv_transpose);
  table.add("DeformConv", {19, 22}, deform_conv);
  table.add("CausalConvWithState", {27}, causal_conv_with_state);
});

}  // namespace
}  // namespace onnxc::frontend
