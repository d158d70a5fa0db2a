#pragma once

#include "compiler/planner/padding.h"

// Products and attention whose sizes grow from trip to trip. They run at their largest sizes,
// except that attention reads its number of keys from the GPU's memory.
namespace onnxc::planner {

// Whether a node is such a Call.
bool is_growing_product(const ir::Node& node, const RegionContents& contents);

// Comes before padding.apply().
void pad_products(ir::Block& body, Padding& padding);

}  // namespace onnxc::planner
