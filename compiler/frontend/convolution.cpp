#include "compiler/frontend/convolution.h"

#include <numeric>

namespace onnxc::frontend {
namespace {

// x[N * outer windows, H, W, C * outer taps], where `outer` slides over the leading spatial axes.
Tensor unroll_input(Tensor x, const Window& outer, Expr padding) {
  const Shape images = inserted(outer.output(), 0, x.dim(0));
  const Shape channels = inserted(outer.kernel(), 0, x.dim(1));
  const Shape sizes = subrange(x.shape(), 2, 2 + outer.rank());
  const Shape shape = {product(images), x.dim(-2), x.dim(-1), product(channels)};
  return compute(shape, x.type(), [&](const Index& i) {
    const Index image = unflatten(i[0], images);
    const Index channel = unflatten(i[3], channels);
    const Index position = outer.position(without(image, 0), without(channel, 0));
    const Expr element = x(joined(joined({image[0], channel[0]}, position), {i[1], i[2]}));
    return select(is_inside(position, sizes), element, cast(padding, x.type()));
  });
}

Tensor with_unit_height(Tensor x) { return reshape(x, inserted(x.shape(), 1, 1)); }

}  // namespace

Tensor channels_last(Tensor x) {
  std::vector<int> order(x.rank());
  std::iota(order.begin() + 1, order.end(), 2);
  order.back() = 1;
  return transpose(x, order);
}

Tensor channels_first(Tensor x) {
  std::vector<int> order(x.rank());
  std::iota(order.begin() + 1, order.end(), 0);
  order[1] = x.rank() - 1;
  return transpose(x, order);
}

int64_t read_groups(Op& op, const std::string& name) {
  const int64_t groups = op.integer_or(name, 1);
  if (groups < 1 || groups > INT32_MAX) {
    refuse("{} is {}, expected a value in [1, {}]", name, groups, INT32_MAX);
  }
  return groups;
}

Convolution read_convolution(Op& op, Tensor x, Tensor w, Tensor bias) {
  const Shape input = spatial_shape(x, "X");
  require_rank(w, x.rank(), "W");
  const int64_t groups = read_groups(op);
  require_equal(x.dim(1), w.dim(1) * groups, "the number of input channels");
  require(eq(w.dim(0) % groups, 0), "{} filters cannot be split into {} groups",
          {w.dim(0), groups});
  if (bias) require_shape(bias, {w.dim(0)}, "B");
  return {x, w, bias, slide_window(op, input, spatial_shape(w, "W")), groups};
}

dense::Conv as_planar(const Convolution& convolution, Expr padding) {
  const auto& [x, w, bias, window, groups] = convolution;
  dense::Conv planar{.groups = groups, .epilogue = {.bias = bias}};
  std::vector<WindowAxis> axes = window.axes;
  if (window.rank() == 1) {
    planar.x = with_unit_height(channels_last(x));
    planar.w = with_unit_height(channels_last(w));
    axes.insert(axes.begin(), {.kernel = 1, .pad_before = 0, .pad_after = 0, .output = 1});
  } else if (window.rank() == 2) {
    planar.x = channels_last(x);
    planar.w = channels_last(w);
  } else {
    planar.x = unroll_input(x, {.axes = {axes.begin(), axes.end() - 2}}, padding);
    const Expr channels = product(subrange(w.shape(), 1, w.rank() - 2));
    planar.w = channels_last(reshape(w, {w.dim(0), channels, w.dim(-2), w.dim(-1)}));
  }
  for (int k = 0; k < 2; ++k) {
    const WindowAxis& axis = axes[axes.size() - 2 + k];
    planar.strides[k] = axis.stride;
    planar.dilations[k] = axis.dilation;
    planar.pads_before[k] = axis.pad_before;
    planar.output_size[k] = axis.output;
  }
  return planar;
}

Tensor from_planar(const Convolution& convolution, Tensor y) {
  const Shape pixels = inserted(convolution.window.output(), 0, convolution.x.dim(0));
  return channels_first(reshape(y, joined(pixels, {y.dim(-1)})));
}

Tensor convolve(Convolution convolution) {
  for (Tensor* operand : {&convolution.x, &convolution.w, &convolution.bias}) {
    if (*operand) *operand = widen(*operand);
  }
  return from_planar(convolution, dense::build(as_planar(convolution, 0)));
}

}  // namespace onnxc::frontend
