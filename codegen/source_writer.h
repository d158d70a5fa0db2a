#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "codegen/weight_table.h"
#include "compiler/ir/program.h"
#include "compiler/planner/memory_plan.h"
#include "compiler/support/function_ref.h"

namespace onnxc::codegen {

// The side file of embedded or external weights. It shares the constants' storage.
struct WeightsFile {
  std::string name;
  // Else the assembler embeds it, and it is not needed once the source is compiled. An external
  // file's path is the model's `weights_path` option.
  bool is_external = false;
  std::string preamble;
  WeightTable table;

  // Hands over the file's bytes in order.
  void stream(FunctionRef<void(std::string_view)> write) const;
};

// Files that belong in one folder.
struct GeneratedModel {
  std::string source;  // names the weights' hash, so it changes whenever they do
  std::string header_name;
  std::string header;
  std::optional<WeightsFile> weights;
};

// `source_name` is the file that the source will be saved as, without a folder: "vad.cpp".
// Refuses an Options::name that is not a usable identifier; see model_name_for().
GeneratedModel write_model(ir::Program& program, const planner::MemoryPlan& plan,
                           const std::string& source_name);

}  // namespace onnxc::codegen
