#pragma once

#include <string>
#include <vector>

namespace onnxc::frontend {

// What onnxc does with each schema version of one operator.
struct OperatorSupport {
  std::string domain;  // "ai.onnx" for the standard one
  std::string name;
  std::vector<int> lowered;      // by a row of the kernel table
  std::vector<int> expanded;     // through the schema's function body
  std::vector<int> unsupported;  // for `reason`
  std::vector<int> missing;      // none of those
  std::string reason;
};

// Every operator in libonnx's registry, by domain and name.
std::vector<OperatorSupport> list_operators();

// Those outside it, each as "domain.name".
std::vector<std::string> list_extensions();

}  // namespace onnxc::frontend
