#pragma once

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Once a carried tensor has room to grow, a concatenation onto its end need write only the added
// part. This also holds when slices of it grow one by one and are joined again, as the layers of a
// stacked cache are. The updates that replace those are valid only after Padding.
void append_in_place(ir::Block& body, ir::CarriedValue& carried);

}  // namespace onnxc::planner
