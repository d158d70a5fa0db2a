// What every model's C++ API shares.
#pragma once

#include "onnxc/c_api.h"
#include "onnxc/status.h"
#include "onnxc/tensor.h"

// The calls are virtual so that C++ callers need only the C ABI's create function from a library.
struct onnxc_model {
  virtual ~onnxc_model() = default;

  // Each array has one entry per port. The C++ types vouch for the element types.
  virtual int run(const onnxc::Operand* const* inputs, onnxc::Output* const* outputs) noexcept = 0;
  virtual int status() const noexcept = 0;  // of its creation
  virtual const char* error() const noexcept = 0;
  virtual void cancel() noexcept = 0;
  virtual size_t profile_entries(const onnxc_profile_entry** entries) const noexcept = 0;
};

namespace onnxc {

using ModelOptions = onnxc_options;

// The base of each generated Model. One serves one thread at a time, except for cancel().
class ModelBase {
 public:
  ModelBase(ModelBase&& other) noexcept : model_(other.model_) { other.model_ = nullptr; }
  ModelBase& operator=(ModelBase&& other) noexcept {
    onnxc_model* const replaced = model_;
    model_ = other.model_;
    other.model_ = replaced;
    return *this;
  }

  // Whether the model could be created. If not, every run fails in the same way.
  Status status() const {
    if (model_ == nullptr) return {ONNXC_OUT_OF_MEMORY, "out of memory, or the model was moved"};
    return {model_->status(), model_->error()};
  }

  // From any thread: makes the run in progress, if there is one, fail with ONNXC_CANCELLED.
  void cancel() {
    if (model_ != nullptr) model_->cancel();
  }

  // For the model's C ABI.
  onnxc_model* c_model() const { return model_; }

 protected:
  ModelBase(int (*create)(const onnxc_options*, onnxc_model**), const ModelOptions& options) {
    create(&options, &model_);
  }
  ~ModelBase() { delete model_; }

  Status run_operands(std::initializer_list<const Operand*> inputs,
                      std::initializer_list<Output*> outputs) {
    if (model_ == nullptr) return status();
    const int code = model_->run(inputs.begin(), outputs.begin());
    return code == ONNXC_OK ? Status() : Status(code, model_->error());
  }

 private:
  onnxc_model* model_ = nullptr;
};

}  // namespace onnxc
