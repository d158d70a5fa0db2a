#pragma once

#include "compiler/ir/builder.h"

// Runs the trips of a loop side by side, by giving each tensor of its body an axis for the trip.
namespace onnxc::frontend {

// Holds for a counted loop that carries nothing, and whose body is index expressions, products,
// convolutions and softmaxes of one shape. `elements` are what a trip yields.
bool can_batch_trips(const ir::Loop& loop, const ir::Tensors& elements);

// Appends nodes that stand in for the loop. Returns each element of all trips, stacked.
ir::Tensors batch_trips(const ir::Loop& loop, const ir::Tensors& elements);

}  // namespace onnxc::frontend
