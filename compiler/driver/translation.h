#pragma once

#include <string>
#include <vector>

#include "codegen/source_writer.h"
#include "compiler/ir/program.h"
#include "compiler/planner/memory_plan.h"
#include "compiler/support/function_ref.h"

namespace onnxc::driver {

// A model taken through the pipeline, up to the point where it can be printed.
struct Translation {
  Translation(const std::string& model_path, const Options& options);

  ir::Program program;
  std::vector<std::string> files_read;
  planner::MemoryPlan plan;
};

std::string source_name_for(const std::string& stem, Target target);

// Writes each file to path_for(its name).
void save(const codegen::GeneratedModel& model, const std::string& source_name,
          FunctionRef<std::string(const std::string&)> path_for);

}  // namespace onnxc::driver
