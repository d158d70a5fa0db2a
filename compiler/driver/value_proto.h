#pragma once

#include <array>
#include <string>

#include "compiler/driver/data.h"
#include "onnxc/c_api.h"

namespace onnxc::driver {

// A serialized TensorProto, SequenceProto or OptionalProto. The bytes do not say which, so the
// port decides.
Data parse_value_proto(const std::string& contents, const onnxc_port& port);

// A serialized MapProto, as its keys and its values.
std::array<Data, 2> parse_map_proto(const std::string& contents, const onnxc_port& values);

}  // namespace onnxc::driver
