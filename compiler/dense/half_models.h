#pragma once

#include "compiler/ir/program.h"

namespace onnxc::dense {

// In a float16 or bfloat16 model, what follows from a product stays float32 until it must be
// stored. Its last bits depend on the order of a sum anyway, and roundings between the nodes would
// hide attention and epilogues from the other passes. Fills Program::half_products.
void widen_half_models(ir::Program& program);

}  // namespace onnxc::dense
