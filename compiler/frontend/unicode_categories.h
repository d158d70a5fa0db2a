#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace onnxc::frontend {

// The first and last code points of each run in a general category, such as "Lu", or in a group of
// them, such as "L". Empty for any other name.
std::vector<std::pair<int32_t, int32_t>> unicode_category(std::string_view name);

}  // namespace onnxc::frontend
