#pragma once

#include "compiler/ir/program.h"

// A GPU kernel gives each row to a team of threads within one block, which share its reductions.
namespace onnxc::passes {

// The reductions of `body` that are worth sharing, inner ones first. Each is long, is evaluated
// whatever the data, and depends on no variable but `loops`.
ir::Exprs team_reductions(ir::Expr body, const ir::Index& loops);

// How many terms a reduction has, when its extents do not depend on each other.
ir::Expr length_of(ir::Expr reduction);

// Rewrites the Computes that teams would run badly. A few long rows or columns are reduced in two
// stages, so that every multiprocessor has work, and a reduction that many teams need is stored.
void split_gpu_reductions(ir::Program& program);

}  // namespace onnxc::passes
