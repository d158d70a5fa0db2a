#include "compiler/frontend/operator_list.h"

#include <algorithm>

#include "compiler/frontend/extensions.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/schemas.h"

namespace onnxc::frontend {

std::vector<OperatorSupport> list_operators() {
  std::vector<OperatorSupport> operators;
  for (const SchemaInfo& schema : all_schemas()) {
    const std::string domain = display_domain(schema.domain);
    if (operators.empty() || operators.back().name != schema.name ||
        operators.back().domain != domain) {
      operators.push_back({domain, schema.name});
    }
    OperatorSupport& entry = operators.back();
    const KernelRow* row = kernel_table().find(schema.domain, schema.name, schema.version);
    if (row == nullptr) {
      (schema.has_function ? entry.expanded : entry.missing).push_back(schema.version);
    } else if (row->lowering) {
      entry.lowered.push_back(schema.version);
    } else {
      entry.unsupported.push_back(schema.version);
      entry.reason = row->unsupported_reason;
    }
  }
  return operators;
}

std::vector<std::string> list_extensions() {
  std::vector<std::string> names;
  for (const auto& [domain, name, overload] : extension_names()) {
    names.push_back(display_domain(domain) + "." + name);
  }
  for (const KernelRow& row : kernel_table().rows()) {
    if (row.domain == kMicrosoftDomain) names.push_back(row.domain + "." + row.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace onnxc::frontend
