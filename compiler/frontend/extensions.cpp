#include "compiler/frontend/extensions.h"

#include <onnx/defs/parser.h>

#include <algorithm>

#include "compiler/frontend/graph_proto.h"

namespace onnxc::frontend {
namespace {

constexpr int kOpset = 24;
// Keeps an extension from hiding the standard operator of the same name.
constexpr const char* kOverload = "extension";

struct Source {
  const char* domain;
  const char* functions;
};

std::vector<Source>& sources() {
  static std::vector<Source> all;
  return all;
}

FunctionName name_of(const OnnxNode& node) { return {node.domain, node.op_type, kOverload}; }

std::map<FunctionName, onnx::FunctionProto> parse_sources() {
  std::map<FunctionName, onnx::FunctionProto> protos;
  for (const auto& [domain, functions] : sources()) {
    for (onnx::OnnxParser parser(functions); !parser.EndOfInput();) {
      onnx::FunctionProto proto;
      if (const auto status = parser.Parse(proto); !status.IsOK()) {
        internal_error("an extension does not parse: " + status.ErrorMessage());
      }
      proto.add_opset_import()->set_version(kOpset);
      protos[{domain, proto.name(), kOverload}] = proto;
    }
  }
  return protos;
}

const std::map<FunctionName, onnx::FunctionProto>& protos() {
  static const std::map<FunctionName, onnx::FunctionProto> parsed = parse_sources();
  return parsed;
}

bool declares(const onnx::FunctionProto& function, const std::string& attribute) {
  return std::ranges::count(function.attribute(), attribute) > 0 ||
         std::ranges::count(function.attribute_proto(), attribute, &onnx::AttributeProto::name) > 0;
}

}  // namespace

Extensions::Extensions(const char* domain, const char* functions) {
  sources().push_back({domain, functions});
}

std::vector<FunctionName> extension_names() {
  std::vector<FunctionName> names;
  for (const auto& [name, proto] : protos()) {
    if (std::get<0>(name) != kHelperDomain) names.push_back(name);
  }
  return names;
}

OnnxFunction* find_extension(const OnnxNode& node,
                             std::map<FunctionName, OnnxFunction>& functions) {
  const auto proto = protos().find(name_of(node));
  if (proto == protos().end()) return nullptr;
  const auto [entry, is_new] = functions.try_emplace(proto->first);
  if (is_new) convert(proto->second, {}, entry->second);
  return &entry->second;
}

std::string fit_to_extension(OnnxNode& node, const OnnxFunction& function) {
  for (OnnxValues* side : {&node.inputs, &node.outputs}) {
    while (!side->empty() && side->back() == nullptr) side->pop_back();
  }
  const OnnxValues& formals = function.body.inputs;
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    if (node.inputs[k] != nullptr && (k >= formals.size() || formals[k]->last_use < 0)) {
      return text("its input {}, '{}', is not supported", k, node.inputs[k]->name);
    }
  }
  if (node.outputs.size() > function.body.outputs.size()) {
    return text("its output '{}' is not supported", node.outputs.back()->name);
  }
  for (const OnnxAttribute& attribute : node.attributes) {
    const bool is_off = attribute.integers == std::vector<int64_t>{0};
    if (!is_off && !declares(protos().at(name_of(node)), attribute.name)) {
      return text("its attribute '{}' is not supported", attribute.name);
    }
  }
  return "";
}

}  // namespace onnxc::frontend
