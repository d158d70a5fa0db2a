#include <stdexcept>

#include "onnxc/c_api.h"
#include "onnxc/element_type.h"
#include "runner.h"

// Compiled once, then linked with each model, all of which have this name.
extern "C" {
const onnxc_signature* workload_signature();
int workload_create(const onnxc_options*, onnxc_model**);
void workload_destroy(onnxc_model*);
int workload_run(onnxc_model*, const onnxc_value*, size_t, onnxc_value*, size_t);
const char* workload_error(const onnxc_model*);
}

namespace {

class OnnxcRunner : public Runner {
 public:
  explicit OnnxcRunner(const Job& job) : outputs_(workload_signature()->output_count) {
    const onnxc_options options{.threads = job.threads};
    check(workload_create(&options, &model_));
    for (const Input& input : job.inputs) {
      inputs_.push_back({.kind = ONNXC_TENSOR,
                         .type = input.type,
                         .rank = static_cast<int32_t>(input.shape.size()),
                         .shape = input.shape.data(),
                         .data = input.bytes.data()});
    }
  }
  ~OnnxcRunner() override { workload_destroy(model_); }

  void run() override {
    check(workload_run(model_, inputs_.data(), inputs_.size(), outputs_.data(), outputs_.size()));
  }

  std::vector<std::string_view> outputs() override {
    std::vector<std::string_view> contents;
    for (const onnxc_value& output : outputs_) {
      int64_t size = size_of(onnxc::ElementType{output.type});
      for (int axis = 0; axis < output.rank; ++axis) size *= output.shape[axis];
      contents.emplace_back(static_cast<const char*>(output.data), size);
    }
    return contents;
  }

 private:
  void check(int status) const {
    if (status != ONNXC_OK) throw std::runtime_error(workload_error(model_));
  }

  onnxc_model* model_ = nullptr;
  std::vector<onnxc_value> inputs_;
  std::vector<onnxc_value> outputs_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(Job& job) { return std::make_unique<OnnxcRunner>(job); }
