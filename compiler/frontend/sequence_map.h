#pragma once

#include "compiler/frontend/op.h"

namespace onnxc::frontend {

void sequence_map(Op& op);

}  // namespace onnxc::frontend
