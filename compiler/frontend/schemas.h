#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/frontend/model.h"
#include "compiler/frontend/operand.h"

// What libonnx's registry says about operators.
namespace onnxc::frontend {

struct SchemaInfo {
  std::string domain;
  std::string name;
  int version = 0;  // its since_version
  bool has_function = false;
  const onnx::OpSchema* schema = nullptr;
};

// Zero for a domain that the registry does not have.
int newest_opset(const std::string& domain);
std::optional<SchemaInfo> find_schema(const std::string& domain, const std::string& name,
                                      int opset);
std::vector<SchemaInfo> all_schemas();

// Refuses attributes that the node's schema does not allow, and adds its defaults.
void complete_attributes(OnnxNode& node);
// Refuses a wrong number of inputs or outputs, and inputs of the wrong type.
void check_operands(const OnnxNode& node, const Operands& inputs);

// The function body of the node's schema, for its attributes and input types.
std::unique_ptr<OnnxFunction> schema_function(const OnnxNode& node, const Operands& inputs);

// As the specification writes types: "seq(tensor(float))".
std::string onnx_type_name(const Operand& operand);

}  // namespace onnxc::frontend
