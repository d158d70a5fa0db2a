#pragma once

#include <string>

#include "codegen/weight_table.h"
#include "codegen/writer.h"
#include "compiler/ir/program.h"

// A model's inputs and outputs, as its callers see them.
namespace onnxc::codegen {

// Defines the onnxc_port tables, and returns an initializer for the onnxc_signature.
std::string write_signature(Writer& out, const ir::Program& program, WeightTable& weights);

// The text of the model's header.
std::string write_header(const ir::Program& program);

}  // namespace onnxc::codegen
