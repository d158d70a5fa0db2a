#include "compiler/driver/translation.h"

#include "compiler/driver/files.h"
#include "compiler/frontend/import.h"
#include "compiler/pipeline.h"

namespace onnxc::driver {

Translation::Translation(const std::string& model_path, const Options& options)
    : program(options),
      files_read(frontend::import_model(model_path, program)),
      plan(optimize_and_plan(program)) {}

std::string source_name_for(const std::string& stem, Target target) {
  return stem + (target == Target::kCuda ? ".cu" : ".cpp");
}

void save(const codegen::GeneratedModel& model, const std::string& source_name,
          FunctionRef<std::string(const std::string&)> path_for) {
  if (model.weights) {
    write_file(path_for(model.weights->name), [&](Sink sink) { model.weights->stream(sink); });
  }
  write_file(path_for(model.header_name), model.header);
  write_file(path_for(source_name), model.source);
}

}  // namespace onnxc::driver
