#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/driver/commands.h"
#include "compiler/driver/data.h"
#include "compiler/driver/library_builder.h"
#include "compiler/support/error.h"
#include "onnxc/c_api.h"

namespace onnxc::driver {

// This machine lacks the GPU or the instruction set that the model was compiled for.
class Unavailable : public CompileError {
 public:
  using CompileError::CompileError;
};

// An instance of a compiled model, used through its C ABI. Failures throw.
class LoadedModel {
 public:
  LoadedModel(const LibraryBuilder& builder, const std::string& library, const std::string& name,
              const Execution& execution);

  // Translates, builds and loads.
  static LoadedModel from_onnx(const LibraryBuilder& builder, const std::string& model_path,
                               const Execution& execution);

  std::span<const onnxc_port> input_ports() const;
  std::span<const onnxc_port> output_ports() const;

  void set_inputs(std::vector<Data> inputs);  // one per port
  void run();
  std::vector<Data> outputs() const;
  std::span<const onnxc_profile_entry> profile() const;

 private:
  template <class Function>
  Function* find(const char* suffix) const;
  [[noreturn]] void fail(int status) const;

  void* library_;
  std::string name_;
  const onnxc_signature* signature_;
  int (*run_)(onnxc_model*, const onnxc_value*, size_t, onnxc_value*, size_t);
  std::unique_ptr<onnxc_model, void (*)(onnxc_model*)> instance_;

  std::vector<Data> inputs_;
  std::vector<std::vector<onnxc_value>> input_tensors_;
  std::vector<onnxc_value> input_values_;
  std::vector<onnxc_value> output_values_;
};

}  // namespace onnxc::driver
