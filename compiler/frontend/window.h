#pragma once

#include <string>
#include <vector>

#include "compiler/frontend/op.h"

// The sliding windows of pools and convolutions.
namespace onnxc::frontend {

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

struct WindowAxis {
  Expr kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr pad_before;
  Expr pad_after;
  Expr output;  // the number of windows

  Expr span() const { return (kernel - 1) * dilation + 1; }
  // The input position under one tap of one window; in the padding it is out of range.
  Expr position(Expr window, Expr tap) const {
    return window * stride + tap * dilation - pad_before;
  }
};

struct Window {
  std::vector<WindowAxis> axes;
  AutoPad auto_pad = AutoPad::kNotSet;
  bool ceil_mode = false;  // the last window may hang over the end of the padding

  int rank() const { return static_cast<int>(axes.size()); }
  Shape kernel() const;
  Shape output() const;
  Index position(const Index& window, const Index& tap) const;
};

// Reads kernel_shape, strides, dilations, pads and auto_pad as they stand, and leaves each
// `output` null. `kernel` holds the spatial sizes of the weights; pools leave it empty.
Window read_window(Op& op, int spatial_rank, const Shape& kernel = {});

// read_window(), then auto_pad and ceil_mode applied to an input with these spatial sizes.
Window slide_window(Op& op, const Shape& input, const Shape& kernel = {});

// Divides `total` between the two ends. The odd one goes last only under SAME_UPPER.
void share_padding(WindowAxis& axis, Expr total, AutoPad auto_pad);

// A list attribute of `count` integers in [least, 2^31), or `count` times `least` if it is absent.
std::vector<int64_t> per_axis(Op& op, const std::string& name, int count, int64_t least);

// The sizes after the batch and channel axes. Refuses a tensor that has none.
Shape spatial_shape(Tensor x, const std::string& what);

// Whether `index` lies within `shape`.
Expr is_inside(const Index& index, const Shape& shape);

}  // namespace onnxc::frontend
