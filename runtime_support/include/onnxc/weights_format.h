#pragma once

#include <cstdint>

namespace onnxc {

// The start of an external weights file. The weights follow it, little-endian as it is.
struct WeightsPreamble {
  char magic[8] = {'o', 'n', 'n', 'x', 'c', '-', 'w', '\n'};
  uint64_t version = 1;
  uint64_t hash = 0;
  uint64_t bytes = 0;
  uint64_t padding[4] = {};  // aligns the weights
};
static_assert(sizeof(WeightsPreamble) == 64);

}  // namespace onnxc
