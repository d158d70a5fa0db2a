#pragma once

#include "onnxc/custom.h"

namespace onnxc::cpu {

inline void custom(Context& host, const CustomNode& node) { CustomCall::run(host, node, nullptr); }

}  // namespace onnxc::cpu
