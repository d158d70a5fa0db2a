#pragma once

#include "compiler/frontend/model.h"
#include "compiler/frontend/tensor_proto.h"

namespace onnx {
class FunctionProto;
class ModelProto;
}  // namespace onnx

// From protobuf messages to the structs of model.h. These refuse undefined and duplicate names,
// and cycles.
namespace onnxc::frontend {

void convert(const onnx::ModelProto& proto, const TensorSource& source, OnnxModel& model);
void convert(const onnx::FunctionProto& proto, const TensorSource& source, OnnxFunction& function);
OnnxAttribute to_attribute(const onnx::AttributeProto& proto);

}  // namespace onnxc::frontend
