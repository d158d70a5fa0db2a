#pragma once

#include <cstdint>
#include <memory>

namespace onnxc {

// Maps the weights in an external file, once it is seen to be the model's. Models with the same
// weights share one mapping.
std::shared_ptr<const char> map_weights(const char* path, uint64_t hash, uint64_t bytes);

}  // namespace onnxc
