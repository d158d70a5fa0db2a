#pragma once

#include <optional>

#include "compiler/frontend/op.h"

// Recognises the results of DequantizeLinear, so that QDQ models can compute with their integers.
namespace onnxc::frontend {

// Stands for (integer - zero) * scale, where the last two are float32.
struct DequantizedElement {
  Expr integer;
  Expr zero;
  Expr scale;
};

std::optional<DequantizedElement> as_dequantized(Expr element);

// Stands for (values - zero) * scale; the last two broadcast to the first.
struct Quantized {
  Tensor values;
  Tensor zero;  // of the values' type
  Tensor scale;
};

// The zero point and the scale may vary along no axis but `axis`.
std::optional<Quantized> as_dequantized(Tensor x, std::optional<int> axis);

}  // namespace onnxc::frontend
