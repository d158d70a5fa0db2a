#pragma once

#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace onnxc::frontend {

// Loads the ONNX file, resolves its nodes and lowers them into the empty `program`. Returns the
// files that were read: the model, then its external data.
std::vector<std::string> import_model(const std::string& path, ir::Program& program);

}  // namespace onnxc::frontend
