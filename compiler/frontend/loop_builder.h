#pragma once

#include "compiler/frontend/op.h"
#include "compiler/frontend/operand.h"

// What Loop, Scan and SequenceMap share.
namespace onnxc::frontend {

struct OnnxGraph;

struct Trip {
  Operands carried;
  Tensors collected;
  Expr go_on = boolean(true);
};

struct LoopResults {
  Operands carried;
  Operands collected;  // sequences, with an element from each trip
};

// Makes up to `trip_limit` trips, the first only if `start` holds. `body` appends one trip's nodes,
// and is called again whenever what it was told about the carried values proves wrong.
LoopResults build_loop(Expr trip_limit, Expr start, const Operands& initial,
                       FunctionRef<Trip(Expr index, const Operands& carried)> body);

const OnnxGraph& graph_attribute(const Op& op, const std::string& name);

// Imports the node's `body`, whose outputs from `first_carried` on continue the `carried` values.
// The outputs after those are collected, and with first_carried 1, output 0 says whether to go on.
Trip import_trip(Op& op, const Operands& arguments, const Operands& carried, int first_carried);

}  // namespace onnxc::frontend
