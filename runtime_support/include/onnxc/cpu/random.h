#pragma once

#include <cstdint>

#include "onnxc/context.h"

namespace onnxc::cpu {

struct NextSeed {
  uint64_t* seed;
};

// The key of a random operator that has no seed of its own.
inline void next_seed(Context& host, const NextSeed& parameters) {
  *parameters.seed = host.next_seed();
}

}  // namespace onnxc::cpu
