#pragma once

#include <memory>

#include "compiler/ir/constant.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace onnxc::frontend {

class ExternalData;

// Where a tensor's bytes are.
struct TensorSource {
  std::shared_ptr<const void> owner;  // of the proto; with one, its bytes are shared, not copied
  ExternalData* external = nullptr;   // without it, external data is refused
};

// Refuses a tensor whose data disagrees with its shape. Sub-byte elements get a byte each.
ir::Constant to_constant(const onnx::TensorProto& proto, const TensorSource& source = {});
ir::Constant to_constant(const onnx::SparseTensorProto& proto, const TensorSource& source = {});

// The type that a TensorProto.DataType names; refuses one that onnxc does not have.
ir::Type to_element_type(int64_t data_type);

}  // namespace onnxc::frontend
