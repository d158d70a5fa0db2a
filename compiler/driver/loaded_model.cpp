#include "compiler/driver/loaded_model.h"

#include <dlfcn.h>

#include "compiler/driver/terminal.h"

namespace onnxc::driver {
namespace {

// Stays open until the process ends, since `verify` loads many models from one library.
void* open_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) refuse("cannot load the compiled model: {}", dlerror());
  return library;
}

onnxc_value borrow(const ir::Constant& tensor) {
  return {.kind = ONNXC_TENSOR,
          .type = static_cast<int32_t>(tensor.type),
          .rank = static_cast<int32_t>(tensor.shape.size()),
          .shape = tensor.shape.data(),
          .data = tensor.storage.get()};
}

onnxc_value borrow(Data::Kind kind, const std::vector<onnxc_value>& tensors,
                   const onnxc_port& port) {
  if (kind == Data::Kind::kAbsent) return {};
  if (kind == Data::Kind::kTensor) return tensors[0];
  return {.kind = ONNXC_SEQUENCE,
          .type = tensors.empty() ? port.type : tensors[0].type,
          .tensors = tensors.data(),
          .length = std::ssize(tensors)};
}

ir::Constant copy_tensor(const onnxc_value& value) {
  return ir::Constant::copy_of(static_cast<ir::Type>(value.type),
                               {value.shape, value.shape + value.rank}, value.data);
}

Data copy(const onnxc_value& value) {
  if (value.kind == ONNXC_ABSENT) return {};
  if (value.kind == ONNXC_TENSOR) return Data::of(copy_tensor(value));
  Data sequence{Data::Kind::kSequence};
  for (const onnxc_value& tensor : std::span(value.tensors, value.length)) {
    sequence.tensors.push_back(copy_tensor(tensor));
  }
  return sequence;
}

}  // namespace

template <class Function>
Function* LoadedModel::find(const char* suffix) const {
  void* symbol = dlsym(library_, (name_ + suffix).c_str());
  if (!symbol) refuse("cannot load the compiled model: {}", dlerror());
  return reinterpret_cast<Function*>(symbol);
}

LoadedModel::LoadedModel(const LibraryBuilder& builder, const std::string& library,
                         const std::string& name, const Execution& execution)
    : library_(open_library(library)),
      name_(name),
      signature_(find<const onnxc_signature*()>("_signature")()),
      run_(find<std::remove_pointer_t<decltype(run_)>>("_run")),
      instance_(nullptr, find<void(onnxc_model*)>("_destroy")),
      output_values_(signature_->output_count) {
  const std::string weights_path = builder.external_weights_path(name);
  const onnxc_options options{
      .threads = execution.threads, .seed = execution.seed, .weights_path = weights_path.c_str()};
  onnxc_model* instance = nullptr;
  const int status = find<int(const onnxc_options*, onnxc_model**)>("_create")(&options, &instance);
  instance_.reset(instance);
  if (status != ONNXC_OK) fail(status);
}

LoadedModel LoadedModel::from_onnx(const LibraryBuilder& builder, const std::string& model_path,
                                   const Execution& execution) {
  const std::string name = "model";
  const Progress progress("compiling");
  builder.translate(model_path, name);
  return {builder, builder.build({name}), name, execution};
}

std::span<const onnxc_port> LoadedModel::input_ports() const {
  return {signature_->inputs, signature_->input_count};
}

std::span<const onnxc_port> LoadedModel::output_ports() const {
  return {signature_->outputs, signature_->output_count};
}

void LoadedModel::set_inputs(std::vector<Data> inputs) {
  inputs_ = std::move(inputs);
  input_tensors_.assign(inputs_.size(), {});
  input_values_.clear();
  for (size_t k = 0; k < inputs_.size(); ++k) {
    for (const ir::Constant& tensor : inputs_[k].tensors)
      input_tensors_[k].push_back(borrow(tensor));
    input_values_.push_back(borrow(inputs_[k].kind, input_tensors_[k], input_ports()[k]));
  }
}

void LoadedModel::run() {
  const int status = run_(instance_.get(), input_values_.data(), input_values_.size(),
                          output_values_.data(), output_values_.size());
  if (status != ONNXC_OK) fail(status);
}

std::vector<Data> LoadedModel::outputs() const {
  std::vector<Data> outputs;
  for (const onnxc_value& value : output_values_) outputs.push_back(copy(value));
  return outputs;
}

std::span<const onnxc_profile_entry> LoadedModel::profile() const {
  const onnxc_profile_entry* entries = nullptr;
  const size_t count = find<size_t(const onnxc_model*, const onnxc_profile_entry**)>("_profile")(
      instance_.get(), &entries);
  return {entries, count};
}

void LoadedModel::fail(int status) const {
  const char* reason = find<const char*(const onnxc_model*)>("_error")(instance_.get());
  if (status == ONNXC_UNAVAILABLE) throw Unavailable(reason);
  throw CompileError(reason);
}

}  // namespace onnxc::driver
