#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/program.h"

namespace onnxc::planner {

// The tensors that must be written to a particular place.
struct Ownership {
  std::unordered_map<const ir::Value*, int> outputs;  // to the position of a graph output
  std::unordered_set<const ir::Value*> alternating;   // a loop's next carried values
  // Loop arguments that every trip updates where they lie, and the steps of those updates or of an
  // output's.
  std::unordered_set<const ir::Value*> in_place;
  // The sides of an If that the GPU steers, each to the result whose memory it is written to.
  std::unordered_map<const ir::Value*, const ir::Value*> sides;
};

// Adds a copy wherever a graph output or a carried value has no memory of its own.
Ownership settle_ownership(ir::Program& program);

// The places that hand on a sequence for the last time.
std::unordered_set<const ir::Value* const*> find_sequence_moves(ir::Program& program);

// The value whose whole storage this one is.
ir::Value* owner_of(ir::Value* value);

// Whether `update` is the last in a trip to need `operand`, and reads it only where it writes.
bool is_final_use(ir::Loop& loop, const ir::Node& update, const ir::Value* operand);

ir::Compute copy_of(ir::Value* source, ir::Value* output);

// The operand whose contents `value` starts with, if its node updates one.
ir::Value* updated_operand(const ir::Value& value);
// The same, unless the update also reads it in another way.
ir::Value* overwritable_operand(const ir::Value& value);

}  // namespace onnxc::planner
