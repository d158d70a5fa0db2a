#pragma once

#include <cstdint>

#include "onnxc/scalar.h"

namespace onnxc::algorithms {

// Gaussian elimination with partial pivoting, in place. Each matrix's determinant is then the
// product of its diagonal; what lies below the diagonal means nothing.
struct Elimination {
  int64_t count;
  int64_t size;
  double* matrices;

  ONNXC_HOST_DEVICE double* row(int64_t matrix, int64_t index) const {
    return matrices + (matrix * size + index) * size;
  }
};

struct ChoosePivot {
  Elimination task;
  int64_t step;

  ONNXC_HOST_DEVICE void operator()(int64_t matrix, int64_t, int64_t) const {
    double* current = task.row(matrix, step);
    double* best = current;
    for (int64_t index = step + 1; index < task.size; ++index) {
      double* row = task.row(matrix, index);
      if (scalar::abs(row[step]) > scalar::abs(best[step])) best = row;
    }
    if (best == current) return;
    // Negating one of the swapped rows keeps the determinant.
    for (int64_t column = step; column < task.size; ++column) {
      const double moved = current[column];
      current[column] = best[column];
      best[column] = -moved;
    }
  }
};

struct SubtractPivotRow {
  Elimination task;
  int64_t step;

  ONNXC_HOST_DEVICE void operator()(int64_t matrix, int64_t below, int64_t) const {
    const double* pivot = task.row(matrix, step);
    double* row = task.row(matrix, step + 1 + below);
    if (row[step] == 0) return;  // as it is in every row when the pivot is 0
    const double factor = row[step] / pivot[step];
    for (int64_t column = step + 1; column < task.size; ++column) {
      row[column] -= factor * pivot[column];
    }
  }
};

template <class ForEach>
void triangulate(const ForEach& for_each, const Elimination& task) {
  for (int64_t step = 0; step + 1 < task.size; ++step) {
    for_each(task.count, 1, 1, ChoosePivot{task, step});
    for_each(task.count, task.size - step - 1, 1, SubtractPivotRow{task, step});
  }
}

}  // namespace onnxc::algorithms
