#pragma once

#include "cpu/block.h"
#include "onnxc/cpu/conv.h"

namespace onnxc::cpu {

// Lines of one image. Line y is at data + y % capacity * line_stride, so they may lie in a ring.
struct Lines {
  const float* data;
  int64_t line_stride;
  int64_t pixel_stride;
  int64_t capacity = INT64_MAX;
};

struct DepthwiseFilter {
  ConvAxis height;
  ConvAxis width;
  int64_t channels;
  const float* w;  // [taps, channels]
};

// Pixels [begin, end) of output line `y`; `result` starts at the first of them.
void depthwise_line(const DepthwiseFilter& filter, const Lines& lines, int64_t y, int64_t begin,
                    int64_t end, const Result<float>& result);

}  // namespace onnxc::cpu
