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

// Of the output: [begin, end) in each of lines [top, bottom).
struct Pixels {
  int64_t top;
  int64_t bottom;
  int64_t begin;
  int64_t end;
};

// `result` has whole lines, and starts with the top one.
void depthwise_lines(const DepthwiseFilter& filter, const Lines& lines, const Pixels& pixels,
                     const Result<float>& result);

}  // namespace onnxc::cpu
