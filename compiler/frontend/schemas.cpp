#include "compiler/frontend/schemas.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "compiler/frontend/graph_proto.h"
#include "compiler/support/strings.h"

namespace onnxc::frontend {
namespace {

using onnx::OpSchema;
using onnx::OpSchemaRegistry;

std::string lowercase(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

std::string kind_name(int kind) {
  return lowercase(onnx::AttributeProto::AttributeType_Name(kind));
}

void check_attribute(OnnxAttribute& attribute, const OpSchema& schema) {
  const auto found = schema.attributes().find(attribute.name);
  if (found == schema.attributes().end()) {
    refuse("version {} of the operator has no attribute '{}'", schema.since_version(),
           attribute.name);
  }
  if (attribute.kind != found->second.type) {
    refuse("attribute '{}' has type {}, expected {}", attribute.name, kind_name(attribute.kind),
           kind_name(found->second.type));
  }
  if (found->second.default_value.type() != attribute.kind || attribute.tensor) return;
  const OnnxAttribute fallback = to_attribute(found->second.default_value);
  attribute.is_default = attribute.integers == fallback.integers &&
                         attribute.reals == fallback.reals && attribute.strings == fallback.strings;
}

void check_count(const char* what, int count, int low, int high) {
  if (count < low) refuse("it has {} {}, expected at least {}", count, what, low);
  if (count > high) refuse("it has {} {}, expected at most {}", count, what, high);
}

void check_type(const OpSchema::FormalParameter& formal, const std::string& type) {
  const auto& allowed = formal.GetTypes();
  if (std::ranges::any_of(allowed, [&](const std::string* name) { return *name == type; })) return;
  std::vector<std::string> names;
  for (const std::string* name : allowed) names.push_back(*name);
  std::ranges::sort(names);
  refuse("input {} has type {}, expected {}", formal.GetName(), type, join(names, " or "));
}

onnx::TypeProto to_type_proto(const Operand& operand) {
  onnx::TypeProto proto;
  if (!operand.tensor) return proto;
  onnx::TypeProto* inner = &proto;
  if (operand.present) inner = inner->mutable_optional_type()->mutable_elem_type();
  if (operand.tensor->is_sequence) inner = inner->mutable_sequence_type()->mutable_elem_type();
  inner->mutable_tensor_type()->set_elem_type(static_cast<int>(operand.tensor.type()));
  if (!operand.tensor->has_rank) return proto;
  auto* shape = inner->mutable_tensor_type()->mutable_shape();
  for (const ir::Expr extent : operand.tensor.shape()) {
    auto* dim = shape->add_dim();
    if (exists(extent) && extent.is_constant()) dim->set_dim_value(*extent.as_integer());
  }
  return proto;
}

class CallSite : public onnx::FunctionBodyBuildContext {
 public:
  CallSite(const OnnxNode& node, const Operands& inputs) : node_(node), inputs_(inputs) {
    for (const Operand& input : inputs) types_.push_back(to_type_proto(input));
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const OnnxAttribute* attribute = node_.find(name);
    return attribute ? attribute->proto : nullptr;
  }
  bool hasInput(int position) const override {
    return position < std::ssize(inputs_) && inputs_[position].tensor;
  }
  bool hasOutput(int position) const override {
    return position < std::ssize(node_.outputs) && node_.outputs[position] != nullptr;
  }
  const onnx::TypeProto* getInputType(int position) const override {
    return hasInput(position) ? &types_[position] : nullptr;
  }

 private:
  const OnnxNode& node_;
  const Operands& inputs_;
  std::vector<onnx::TypeProto> types_;
};

}  // namespace

int newest_opset(const std::string& domain) {
  const auto& ranges = OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(domain);
  return found == ranges.end() ? 0 : found->second.second;
}

std::optional<SchemaInfo> find_schema(const std::string& domain, const std::string& name,
                                      int opset) {
  const OpSchema* schema = OpSchemaRegistry::Schema(name, opset, domain);
  if (schema == nullptr) return std::nullopt;
  return SchemaInfo{domain, name, schema->since_version(),
                    schema->HasFunction() || schema->HasContextDependentFunction(), schema};
}

std::vector<SchemaInfo> all_schemas() {
  std::vector<SchemaInfo> schemas;
  for (const OpSchema& schema : OpSchemaRegistry::get_all_schemas_with_history()) {
    schemas.push_back(*find_schema(schema.domain(), schema.Name(), schema.since_version()));
  }
  std::ranges::sort(schemas, {}, [](const SchemaInfo& schema) {
    return std::tie(schema.domain, schema.name, schema.version);
  });
  return schemas;
}

void complete_attributes(OnnxNode& node) {
  // Tools keep their own notes in attributes that start with two underscores.
  std::erase_if(node.attributes, [](const auto& given) { return given.name.starts_with("__"); });
  for (OnnxAttribute& attribute : node.attributes) {
    check_attribute(attribute, *node.schema);
    if (node.find(attribute.name) != &attribute) {
      refuse("attribute '{}' is given twice", attribute.name);
    }
  }
  for (const auto& [name, declared] : node.schema->attributes()) {
    if (node.find(name) != nullptr) continue;
    if (declared.required) refuse("the required attribute '{}' is missing", name);
    if (declared.default_value.type() == onnx::AttributeProto::UNDEFINED) continue;
    node.attributes.push_back(to_attribute(declared.default_value));
    node.attributes.back().is_default = true;
  }
}

void check_operands(const OnnxNode& node, const Operands& inputs) {
  const OpSchema& schema = *node.schema;
  check_count("inputs", std::ssize(inputs), schema.min_input(), schema.max_input());
  check_count("outputs", std::ssize(node.outputs), schema.min_output(), schema.max_output());
  std::map<std::string, std::pair<std::string, std::string>> first_of_type;  // name and type
  for (size_t k = 0; k < inputs.size(); ++k) {
    const auto& formal = schema.inputs()[std::min(k, schema.inputs().size() - 1)];
    if (!inputs[k].tensor) {
      if (formal.GetOption() == OpSchema::Optional) continue;
      refuse("the required input {} is missing", formal.GetName());
    }
    const std::string type = onnx_type_name(inputs[k]);
    check_type(formal, type);
    if (!formal.GetIsHomogeneous()) continue;
    const auto& [first_name, first_type] =
        first_of_type.try_emplace(formal.GetTypeStr(), formal.GetName(), type).first->second;
    if (type != first_type) {
      refuse("input {} has type {}, but input {} has type {}", formal.GetName(), type, first_name,
             first_type);
    }
  }
}

std::unique_ptr<OnnxFunction> schema_function(const OnnxNode& node, const Operands& inputs) {
  // A schema's bodies mean the same, and each names the opset that it is written in.
  const OpSchema& schema = *node.schema;
  auto proto = std::make_shared<onnx::FunctionProto>();
  if (schema.HasContextDependentFunction()) {
    const int opset = schema.context_dependent_function_opset_versions().back();
    if (!schema.BuildContextDependentFunction(CallSite(node, inputs), *proto, opset)) {
      refuse("the operator is not defined for these attributes and input types");
    }
  } else {
    *proto = *schema.GetFunction(schema.function_opset_versions().back());
  }
  auto function = std::make_unique<OnnxFunction>();
  convert(*proto, {proto}, *function);
  return function;
}

std::string onnx_type_name(const Operand& operand) {
  if (operand.map_keys) return text("seq(map({}, float))", operand.map_keys->type);
  const auto element_name = [](ir::Tensor tensor) {
    return lowercase(onnx::TensorProto::DataType_Name(static_cast<int>(tensor.type())));
  };
  if (operand.keys) {
    return text("map({},tensor({}))", element_name(operand.keys), element_name(operand.tensor));
  }
  std::string name = text("tensor({})", element_name(operand.tensor));
  if (operand.tensor->is_sequence) name = text("seq({})", name);
  return operand.present ? text("optional({})", name) : name;
}

}  // namespace onnxc::frontend
