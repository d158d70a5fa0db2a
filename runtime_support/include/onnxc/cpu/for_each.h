#pragma once

#include <algorithm>
#include <cstdint>

#include "onnxc/context.h"

// How the CPU runs the steps of onnxc/algorithms/: for_each(a, b, c, body) calls body(i, j, k) for
// every index below (a, b, c), in any order.
namespace onnxc::cpu {

// How many items, each of `cost` operations, are worth handing to another thread.
inline int64_t items_per_task(int64_t cost) {
  constexpr int64_t kOperationsPerTask = 1 << 14;
  return 1 + kOperationsPerTask / std::max<int64_t>(cost, 1);
}

struct SerialForEach {
  template <class Body>
  void operator()(int64_t a, int64_t b, int64_t c, const Body& body) const {
    for (int64_t i = 0; i < a; ++i) {
      for (int64_t j = 0; j < b; ++j) {
        for (int64_t k = 0; k < c; ++k) body(i, j, k);
      }
    }
  }
};

struct ParallelForEach {
  Context& host;
  int64_t cost = 1;  // of one call of the body

  template <class Body>
  void operator()(int64_t a, int64_t b, int64_t c, const Body& body) const {
    if (a * b == 0) return;
    host.parallel_for(a * b, items_per_task(c * cost), [&](int64_t begin, int64_t end) {
      int64_t i = begin / b;
      int64_t j = begin % b;
      for (int64_t item = begin; item < end; ++item) {
        for (int64_t k = 0; k < c; ++k) body(i, j, k);
        if (++j == b) {
          j = 0;
          ++i;
        }
      }
    });
  }
};

// Calls body(row, scratch) for each row, with `scratch_count` elements private to the thread.
template <class Scratch, class Body>
void for_each_row(Context& host, int64_t rows, int64_t cost, Scratch* scratch,
                  int64_t scratch_count, const Body& body) {
  host.parallel_for(rows, items_per_task(cost), [&](int64_t begin, int64_t end) {
    Scratch* own = scratch + Context::thread_index() * scratch_count;
    for (int64_t row = begin; row < end; ++row) body(row, own);
  });
}

}  // namespace onnxc::cpu
