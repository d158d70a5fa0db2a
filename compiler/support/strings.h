#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxc {

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

template <class Range, class Spell>
std::string join(const Range& items, std::string_view separator, const Spell& spell) {
  std::vector<std::string> parts;
  for (const auto& item : items) parts.push_back(spell(item));
  return join(parts, separator);
}

}  // namespace onnxc
