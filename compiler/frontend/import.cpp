#include "compiler/frontend/import.h"

#include <algorithm>
#include <set>

#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/merge.h"
#include "compiler/frontend/schemas.h"
#include "compiler/support/strings.h"

namespace onnxc::frontend {
namespace {

// Some exporters give every unknown size the same placeholder.
bool is_named(const OnnxDim& dim) {
  return !dim.size && !dim.name.empty() && dim.name != "?" && dim.name != "-1";
}

std::vector<std::string> dim_names(const OnnxType& type) {
  std::vector<std::string> names;
  for (const OnnxDim& dim : type.dims.value_or(std::vector<OnnxDim>())) {
    names.push_back(is_named(dim) ? dim.name : "");
  }
  return names;
}

std::vector<OnnxDim> to_dims(const std::vector<int64_t>& sizes) {
  std::vector<OnnxDim> dims;
  for (const int64_t size : sizes) dims.push_back(size < 0 ? OnnxDim() : OnnxDim{size});
  return dims;
}

// The types of the graph's inputs, with the sizes that the options fix.
class InputTypes {
 public:
  InputTypes(const OnnxGraph& graph, const Options& options) {
    for (const OnnxValue* input : graph.inputs) {
      OnnxType& type = types_[input->name] = input->type;
      if (!input->initializer) continue;
      if (!type.element) type.element = input->initializer->type;
      if (!type.dims) type.dims = to_dims(input->initializer->shape);
    }
    for (const auto& [name, size] : options.dims) fix_dim(name, size);
    for (const auto& [name, sizes] : options.shapes) fix_shape(name, sizes);
  }

  const OnnxType& of(const OnnxValue& input) const { return types_.at(input.name); }

 private:
  void fix_dim(const std::string& name, int64_t size) {
    std::set<std::string> known;
    for (auto& [input, type] : types_) {
      if (!type.dims) continue;
      for (OnnxDim& dim : *type.dims) {
        if (!is_named(dim)) continue;
        known.insert(dim.name);
        if (dim.name == name) dim.size = size;
      }
    }
    if (known.contains(name)) return;
    refuse("--dim names '{}', but the inputs' open dimensions are: {}", name,
           known.empty() ? "none" : join({known.begin(), known.end()}));
  }

  void fix_shape(const std::string& name, const std::vector<int64_t>& sizes) {
    const auto found = types_.find(name);
    if (found == types_.end()) {
      refuse("--shape names '{}', but the inputs are: {}", name,
             join(types_, ", ", [](const auto& input) { return input.first; }));
    }
    std::optional<std::vector<OnnxDim>>& dims = found->second.dims;
    if (!dims) dims = to_dims(sizes);
    if (dims->size() != sizes.size()) {
      refuse("--shape gives '{}' rank {}, but it has rank {}", name, sizes.size(), dims->size());
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] < 0) continue;
      OnnxDim& dim = (*dims)[axis];
      if (dim.size && dim.size != sizes[axis]) {
        refuse("--shape gives '{}' size {} on axis {}, but it is {}", name, sizes[axis], axis,
               *dim.size);
      }
      if (is_named(dim)) fix_dim(dim.name, sizes[axis]);
      dim.size = sizes[axis];
    }
  }

  std::map<std::string, OnnxType> types_;
};

using NamedSizes = std::map<std::string, Expr>;

Shape input_shape(const std::string& name, const OnnxType& type, NamedSizes& named_sizes) {
  Shape shape;
  int64_t count = 1;
  for (const OnnxDim& dim : *type.dims) {
    if (dim.size) {
      if (*dim.size < 0 || *dim.size > kMaxSize / count) {
        refuse("input '{}' cannot have size {} on axis {}", name, *dim.size, shape.size());
      }
      count *= std::max<int64_t>(*dim.size, 1);
      shape.emplace_back(*dim.size);
    } else if (type.is_sequence) {
      shape.emplace_back();
    } else if (is_named(dim)) {
      Expr& size = named_sizes[dim.name];
      if (!exists(size)) size = new_size(dim.name);
      shape.push_back(size);
    } else {
      shape.push_back(new_size(text("{}_dim{}", name, shape.size())));
    }
  }
  return shape;
}

Port input_port(const OnnxValue& input, const OnnxType& type, NamedSizes& named_sizes) {
  if (!type.unsupported.empty()) {
    refuse("input '{}': {} are not supported as inputs", input.name, type.unsupported);
  }
  if (!type.element) refuse("input '{}' has no element type", input.name);
  if (!type.dims && !type.is_sequence) {
    refuse("input '{}' has no declared rank; give its shape with --shape, and -1 for open sizes",
           input.name);
  }
  Port port{.name = input.name,
            .has_default = input.initializer.has_value(),
            .dim_names = dim_names(type)};
  if (port.has_default || type.is_optional) port.present = new_symbol(kBool, "has_" + input.name);
  // An input that may be absent cannot tell the others their sizes.
  NamedSizes own_sizes;
  std::optional<Shape> shape;
  if (type.dims) shape = input_shape(input.name, type, port.present ? own_sizes : named_sizes);
  port.value = type.is_sequence ? new_sequence(*type.element, shape)
                                : Program::current().new_value(*type.element, *shape);
  port.value->name = input.name;
  return port;
}

// A map comes as two vectors of one length: its keys, then its values.
Operand add_map_ports(const OnnxValue& input, const OnnxType& type, Program& program) {
  if ((type.key != kInt64 && type.key != kString) || !type.element) {
    refuse("input '{}': a map must have int64 or string keys, and scalar values", input.name);
  }
  const Expr entries = new_size(input.name + "_entries");
  const auto add_port = [&](const char* part, Type element) {
    Value* value = program.new_value(element, {entries});
    value->name = input.name + part;
    program.inputs.push_back({.name = value->name,
                              .value = value,
                              .map_keys = Constant{*type.key, {0}},
                              .dim_names = {input.name + "_entries"}});
    return value;
  };
  const Tensor keys = add_port(".keys", *type.key);
  return {.tensor = add_port(".values", *type.element), .keys = keys};
}

Operand argument_for(const OnnxValue& input, const Port& port) {
  if (!port.has_default) return {port.value, port.present};
  const Operand given{port.value};
  const Operand fallback{constant_tensor(*input.initializer)};
  if (!can_merge(given, fallback)) {
    refuse("input '{}' and its initializer differ in type or rank", input.name);
  }
  return merge(port.present, {.results = {given}}, {.results = {fallback}}).front();
}

void require_declared_ranks(const OnnxGraph& graph, const Operands& results) {
  for (size_t k = 0; k < results.size(); ++k) {
    const OnnxType& declared = graph.output_types[k];
    if (!declared.dims || declared.is_sequence || declared.key) continue;
    require_rank(results[k].tensor, static_cast<int>(declared.dims->size()),
                 text("output '{}'", graph.outputs[k]->name));
  }
}

Port output_port(const std::string& name, const OnnxType& declared, const Operand& result) {
  if (!result.tensor) refuse("output '{}' is an omitted input of a function", name);
  if (result.keys) refuse("output '{}' is a map, and only ZipMap's maps can be outputs", name);
  if (declared.element && (declared.element != result.tensor.type() ||
                           declared.is_sequence != result.tensor->is_sequence)) {
    refuse("output '{}' is declared as {} of {}, but the graph computes {}", name,
           declared.is_sequence ? "a sequence" : "a tensor", *declared.element,
           onnx_type_name(result));
  }
  Port port{.name = name,
            .value = result.tensor.value(),
            .present = declared.is_optional ? is_present(result) : result.present,
            .map_keys = result.map_keys,
            .dim_names = dim_names(declared)};
  if (port.dim_names.size() != port.value->shape.size()) port.dim_names.clear();
  return port;
}

}  // namespace

std::vector<std::string> import_model(const std::string& path, Program& program) {
  const std::unique_ptr<OnnxModel> model = load_model(path);
  resolve(*model);
  const OnnxGraph& graph = model->graph;
  if (graph.outputs.empty()) refuse("the model has no outputs");

  const Insertion insertion(program.body);
  const InputTypes types(graph, program.options);
  NamedSizes named_sizes;
  Operands arguments;
  for (const OnnxValue* input : graph.inputs) {
    if (input->type.key) {
      arguments.push_back(add_map_ports(*input, input->type, program));
      continue;
    }
    program.inputs.push_back(input_port(*input, types.of(*input), named_sizes));
    arguments.push_back(argument_for(*input, program.inputs.back()));
  }
  const Operands results = GraphImporter().import_graph(
      graph, arguments, program.body,
      [&](const Operands& outputs) { require_declared_ranks(graph, outputs); });
  for (size_t k = 0; k < results.size(); ++k) {
    program.outputs.push_back(
        output_port(graph.outputs[k]->name, graph.output_types[k], results[k]));
  }
  return model->files;
}

}  // namespace onnxc::frontend
