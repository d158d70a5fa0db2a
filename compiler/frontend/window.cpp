#include "compiler/frontend/window.h"

namespace onnxc::frontend {
namespace {

AutoPad read_auto_pad(Op& op) {
  const std::string mode = op.has("auto_pad") ? op.string("auto_pad") : "";
  if (mode.empty() || mode == "NOTSET") return AutoPad::kNotSet;
  if (mode == "VALID") return AutoPad::kValid;
  if (mode == "SAME_UPPER") return AutoPad::kSameUpper;
  if (mode == "SAME_LOWER") return AutoPad::kSameLower;
  refuse("auto_pad is '{}', expected NOTSET, VALID, SAME_UPPER or SAME_LOWER", mode);
}

Shape read_kernel(Op& op, int spatial_rank, const Shape& of_weights) {
  if (!of_weights.empty() && std::ssize(of_weights) != spatial_rank) {
    refuse("the kernel has {} spatial axes, expected {}", of_weights.size(), spatial_rank);
  }
  if (!op.has("kernel_shape")) {
    if (of_weights.empty()) refuse("kernel_shape is missing");
    return of_weights;
  }
  const Shape declared = to_exprs(per_axis(op, "kernel_shape", spatial_rank, 1));
  for (size_t k = 0; k < of_weights.size(); ++k) {
    require_equal(of_weights[k], declared[k], text("the kernel's size on spatial axis {}", k));
  }
  return declared;
}

Expr count_windows(const WindowAxis& axis, Expr input, bool ceil_mode) {
  const Expr room = input + axis.pad_before + axis.pad_after - axis.span();
  // One quotient is plainly not negative, and nor are products of such sizes.
  if (!ceil_mode) return floor_div(room + axis.stride, axis.stride);
  // No window starts in the end padding.
  return min(ceil_div(room, axis.stride) + 1, ceil_div(input + axis.pad_before, axis.stride));
}

}  // namespace

Shape Window::kernel() const {
  Shape sizes;
  for (const WindowAxis& axis : axes) sizes.push_back(axis.kernel);
  return sizes;
}

Shape Window::output() const {
  Shape sizes;
  for (const WindowAxis& axis : axes) sizes.push_back(axis.output);
  return sizes;
}

Index Window::position(const Index& window, const Index& tap) const {
  Index index;
  for (int k = 0; k < rank(); ++k) index.push_back(axes[k].position(window[k], tap[k]));
  return index;
}

std::vector<int64_t> per_axis(Op& op, const std::string& name, int count, int64_t least) {
  if (!op.has(name)) return std::vector<int64_t>(count, least);
  std::vector<int64_t> values = op.integers(name);
  if (std::ssize(values) != count) {
    refuse("{} has {} values, expected {}", name, values.size(), count);
  }
  for (const int64_t value : values) {
    if (value < least || value > INT32_MAX) {
      refuse("{} holds {}, expected a value in [{}, {}]", name, value, least, INT32_MAX);
    }
  }
  return values;
}

Window read_window(Op& op, int spatial_rank, const Shape& kernel) {
  const Shape sizes = read_kernel(op, spatial_rank, kernel);
  const auto strides = per_axis(op, "strides", spatial_rank, 1);
  const auto dilations = per_axis(op, "dilations", spatial_rank, 1);
  auto pads = per_axis(op, "pads", 2 * spatial_rank, 0);
  Window window{.auto_pad = read_auto_pad(op)};
  // Exporters write both; auto_pad then decides, as it does in other runtimes.
  if (window.auto_pad != AutoPad::kNotSet) pads.assign(pads.size(), 0);
  for (int k = 0; k < spatial_rank; ++k) {
    require(sizes[k] > 0, "the kernel is empty on spatial axis {}", {k});
    window.axes.push_back({sizes[k], strides[k], dilations[k], pads[k], pads[spatial_rank + k]});
  }
  return window;
}

Window slide_window(Op& op, const Shape& input, const Shape& kernel) {
  Window window = read_window(op, static_cast<int>(input.size()), kernel);
  const AutoPad auto_pad = window.auto_pad;
  window.ceil_mode = op.flag("ceil_mode") && auto_pad == AutoPad::kNotSet;
  for (int k = 0; k < window.rank(); ++k) {
    WindowAxis& axis = window.axes[k];
    if (auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower) {
      axis.output = ceil_div(input[k], axis.stride);
      const Expr total = (axis.output - 1) * axis.stride + axis.span() - input[k];
      share_padding(axis, max(total, 0), auto_pad);
    } else {
      const Expr count = count_windows(axis, input[k], window.ceil_mode);
      axis.output = as_size(count, text("the output's size on spatial axis {}", k));
    }
  }
  return window;
}

void share_padding(WindowAxis& axis, Expr total, AutoPad auto_pad) {
  const Expr half = floor_div(total, 2);
  axis.pad_before = auto_pad == AutoPad::kSameUpper ? half : total - half;
  axis.pad_after = total - axis.pad_before;
}

Shape spatial_shape(Tensor x, const std::string& what) {
  if (x.rank() < 3) refuse("{} has rank {}, expected at least 3", what, x.rank());
  return subrange(x.shape(), 2, x.rank());
}

Expr is_inside(const Index& index, const Shape& shape) {
  Expr inside = boolean(true);
  for (size_t k = 0; k < index.size(); ++k) inside = inside && index[k] >= 0 && index[k] < shape[k];
  return inside;
}

}  // namespace onnxc::frontend
