#pragma once

#include <map>
#include <unordered_map>

#include "compiler/ir/tensor_ops.h"

namespace onnxc::dense {

// How a GPU kernel stores and multiplies the operands of one float32 operation.
struct Format {
  ir::Type storage;
  bool tf32;
};

class PrecisionChooser {
 public:
  explicit PrecisionChooser(ir::Program& program);

  // What --precision permits, or else what loses nothing: a float16 model's products have float16
  // factors and are rounded to float16 afterwards. `terms` are added to the product; null is none.
  Format format_of(const ir::Tensors& factors, const ir::Tensors& terms, ir::Value* result) const;

  // `tensor`, which may be null, in a storage type. One kernel's result reaches the next without a
  // conversion, and anything else is converted once however many kernels read it.
  ir::Tensor stored_as(ir::Type type, ir::Tensor tensor);

 private:
  Precision precision_;
  // The values whose every use rounds them to the same 16-bit type.
  std::unordered_map<const ir::Value*, ir::Type> rounded_to_;
  std::map<std::tuple<const ir::Block*, const ir::Value*, ir::Type>, ir::Tensor> conversions_;
};

// Whether the memory behind any views and widening has this type.
bool is_stored_as(ir::Type type, ir::Tensor tensor);

}  // namespace onnxc::dense
