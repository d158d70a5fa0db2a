#pragma once

#include "compiler/dense/dense.h"
#include "compiler/frontend/window.h"

// What the convolution operators share. Tensors are in ONNX's layout: x[N, C, spatial...] and
// w[O, C / groups, kernel...].
namespace onnxc::frontend {

struct Convolution {
  Tensor x;
  Tensor w;
  Tensor bias;  // may be null
  Window window;
  int64_t groups = 1;
};

// From ONNX's order of axes, and back.
Tensor channels_last(Tensor x);
Tensor channels_first(Tensor x);

int64_t read_groups(Op& op, const std::string& name = "group");

// Reads the node's attributes and checks the operands against them.
Convolution read_convolution(Op& op, Tensor x, Tensor w, Tensor bias);

// The same work in two dimensions, channels last. Spatial axes before the last two are unrolled
// into the channels, with `padding` for elements outside x.
dense::Conv as_planar(const Convolution& convolution, Expr padding);

// The result of as_planar()'s convolution in ONNX's layout.
Tensor from_planar(const Convolution& convolution, Tensor y);

// In the arithmetic type of the operands, which are floats.
Tensor convolve(Convolution convolution);

}  // namespace onnxc::frontend
