#pragma once

#include <cstdint>
#include <string_view>

#include "onnxc/element_type.h"

namespace onnxc {

inline std::string_view view_of(String string) {
  return {string.data, static_cast<size_t>(string.size)};
}

// How the compiler sorts tables for the runtime to search. NaN comes last, and equals itself.
struct KeyOrder {
  bool operator()(int64_t a, int64_t b) const { return a < b; }
  bool operator()(double a, double b) const { return a == a && !(a >= b); }
  bool operator()(String a, String b) const { return view_of(a) < view_of(b); }
};

}  // namespace onnxc
