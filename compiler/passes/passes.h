#pragma once

#include "compiler/ir/program.h"

// pipeline.cpp says in which order these run, and why.
namespace onnxc::passes {

// Drops what no output or check needs, and checks that an earlier one already makes.
void remove_dead_code(ir::Program& program);

// Loads through views go to the tensors beneath, and each computed tensor takes the axis order of
// its input. Transposes into and out of a kernel's layout then cancel across the nodes between.
void inline_views(ir::Program& program);

// Nodes that compute the same tensor are replaced by the first of them.
void share_repeats(ir::Program& program);

// Runs once before a loop what every trip would compute alike.
void hoist_invariants(ir::Program& program);

// Kernels read views in place, through strides or as aliases.
void bind_operands(ir::Program& program);
// Whether a kernel can take these strides for an operand that is now dense. May adjust them.
bool fit_strides(ir::Exprs& strides, const ir::Argument& operand);

// Writes producers into their consumers, where that saves more than it repeats.
void fuse(ir::Program& program);

// Hands elementwise work to the CPU matmul or convolution before it, to be done in cache.
void attach_epilogues(ir::Program& program);

// Evaluates what depends on constants alone, and frees the constants that are then unused.
void fold_constants(ir::Program& program);

// Whether fold_constants() would store it.
bool is_worth_folding(const ir::Value& value);

// Records that `absorbed` now runs as part of `node`.
void add_origins(ir::Node& node, const ir::Node& absorbed);

}  // namespace onnxc::passes
