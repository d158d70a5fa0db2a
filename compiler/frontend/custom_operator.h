#pragma once

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/model.h"

namespace onnxc::frontend {

// The row that calls the user's function, if the options name one for this node; else null.
const KernelRow* custom_row(const OnnxNode& node);

}  // namespace onnxc::frontend
