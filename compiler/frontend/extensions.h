#pragma once

#include <string>
#include <vector>

#include "compiler/frontend/model.h"

// Operators outside the standard, which ONNX Runtime's quantiser and optimiser write into models.
namespace onnxc::frontend {

inline constexpr const char* kMicrosoftDomain = "com.microsoft";
// Of functions that only serve other extensions.
inline constexpr const char* kHelperDomain = "onnxc";

// Each file in extensions/ defines some of these. `functions` is in ONNX's text syntax, and calls
// operators of opset 24. A node may not give an input that its function never reads, nor set an
// attribute that its function does not declare to anything but 0.
struct Extensions {
  Extensions(const char* domain, const char* functions);
};

// Sorted, and without the helpers.
std::vector<FunctionName> extension_names();

// The function for the node's operator, added to `functions` on first use; or null.
OnnxFunction* find_extension(const OnnxNode& node, std::map<FunctionName, OnnxFunction>& functions);

// Drops the node's trailing omitted operands. Returns what else it uses that the function lacks.
std::string fit_to_extension(OnnxNode& node, const OnnxFunction& function);

}  // namespace onnxc::frontend
