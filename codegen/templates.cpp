#include "codegen/templates.h"

#include <span>

#include "compiler/support/error.h"

namespace onnxc::codegen {
namespace {

constexpr Field kTemplates[] = {
#include "templates.inc"
};

std::string_view value_of(std::span<const Field> fields, std::string_view wanted) {
  for (const auto& [key, value] : fields) {
    if (key == wanted) return value;
  }
  internal_error(text("no template or field is called {}", wanted));
}

}  // namespace

std::string fill_template(std::string_view name, std::initializer_list<Field> fields) {
  std::string_view rest = value_of(kTemplates, name);
  std::string filled;
  for (size_t start = rest.find('@'); start != rest.npos; start = rest.find('@')) {
    const size_t end = rest.find('@', start + 1);
    const std::string_view value = value_of(fields, rest.substr(start + 1, end - start - 1));
    filled.append(rest.substr(0, start)).append(value);
    rest.remove_prefix(end + 1);
    if (filled.ends_with('\n') && rest.starts_with('\n')) rest.remove_prefix(1);
  }
  return filled.append(rest);
}

}  // namespace onnxc::codegen
