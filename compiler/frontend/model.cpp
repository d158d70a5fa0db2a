#include "compiler/frontend/model.h"

#include <algorithm>

namespace onnxc::frontend {

const OnnxAttribute* OnnxNode::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &OnnxAttribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::string OnnxNode::label() const {
  if (!name.empty()) return name;
  for (const OnnxValue* output : outputs) {
    if (output != nullptr) return output->name;
  }
  return "";
}

std::string OnnxNode::describe() const {
  const std::string in_opset = opset == 0 ? "" : text(" opset {}", opset);
  return text("{} node '{}' ({}{})", op_type, label(), display_domain(domain), in_opset);
}

std::string display_domain(const std::string& domain) {
  return domain.empty() ? "ai.onnx" : domain;
}

}  // namespace onnxc::frontend
