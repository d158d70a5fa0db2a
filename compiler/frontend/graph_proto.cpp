#include "compiler/frontend/graph_proto.h"

#include <onnx/onnx_pb.h>

#include <unordered_map>

#include "compiler/frontend/limits.h"

namespace onnxc::frontend {
namespace {

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

std::string canonical_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Opsets to_opsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& import : imports) {
    int64_t& version = opsets[canonical_domain(import.domain())];
    version = std::max(version, import.version());
  }
  return opsets;
}

OnnxType to_type(const onnx::TypeProto& proto) {
  OnnxType type;
  const onnx::TypeProto* inner = &proto;
  type.is_optional = inner->has_optional_type();
  if (type.is_optional) inner = &inner->optional_type().elem_type();
  type.is_sequence = inner->has_sequence_type();
  if (type.is_sequence) inner = &inner->sequence_type().elem_type();
  if (proto.has_map_type()) {
    type.key = static_cast<ir::Type>(proto.map_type().key_type());
    inner = &proto.map_type().value_type();
  }
  if (inner->value_case() == onnx::TypeProto::VALUE_NOT_SET) return type;
  if (!inner->has_tensor_type()) {
    type.unsupported = "sparse tensors or nested containers";
    return type;
  }
  const auto& tensor = inner->tensor_type();
  if (const auto element = static_cast<ir::Type>(tensor.elem_type()); size_of(element) != 0) {
    type.element = element;
  } else if (tensor.elem_type() != 0) {
    type.unsupported = text("tensors of element type {} ({})", tensor.elem_type(),
                            onnx::TensorProto::DataType_Name(tensor.elem_type()));
  }
  if (!tensor.has_shape()) return type;
  type.dims.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    type.dims->push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return type;
}

// Binds the names of one graph or function body, within the graphs around it.
class GraphConverter {
 public:
  GraphConverter(OnnxGraph& graph, const TensorSource& source, GraphConverter* outer = nullptr)
      : graph_(graph), source_(source), outer_(outer), depth_(outer ? outer->depth_ + 1 : 0) {
    if (depth_ > kMaxNesting) refuse("subgraphs are nested more than {} deep", kMaxNesting);
  }

  // Without `has_defaults`, an input that has an initializer is only a constant.
  void convert(const onnx::GraphProto& proto, bool has_defaults) {
    for (const auto& tensor : proto.initializer()) {
      define(tensor.name()).value->initializer = to_constant(tensor, source_);
    }
    for (const auto& sparse : proto.sparse_initializer()) {
      define(sparse.values().name()).value->initializer = to_constant(sparse, source_);
    }
    for (const auto& input : proto.input()) {
      OnnxValue* value = define_input(input.name());
      value->type = to_type(input.type());
      if (has_defaults || !value->initializer) graph_.inputs.push_back(value);
    }
    convert_nodes(proto.node());
    for (const auto& info : proto.value_info()) add_hint(info);
    for (const auto& output : proto.output()) {
      add_hint(output);
      add_output(output.name(), to_type(output.type()));
    }
  }

  void convert(const onnx::FunctionProto& proto) {
    for (const std::string& input : proto.input()) graph_.inputs.push_back(define_input(input));
    convert_nodes(proto.node());
    for (const std::string& output : proto.output()) add_output(output, {});
  }

  OnnxAttribute convert(const onnx::AttributeProto& proto) {
    OnnxAttribute attribute{.name = proto.name(),
                            .kind = proto.type(),
                            .reference = proto.ref_attr_name(),
                            .proto = &proto};
    if (!attribute.reference.empty()) return attribute;
    using Proto = onnx::AttributeProto;
    switch (proto.type()) {
      case Proto::INT: attribute.integers = {proto.i()}; break;
      case Proto::FLOAT: attribute.reals = {proto.f()}; break;
      case Proto::STRING: attribute.strings = {proto.s()}; break;
      case Proto::INTS: attribute.integers.assign(proto.ints().begin(), proto.ints().end()); break;
      case Proto::FLOATS:
        attribute.reals.assign(proto.floats().begin(), proto.floats().end());
        break;
      case Proto::STRINGS:
        attribute.strings.assign(proto.strings().begin(), proto.strings().end());
        break;
      case Proto::TENSOR: attribute.tensor = to_constant(proto.t(), source_); break;
      case Proto::SPARSE_TENSOR:
        attribute.tensor = to_constant(proto.sparse_tensor(), source_);
        break;
      case Proto::TYPE_PROTO: attribute.type = to_type(proto.tp()); break;
      case Proto::GRAPH:
        attribute.graph = std::make_shared<OnnxGraph>();
        GraphConverter(*attribute.graph, source_, this).convert(proto.g(), /*has_defaults=*/false);
        break;
      default: break;  // no operator takes the other kinds, so the schema check refuses them
    }
    return attribute;
  }

 private:
  struct Definition {
    OnnxValue* value = nullptr;
    int producer = -1;
    bool is_input = false;
  };

  Definition& define(const std::string& name) {
    Definition& definition = definitions_[name];
    if (definition.value != nullptr) refuse("the name '{}' is defined twice", name);
    definition.value = &graph_.values.emplace_back(OnnxValue{
        .name = name, .graph = &graph_, .position = static_cast<int>(graph_.values.size())});
    return definition;
  }

  OnnxValue* define_input(const std::string& name) {
    const auto found = definitions_.find(name);
    const bool has_initializer = found != definitions_.end() && !found->second.is_input;
    Definition& definition = has_initializer ? found->second : define(name);
    definition.is_input = true;
    return definition.value;
  }

  // Notes that the node being converted reads the value, in the graph that defines it.
  OnnxValue* use(const std::string& name) {
    for (GraphConverter* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto found = scope->definitions_.find(name);
      if (found == scope->definitions_.end()) continue;
      if (!scope->reads_.empty()) scope->reads_.back().push_back(&found->second);
      return found->second.value;
    }
    return nullptr;
  }

  void add_hint(const onnx::ValueInfoProto& info) {
    const auto found = definitions_.find(info.name());
    if (found == definitions_.end() || found->second.producer < 0) return;
    found->second.value->type = to_type(info.type());
  }

  void add_output(const std::string& name, OnnxType type) {
    OnnxValue* value = use(name);
    if (value == nullptr) refuse("nothing defines the graph output '{}'", name);
    if (value->graph == &graph_) value->last_use = static_cast<int>(graph_.nodes.size());
    graph_.outputs.push_back(value);
    graph_.output_types.push_back(std::move(type));
  }

  void convert_nodes(const Repeated<onnx::NodeProto>& protos) {
    std::vector<OnnxNode> nodes;
    for (const auto& proto : protos) {
      OnnxNode node{proto.name(), proto.op_type(), canonical_domain(proto.domain()),
                    proto.overload()};
      for (const std::string& name : proto.output()) {
        Definition* definition = name.empty() ? nullptr : &define(name);
        if (definition != nullptr) definition->producer = static_cast<int>(nodes.size());
        node.outputs.push_back(definition ? definition->value : nullptr);
      }
      nodes.push_back(std::move(node));
    }
    for (int k = 0; k < protos.size(); ++k) convert_operands(protos[k], nodes[k]);
    append_sorted(nodes);
    reads_.clear();
  }

  void convert_operands(const onnx::NodeProto& proto, OnnxNode& node) {
    reads_.emplace_back();
    for (const std::string& name : proto.input()) {
      node.inputs.push_back(name.empty() ? nullptr : use(name));
      if (!name.empty() && node.inputs.back() == nullptr) {
        refuse("{}: nothing defines its input '{}'", node.describe(), name);
      }
    }
    for (const auto& attribute : proto.attribute()) {
      try {
        node.attributes.push_back(convert(attribute));
      } catch (const CompileError& error) {
        if (attribute.has_g()) throw;
        refuse("{}: attribute '{}': {}", node.describe(), attribute.name(), error.what());
      }
    }
  }

  // Depth first with a stack of its own, which keeps the order of a graph that is already sorted.
  void append_sorted(std::vector<OnnxNode>& nodes) {
    enum State : uint8_t { kWaiting, kOpen, kAppended };
    std::vector<State> states(nodes.size(), kWaiting);
    std::vector<size_t> next_read(nodes.size(), 0);
    for (int first = 0; first < std::ssize(nodes); ++first) {
      if (states[first] == kAppended) continue;
      for (std::vector<int> stack = {first}; !stack.empty();) {
        const int k = stack.back();
        states[k] = kOpen;
        if (next_read[k] == reads_[k].size()) {
          for (const Definition* read : reads_[k]) read->value->last_use = std::ssize(graph_.nodes);
          graph_.nodes.push_back(std::move(nodes[k]));
          states[k] = kAppended;
          stack.pop_back();
          continue;
        }
        const Definition& read = *reads_[k][next_read[k]++];
        if (read.producer < 0 || states[read.producer] == kAppended) continue;
        if (states[read.producer] == kOpen) {
          refuse("the graph has a cycle: '{}' depends on itself", read.value->name);
        }
        stack.push_back(read.producer);
      }
    }
  }

  OnnxGraph& graph_;
  const TensorSource& source_;
  GraphConverter* outer_;
  int depth_;
  std::unordered_map<std::string, Definition> definitions_;
  std::vector<std::vector<const Definition*>> reads_;  // by each node, its subgraphs included
};

}  // namespace

void convert(const onnx::ModelProto& proto, const TensorSource& source, OnnxModel& model) {
  model.source = source.owner;
  model.opsets = to_opsets(proto.opset_import());
  if (proto.ir_version() < 3) model.opsets.emplace("", 1);
  // Before IR version 4, every initializer had to be listed as an input.
  GraphConverter(model.graph, source).convert(proto.graph(), proto.ir_version() >= 4);
  for (const auto& function : proto.functions()) {
    const auto [entry, is_new] = model.functions.try_emplace(
        {canonical_domain(function.domain()), function.name(), function.overload()});
    if (!is_new) refuse("the function '{}' is defined twice", function.name());
    convert(function, source, entry->second);
  }
}

void convert(const onnx::FunctionProto& proto, const TensorSource& source, OnnxFunction& function) {
  function.source = source.owner;
  function.opsets = to_opsets(proto.opset_import());
  GraphConverter converter(function.body, source);
  for (const auto& attribute : proto.attribute_proto()) {
    function.defaults.push_back(converter.convert(attribute));
  }
  converter.convert(proto);
}

OnnxAttribute to_attribute(const onnx::AttributeProto& proto) {
  OnnxGraph empty;
  const TensorSource borrowed;
  return GraphConverter(empty, borrowed).convert(proto);
}

}  // namespace onnxc::frontend
