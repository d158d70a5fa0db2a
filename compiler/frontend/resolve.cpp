#include <algorithm>

#include "compiler/frontend/custom_operator.h"
#include "compiler/frontend/extensions.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/limits.h"
#include "compiler/frontend/model.h"
#include "compiler/frontend/schemas.h"
#include "compiler/support/strings.h"

namespace onnxc::frontend {
namespace {

using Functions = std::map<FunctionName, OnnxFunction>;

// Visits only the functions that are called, and each of them once.
class Resolver {
 public:
  Resolver(Functions& functions, const Opsets& model_opsets)
      : functions_(functions), model_opsets_(model_opsets) {}

  void resolve_all(OnnxGraph& graph, const Opsets& opsets) {
    resolve(graph, opsets, 0);
    if (unsupported_.empty()) return;
    refuse("{} not supported:\n  {}",
           unsupported_.size() == 1 ? "1 node is" : text("{} nodes are", unsupported_.size()),
           join(unsupported_, "\n  "));
  }

 private:
  // Returns how many nodes the graph has once its functions are inlined.
  int64_t resolve(OnnxGraph& graph, const Opsets& opsets, int depth) {
    if (depth > kMaxNesting) refuse("functions are nested more than {} deep", kMaxNesting);
    int64_t count = std::ssize(graph.nodes);
    written_nodes_ += count;
    for (OnnxNode& node : graph.nodes) {
      const auto local = functions_.find({node.domain, node.op_type, node.overload});
      if (local != functions_.end()) {
        node.function = &local->second;
        count += resolve_call(node, local->second, depth + 1);
      } else if (std::string reason = find_lowering(node, opsets); !reason.empty()) {
        if (OnnxFunction* extension = find_extension(node, functions_)) {
          node.function = extension;
          count += resolve_call(node, *extension, depth + 1);
          reason = fit_to_extension(node, *extension);
        }
        if (!reason.empty()) unsupported_.push_back(text("{}: {}", node.describe(), reason));
      }
      count += resolve_subgraphs(node.attributes, opsets, depth + 1);
      if (count > written_nodes_ + kMaxAddedNodes) {
        refuse("inlining the model's functions would add more than {} nodes", kMaxAddedNodes);
      }
    }
    return count;
  }

  int64_t resolve_subgraphs(std::vector<OnnxAttribute>& attributes, const Opsets& opsets,
                            int depth) {
    int64_t count = 0;
    for (OnnxAttribute& attribute : attributes) {
      if (attribute.graph) count += resolve(*attribute.graph, opsets, depth);
    }
    return count;
  }

  int64_t resolve_call(const OnnxNode& node, OnnxFunction& function, int depth) {
    const auto [entry, is_new] = inlined_sizes_.try_emplace(&function);
    if (is_new) {
      function.opsets.insert(model_opsets_.begin(), model_opsets_.end());
      entry->second = resolve(function.body, function.opsets, depth) +
                      resolve_subgraphs(function.defaults, function.opsets, depth);
    }
    if (!entry->second) refuse("the function '{}' calls itself", node.op_type);
    return *entry->second;
  }

  // Returns why the node is not supported, or nothing.
  static std::string find_lowering(OnnxNode& node, const Opsets& opsets) {
    const int newest = newest_opset(node.domain);
    const auto import = opsets.find(node.domain);
    if (import != opsets.end()) {
      if (newest != 0 && import->second > newest) {
        refuse("the model uses opset {} of {}; the newest that onnxc knows is {}", import->second,
               display_domain(node.domain), newest);
      }
      node.opset = static_cast<int>(std::clamp<int64_t>(import->second, 0, INT32_MAX));
    }
    if (newest == 0) {
      node.row = custom_row(node);
      if (node.row == nullptr) node.row = kernel_table().find(node.domain, node.op_type, 1);
      return node.row ? "" : "its domain is not part of ONNX, and no --custom-op names it";
    }
    if (node.opset == 0) {
      refuse("{}: the model imports no opset of its domain; the file may be truncated",
             node.describe());
    }
    const std::optional<SchemaInfo> schema = find_schema(node.domain, node.op_type, node.opset);
    if (!schema) return "that opset has no such operator";
    node.schema = schema->schema;
    node.version = schema->version;
    node.row = kernel_table().find(node.domain, node.op_type, node.version);
    if (node.row != nullptr) return node.row->unsupported_reason;
    return schema->has_function ? "" : text("version {} is not implemented", node.version);
  }

  Functions& functions_;
  const Opsets& model_opsets_;
  std::map<const OnnxFunction*, std::optional<int64_t>> inlined_sizes_;  // empty while visited
  int64_t written_nodes_ = 0;
  std::vector<std::string> unsupported_;
};

}  // namespace

void resolve(OnnxModel& model) {
  Resolver(model.functions, model.opsets).resolve_all(model.graph, model.opsets);
}

void resolve(OnnxFunction& schema_function) {
  Functions none;
  // The bodies of preview operators name no opset of the standard domain.
  schema_function.opsets.emplace(kStandardDomain, newest_opset(kStandardDomain));
  Resolver(none, schema_function.opsets).resolve_all(schema_function.body, schema_function.opsets);
}

}  // namespace onnxc::frontend
