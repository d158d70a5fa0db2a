#include "compiler/support/strings.h"

#include <fmt/ranges.h>

namespace onnxc {

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

}  // namespace onnxc
