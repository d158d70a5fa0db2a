#pragma once

#include "compiler/frontend/op.h"

// Prefix scans, and the compaction that operators with data-dependent sizes build on them.
namespace onnxc::frontend {

struct ScanOrder {
  bool exclusive = false;
  bool reverse = false;
};

// Running sums (kAdd) or products (kMul) along the middle axis of x[outer, length, inner].
Tensor prefix_scan(Primitive combine, Tensor x, ScanOrder order = {});

// Where each of a row of items goes when each takes sizes[item] consecutive places.
struct Placement {
  Tensor starts;
  Tensor ends;
  Expr total;  // a size, read at run time
};
Placement place_items(Tensor sizes);

// The positions of the true elements of a 1-D tensor, in order.
Tensor true_positions(const Placement& of_flags);
inline Tensor true_positions(Tensor flags) { return true_positions(place_items(flags)); }

}  // namespace onnxc::frontend
