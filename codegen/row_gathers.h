#pragma once

#include <vector>

#include "codegen/kernel.h"

// Scalar loops whose rows all look up the same positions, as in Gather and GridSample.
namespace onnxc::codegen {

struct Store {
  ir::Expr offset;
  ir::Expr value;
};

// Lets one trip take several rows, so that it reads and checks each position once for them all. The
// last trip may repeat a row. Returns the stores of a trip, or none if the nest is of another kind.
std::vector<Store> gather_rows_together(LoopNest& nest);

// The selects that `values` always evaluate, with those of one condition side by side. Printed in
// that order, they share a branch.
ir::Exprs selects_by_condition(const ir::Exprs& values);

}  // namespace onnxc::codegen
