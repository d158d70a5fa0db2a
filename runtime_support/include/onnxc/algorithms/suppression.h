#pragma once

#include <cstdint>

#include "onnxc/scalar.h"

namespace onnxc::algorithms {

// Non-maximum suppression of one list of scored boxes for each image and class.
struct Suppression {
  int64_t lists;
  int64_t classes;
  int64_t boxes;
  int64_t limit;  // on the boxes kept from one list
  float most_overlap;
  bool has_score_threshold;
  float score_threshold;
  const float* corners;  // [images, boxes, 4]: two low coordinates, then two high ones
  const float* scores;   // [lists, boxes]
  int64_t* kept;         // [lists, limit]
  int64_t* counts;       // [lists]

  ONNXC_HOST_DEVICE bool admits(float score) const {
    return !has_score_threshold || score > score_threshold;
  }

  ONNXC_HOST_DEVICE const float* corners_of(int64_t list) const {
    return corners + list / classes * boxes * 4;
  }

  // Whether the intersection of two boxes, over their union, is too large.
  ONNXC_HOST_DEVICE bool overlap(const float* a, const float* b) const {
    const float height = (a[2] < b[2] ? a[2] : b[2]) - (a[0] > b[0] ? a[0] : b[0]);
    const float width = (a[3] < b[3] ? a[3] : b[3]) - (a[1] > b[1] ? a[1] : b[1]);
    if (height <= 0 || width <= 0) return false;
    const float areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
    return height * width / (areas - height * width) > most_overlap;
  }
};

}  // namespace onnxc::algorithms
