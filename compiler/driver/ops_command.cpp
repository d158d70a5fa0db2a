#include <utility>

#include "compiler/driver/commands.h"
#include "compiler/driver/terminal.h"
#include "compiler/frontend/operator_list.h"
#include "compiler/support/strings.h"

namespace onnxc::driver {
namespace {

std::string spell(const std::vector<int>& versions) {
  return join(versions, ", ", [](int version) { return std::to_string(version); });
}

std::string spell_gaps(const frontend::OperatorSupport& support) {
  std::vector<std::string> gaps;
  if (!support.unsupported.empty()) {
    gaps.push_back(text("{} ({})", spell(support.unsupported), support.reason));
  }
  if (!support.missing.empty()) gaps.push_back(spell(support.missing));
  return join(gaps, "; ");
}

}  // namespace

bool print_operators() {
  print_line(R"(# Operators

`onnxc ops` prints this page from the kernel table, which CPU and CUDA share. The numbers are schema
versions: the opset in which ONNX introduced or changed an operator. Each serves later opsets until
the next change. An expanded version is compiled from the function that ONNX defines it with.)");
  std::string domain;
  for (const frontend::OperatorSupport& support : frontend::list_operators()) {
    if (std::exchange(domain, support.domain) != support.domain) {
      print_line("\n## {}\n\n| Operator | Lowered | Expanded | Not supported |\n|---|---|---|---|",
                 domain);
    }
    print_line("| {} | {} | {} | {} |", support.name, spell(support.lowered),
               spell(support.expanded), spell_gaps(support));
  }
  print_line(R"(
## Extensions

ONNX Runtime's tools and skl2onnx write these operators, which are outside the standard.
[conformance.md](conformance.md#extensions) lists the inputs and attributes that onnxc refuses.
)");
  for (const std::string& name : frontend::list_extensions()) print_line("- `{}`", name);
  return true;
}

}  // namespace onnxc::driver
