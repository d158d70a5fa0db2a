#include <openvino/runtime/core.hpp>

#include "runner.h"

namespace {

class OpenvinoRunner : public Runner {
 public:
  explicit OpenvinoRunner(Job& job)
      : model_(core_.compile_model(
            job.model_path, "CPU", ov::hint::performance_mode(ov::hint::PerformanceMode::LATENCY),
            ov::hint::inference_precision(job.bf16 ? ov::element::bf16 : ov::element::f32),
            ov::hint::enable_hyper_threading(true), ov::inference_num_threads(job.threads))),
        request_(model_.create_infer_request()) {
    for (size_t k = 0; k < job.inputs.size(); ++k) {
      Input& input = job.inputs[k];
      const ov::Shape shape(input.shape.begin(), input.shape.end());
      request_.set_input_tensor(k, {model_.input(k).get_element_type(), shape, input.bytes.data()});
    }
  }

  void run() override { request_.infer(); }

  std::vector<std::string_view> outputs() override {
    std::vector<std::string_view> contents;
    for (size_t k = 0; k < model_.outputs().size(); ++k) {
      const ov::Tensor output = request_.get_output_tensor(k);
      contents.emplace_back(static_cast<const char*>(output.data()), output.get_byte_size());
    }
    return contents;
  }

 private:
  ov::Core core_;
  ov::CompiledModel model_;
  ov::InferRequest request_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(Job& job) { return std::make_unique<OpenvinoRunner>(job); }
