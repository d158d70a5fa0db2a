#pragma once

#include <cstdint>
#include <vector>

struct Audio {
  int64_t rate = 0;
  std::vector<float> samples;  // in [-1, 1)
};

// The first channel of a 16-bit PCM file. Throws std::runtime_error.
Audio read_wav(const char* path);
