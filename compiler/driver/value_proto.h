#pragma once

#include <string>

#include "compiler/driver/data.h"
#include "onnxc/c_api.h"

namespace onnxc::driver {

// A serialized TensorProto, SequenceProto or OptionalProto. The bytes do not say which, so the
// port decides.
Data parse_value_proto(const std::string& contents, const onnxc_port& port);

}  // namespace onnxc::driver
