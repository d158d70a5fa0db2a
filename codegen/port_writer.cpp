#include "codegen/port_writer.h"

#include <algorithm>
#include <unordered_map>

#include "codegen/identifiers.h"
#include "codegen/templates.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {
namespace {

using Ports = std::vector<ir::Port>;

int64_t size_on(const ir::Port& port, size_t axis) {
  const ir::Expr extent = port.value->shape[axis];
  return extent ? extent.as_integer().value_or(-1) : -1;
}

std::string dim_name(const ir::Port& port, size_t axis) {
  return axis < port.dim_names.size() ? port.dim_names[axis] : "";
}

std::string flags_of(const ir::Port& port) {
  std::vector<std::string> flags;
  if (port.value->is_sequence) flags.emplace_back("ONNXC_PORT_SEQUENCE");
  if (port.has_default)
    flags.emplace_back("ONNXC_PORT_DEFAULT");
  else if (port.present)
    flags.emplace_back("ONNXC_PORT_OPTIONAL");
  if (port.map_keys) flags.emplace_back("ONNXC_PORT_MAP");
  return flags.empty() ? "0" : join(flags, " | ");
}

class SignatureWriter {
 public:
  SignatureWriter(Writer& out, const Ports& inputs, WeightTable& weights)
      : out_(out), weights_(weights) {
    for (const ir::Port& port : inputs) {
      for (const ir::Expr extent : port.value->shape) {
        if (!extent) continue;
        if (extent->kind == ir::Kind::kSymbol) symbols_.emplace(extent, symbols_.size());
      }
    }
  }

  // Returns the count and the table, as initializers.
  std::string write_table(const std::string& role, const Ports& ports) {
    if (ports.empty()) return "0, nullptr";
    std::vector<std::string> rows;
    for (const ir::Port& port : ports) {
      rows.push_back(row(port, write_dims(text("k{}{}Dims", role, rows.size()), port)));
    }
    const auto table = out_.open(text("const onnxc_port k{}s[] =", role), "};");
    for (const std::string& line : rows) out_.write(line);
    return text("{}, k{}s", ports.size(), role);
  }

 private:
  std::string write_dims(const std::string& name, const ir::Port& port) {
    const ir::Shape& shape = port.value->shape;
    if (shape.empty()) return "nullptr";
    std::vector<std::string> dims;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto symbol = shape[axis] ? symbols_.find(shape[axis]) : symbols_.end();
      dims.push_back(text("{{{}, {}, {}}}", size_on(port, axis),
                          symbol == symbols_.end() ? -1 : symbol->second,
                          string_literal(dim_name(port, axis))));
    }
    out_.line("const onnxc_dim {}[] = {{{}}};", name, join(dims));
    return name;
  }

  std::string row(const ir::Port& port, const std::string& dims) {
    const ir::Value& value = *port.value;
    std::string fields = text(".name = {}, .type = {}, .flags = {}, .rank = {}, .dims = {}",
                              string_literal(port.name), static_cast<int>(value.type),
                              flags_of(port), value.has_rank ? std::ssize(value.shape) : -1, dims);
    if (const auto& keys = port.map_keys) {
      fields += text(", .key_type = {}, .key_count = {}, .keys = {}", static_cast<int>(keys->type),
                     keys->count(), keys->count() == 0 ? "nullptr" : weights_.array_of(*keys));
    }
    return text("{{{}}},", fields);
  }

  Writer& out_;
  WeightTable& weights_;
  std::unordered_map<ir::Expr, int> symbols_;
};

// "'state': [2, batch, 128]"
std::string describe_port(const ir::Port& port) {
  std::vector<std::string> dims;
  for (size_t axis = 0; axis < port.value->shape.size(); ++axis) {
    const int64_t size = size_on(port, axis);
    const std::string name = dim_name(port, axis);
    dims.push_back(size >= 0 ? std::to_string(size) : name.empty() ? "any" : name);
  }
  std::string note;
  if (port.present) note = port.has_default ? ", has a default" : ", optional";
  if (port.map_keys && port.map_keys->count() > 0)
    note += ", a map per row with the keys in signature()";
  return comment_text(text("'{}': ", port.name)) +
         (port.value->has_rank ? comment_text(text("[{}]", join(dims))) : "any shape") + note;
}

// The members of Inputs or Outputs, and their addresses.
struct Members {
  std::string declarations;
  std::string addresses;
};

Members members_of(const Ports& ports, const char* object, const char* tensor,
                   const char* sequence) {
  std::vector<std::string> names;
  for (const ir::Port& port : ports) names.push_back(port.name);
  names = distinct_identifiers(names);
  Members members;
  for (size_t i = 0; i < ports.size(); ++i) {
    const ir::Value& value = *ports[i].value;
    members.declarations +=
        text("  onnxc::{}<{}> {}{{}};  // {}\n", value.is_sequence ? sequence : tensor,
             ir::cpp_type(value.type), names[i], describe_port(ports[i]));
  }
  members.addresses =
      join(names, ", ", [&](const std::string& name) { return text("&{}.{}", object, name); });
  return members;
}

bool has_narrow_type(const Ports& ports) {
  return std::ranges::any_of(ports, [](const ir::Port& port) {
    return ir::arithmetic_type(port.value->type) != port.value->type;
  });
}

}  // namespace

std::string write_signature(Writer& out, const ir::Program& program, WeightTable& weights) {
  SignatureWriter writer(out, program.inputs, weights);
  const std::string inputs = writer.write_table("Input", program.inputs);
  const std::string outputs = writer.write_table("Output", program.outputs);
  return text("{{ONNXC_ABI_VERSION, {}, {}, {}, {}}}",
              program.options.target == Target::kCuda ? "ONNXC_TARGET_CUDA" : "ONNXC_TARGET_CPU",
              string_literal(program.options.name), inputs, outputs);
}

std::string write_header(const ir::Program& program) {
  const Members inputs = members_of(program.inputs, "inputs", "TensorView", "SequenceView");
  const Members outputs = members_of(program.outputs, "outputs", "Tensor", "TensorSequence");
  std::string includes = "#include \"onnxc/model.h\"\n";
  if (has_narrow_type(program.inputs) || has_narrow_type(program.outputs)) {
    includes += "#include \"onnxc/narrow_types.h\"\n";
  }
  const std::string parameters =
      text("const Inputs&{}, Outputs&{}", program.inputs.empty() ? "" : " inputs",
           program.outputs.empty() ? "" : " outputs");
  return fill_template("model.h", {{"NAME", program.options.name},
                                   {"INCLUDES", includes},
                                   {"INPUT_MEMBERS", inputs.declarations},
                                   {"OUTPUT_MEMBERS", outputs.declarations},
                                   {"RUN_PARAMETERS", parameters},
                                   {"INPUT_OPERANDS", inputs.addresses},
                                   {"OUTPUT_OPERANDS", outputs.addresses}});
}

}  // namespace onnxc::codegen
