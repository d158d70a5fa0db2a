#pragma once

#include "onnxc/context.h"

namespace onnxc::cpu {

struct CouplingParameters {
  const float* pairwise;  // for each sample and pair of classes i < j, the probability of i
  int64_t samples;
  int64_t classes;
  float* probabilities;  // [samples, classes]
};

void couple_pairs(Context& host, const CouplingParameters& p);

}  // namespace onnxc::cpu
