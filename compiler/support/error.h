#pragma once

#include <fmt/base.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace onnxc {

// A fault in the model or another input. Its text is shown to the user.
class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { format_as(value); }) {
    return format_as(value);
  } else {
    return value;
  }
}

template <class... Arguments>
using Pattern = fmt::format_string<decltype(printable(std::declval<const Arguments&>()))...>;

// fmt::format without the cost of compiling <fmt/format.h> in every file.
template <class... Arguments>
std::string text(Pattern<Arguments...> pattern, const Arguments&... arguments) {
  return [&](const auto&... values) {
    return format_arguments(pattern.str, fmt::make_format_args(values...));
  }(printable(arguments)...);
}

template <class... Arguments>
[[noreturn]] void refuse(Pattern<Arguments...> pattern, const Arguments&... arguments) {
  throw CompileError(text<Arguments...>(pattern, arguments...));
}

// Throws std::logic_error: the fault is in onnxc, not in the model.
[[noreturn]] void internal_error(const std::string& what);

inline void ensure(bool holds, const char* what) {
  if (!holds) internal_error(what);
}

}  // namespace onnxc
