#include "compiler/support/error.h"

#include <fmt/format.h>

namespace onnxc {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void internal_error(const std::string& what) { throw std::logic_error("internal error: " + what); }

}  // namespace onnxc
