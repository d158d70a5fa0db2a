#include <algorithm>

#include "compiler/driver/commands.h"
#include "compiler/driver/data_files.h"
#include "compiler/driver/files.h"
#include "compiler/driver/loaded_model.h"
#include "compiler/driver/npy.h"
#include "compiler/driver/terminal.h"
#include "compiler/support/strings.h"

namespace onnxc::driver {
namespace {

constexpr int64_t kElementsShown = 8;

std::string summarize(const Data& data) {
  if (data.kind != Data::Kind::kTensor) return describe(data);
  const ir::Constant& tensor = data.tensors[0];
  std::vector<std::string> elements;
  for (int64_t k = 0; k < std::min(tensor.count(), kElementsShown); ++k) {
    elements.push_back(spell_element(tensor, k));
  }
  if (tensor.count() > kElementsShown) elements.emplace_back("...");
  return text("{} {{{}}}", describe(tensor), join(elements));
}

void save_outputs(const std::vector<Data>& outputs, const std::string& folder) {
  OutputFiles files(folder);
  for (size_t k = 0; k < outputs.size(); ++k) {
    for (size_t element = 0; element < outputs[k].tensors.size(); ++element) {
      const std::string name = outputs[k].kind == Data::Kind::kSequence
                                   ? text("output_{}_{}.npy", k, element)
                                   : text("output_{}.npy", k);
      write_file(files.stage(name), to_npy(outputs[k].tensors[element]));
    }
  }
  files.publish();
}

}  // namespace

bool run(const RunRequest& request, const Options& options) {
  const LibraryBuilder builder(options);
  LoadedModel model = LoadedModel::from_onnx(builder, request.model, request.execution);
  model.set_inputs(read_named_inputs(request.inputs, model.input_ports()));
  model.run();
  const std::vector<Data> outputs = model.outputs();
  if (!request.output_folder.empty()) save_outputs(outputs, request.output_folder);
  for (size_t k = 0; k < outputs.size(); ++k) {
    print_line("output {} '{}': {}", k, model.output_ports()[k].name, summarize(outputs[k]));
  }
  return true;
}

}  // namespace onnxc::driver
