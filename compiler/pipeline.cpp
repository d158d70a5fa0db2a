#include "compiler/pipeline.h"

#include <cstdio>

#include "compiler/dense/half_models.h"
#include "compiler/dense/neighbours.h"
#include "compiler/dense/softmax.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/gpu_reductions.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/placement.h"
#include "compiler/planner/side_by_side.h"

namespace onnxc {
namespace {

void inspect(ir::Program& program, const char* stage) {
  if (program.options.dump_ir)
    std::fputs(text("== {}\n{}", stage, to_string(program)).c_str(), stderr);
  try {
    verify(program);
  } catch (const std::logic_error& error) {
    throw std::logic_error(text("{}, after the step '{}'", error.what(), stage));
  }
}

}  // namespace

planner::MemoryPlan optimize_and_plan(ir::Program& program) {
  const auto run = [&](const char* name, void (*pass)(ir::Program&)) {
    pass(program);
    passes::remove_dead_code(program);
    inspect(program, name);
  };
  const auto optimize = [&](const char* name, void (*pass)(ir::Program&)) {
    if (program.options.optimize) run(name, pass);
  };
  const bool cuda = program.options.target == Target::kCuda;

  inspect(program, "import");
  optimize("widen half models", dense::widen_half_models);
  optimize("inline views", passes::inline_views);
  optimize("share repeats", passes::share_repeats);
  optimize("look up one-hot products", dense::look_up_one_hot_products);
  // Attention comes first: its mask would else become the addend of its first product.
  optimize("find attention", dense::find_attention);
  optimize("share repeated heads", dense::share_repeated_heads);
  optimize("inline views", passes::inline_views);
  optimize("absorb epilogues", dense::absorb_epilogues);
  optimize("inline views", passes::inline_views);
  optimize("share repeats", passes::share_repeats);
  optimize("merge sibling products", dense::merge_sibling_products);
  run("expand softmaxes", dense::expand_softmaxes);
  run("select kernels", cuda ? dense::select_cuda_kernels : dense::select_cpu_kernels);
  optimize("inline views", passes::inline_views);
  optimize("bind operands", passes::bind_operands);
  optimize("share repeats", passes::share_repeats);
  // Fusion would tie what is invariant to what is not.
  optimize("hoist invariants", passes::hoist_invariants);
  optimize("fuse", passes::fuse);
  optimize("attach epilogues", cuda ? dense::attach_cuda_curves : passes::attach_epilogues);
  run("fold constants", passes::fold_constants);
  if (cuda) {
    optimize("split reductions", passes::split_gpu_reductions);
    optimize("stage loops", planner::stage_loops);
    optimize("place regions", planner::place_regions);
    run("place", planner::place);
    optimize("run side by side", planner::run_side_by_side);
  }
  return planner::plan_memory(program);
}

}  // namespace onnxc
