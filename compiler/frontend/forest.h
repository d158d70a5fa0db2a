#pragma once

#include <vector>

#include "compiler/frontend/op.h"

namespace onnxc::frontend {

// Decision trees, whichever operator they came from.
struct Forest {
  // In the order of TreeEnsemble's numbers.
  enum class Comparison { kLessEqual, kLess, kGreaterEqual, kGreater, kEqual, kNotEqual, kMember };
  enum class Aggregate { kAverage, kSum, kMin, kMax };

  struct Link {
    bool is_leaf = false;
    int64_t index = 0;  // into `leaves` or `tests`
  };
  struct Test {
    int64_t feature = 0;
    Comparison comparison = Comparison::kLessEqual;
    std::vector<double> values;  // one, except for kMember
    bool nan_is_true = false;
    Link if_true;
    Link if_false;
  };
  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  std::vector<Link> roots;
  std::vector<Test> tests;
  std::vector<std::vector<Vote>> leaves;
  int64_t targets = 0;
  Aggregate aggregate = Aggregate::kSum;
};

// The aggregated votes [samples, targets], in the samples' type: float32 or float64. Refuses
// cycles, and links, features and targets that are out of range.
Tensor evaluate_forest(const Forest& forest, Tensor samples);

}  // namespace onnxc::frontend
