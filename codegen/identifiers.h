#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxc::codegen {

// Any texts as distinct C and C++ identifiers. Names that are already usable keep their spelling.
std::vector<std::string> distinct_identifiers(const std::vector<std::string>& names);

// Any text as a model's name, which is also a namespace at global scope.
std::string model_name_for(std::string_view name);

}  // namespace onnxc::codegen
