#include <algorithm>
#include <unordered_map>

#include "compiler/driver/commands.h"
#include "compiler/driver/json.h"
#include "compiler/driver/report.h"
#include "compiler/driver/terminal.h"

namespace onnxc::driver {
namespace {

// Many exporters leave nodes unnamed.
std::string label_of(const ir::Origin& origin) {
  return origin.name.empty() && !origin.outputs.empty() ? "-> " + origin.outputs[0] : origin.name;
}

void print_text(const Report& report) {
  for (const auto& port : report.inputs) print_line("input  {}: {}", port.name, port.type);
  for (const auto& port : report.outputs) print_line("output {}: {}", port.name, port.type);

  size_t width = 8;
  for (const auto& node : report.nodes) width = std::max(width, node.origin->op_type.size());
  print_line("\n{:{}} version runs on  node: reason", "operator", width);
  for (const auto& [origin, placement, reason] : report.nodes) {
    print_line("{:{}} {:7} {:7}  {}: {}", origin->op_type, width, origin->version, placement,
               label_of(*origin), reason);
  }

  print_line("\nnodes: {}, kernels: {}, host fallbacks: {}, copies: {}", report.nodes.size(),
             report.kernels, report.counts.host_fallbacks, report.counts.copies);
  print_line("weights: {} bytes", report.weight_bytes);
  print_line("scratch: {}, in {} buffers",
             report.scratch_bytes ? text("{} bytes", *report.scratch_bytes) : "sized at run time",
             report.scratch_buffers);
}

llvm::json::Array to_json(const std::vector<Report::Port>& ports) {
  llvm::json::Array array;
  for (const auto& [name, type] : ports) {
    array.push_back(llvm::json::Object{{"name", json_text(name)}, {"type", json_text(type)}});
  }
  return array;
}

llvm::json::Object to_json(const Report& report) {
  llvm::json::Array nodes;
  for (const auto& [origin, placement, reason] : report.nodes) {
    nodes.push_back(llvm::json::Object{{"name", json_text(origin->name)},
                                       {"operator", json_text(origin->op_type)},
                                       {"domain", json_text(origin->domain)},
                                       {"version", origin->version},
                                       {"placement", placement},
                                       {"reason", json_text(reason)}});
  }
  return llvm::json::Object{{"inputs", to_json(report.inputs)},
                            {"outputs", to_json(report.outputs)},
                            {"nodes", std::move(nodes)},
                            {"kernels", report.kernels},
                            {"host_fallbacks", report.counts.host_fallbacks},
                            {"copies", report.counts.copies},
                            {"weight_bytes", report.weight_bytes},
                            {"scratch_buffers", report.scratch_buffers},
                            {"scratch_bytes", report.scratch_bytes}};
}

std::string dot_string(const std::string& label) {
  const llvm::json::Value unicode = json_text(label);
  const llvm::StringRef letters = *unicode.getAsString();
  std::string quoted = "\"";
  for (const char letter : letters) {
    if (letter == '\n') {
      quoted += "\\n";
    } else if (letter == '&') {
      quoted += "&amp;";
    } else {
      if (letter == '"' || letter == '\\') quoted += '\\';
      quoted += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return quoted + '"';
}

const char* colour_of(const std::string& placement) {
  return placement == "gpu" ? "palegreen" : placement == "cpu" ? "lightskyblue" : "gray90";
}

void print_dot(const Report& report) {
  std::unordered_map<std::string, size_t> producers;
  size_t count = 0;
  const auto add_vertex = [&](const std::string& label, const std::string& style,
                              const std::vector<std::string>& inputs,
                              const std::vector<std::string>& outputs) {
    print_line("  n{} [label={}, {}];", ++count, dot_string(label), style);
    for (const std::string& input : inputs) {
      if (!input.empty() && producers.contains(input))
        print_line("  n{} -> n{};", producers[input], count);
    }
    for (const std::string& output : outputs) producers[output] = count;
  };

  print_line("digraph model {{");
  for (const auto& [name, type] : report.inputs)
    add_vertex(name + "\n" + type, "shape=oval", {}, {name});
  for (const auto& [origin, placement, reason] : report.nodes) {
    add_vertex(
        text("{}-{} ({})\n{}", origin->op_type, origin->version, placement, label_of(*origin)),
        text("shape=box, style=filled, fillcolor={}, tooltip={}", colour_of(placement),
             dot_string(reason)),
        origin->inputs, origin->outputs);
  }
  for (const auto& [name, type] : report.outputs)
    add_vertex(name + "\n" + type, "shape=oval", {name}, {});
  print_line("}}");
}

}  // namespace

bool inspect(const InspectRequest& request, const Options& options) {
  Translation translation(request.model, options);
  const Report report = report_on(translation);
  if (request.json) {
    print_json(to_json(report));
  } else if (request.dot) {
    print_dot(report);
  } else {
    print_text(report);
  }
  return true;
}

}  // namespace onnxc::driver
