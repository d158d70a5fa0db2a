#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace onnxc {

// "[2, 3]", with each axis as spell(axis) gives it.
template <class Spell>
std::string list_text(size_t count, const Spell& spell) {
  std::string text = "[";
  for (size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : ", ").append(spell(i));
  return text + "]";
}

inline std::string shape_text(const int64_t* shape, size_t rank) {
  return list_text(rank, [&](size_t axis) { return std::to_string(shape[axis]); });
}

}  // namespace onnxc
