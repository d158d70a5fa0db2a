#include <onnxruntime_cxx_api.h>

#include "runner.h"

namespace {

Ort::Session open_session(Ort::Env& environment, const Job& job) {
  environment.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(job.threads).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  return {environment, job.model_path.c_str(), options};
}

std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
  std::vector<const char*> pointers;
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

class OnnxruntimeRunner : public Runner {
 public:
  explicit OnnxruntimeRunner(Job& job) : session_(open_session(environment_, job)) {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    for (Input& input : job.inputs) {
      inputs_.push_back(Ort::Value::CreateTensor(
          memory, input.bytes.data(), input.bytes.size(), input.shape.data(), input.shape.size(),
          static_cast<ONNXTensorElementDataType>(input.type)));
    }
  }

  // After the first run, it writes into the same output tensors.
  void run() override {
    session_.Run(options_, input_pointers_.data(), inputs_.data(), inputs_.size(),
                 output_pointers_.data(), outputs_.data(), outputs_.size());
  }

  std::vector<std::string_view> outputs() override {
    std::vector<std::string_view> contents;
    for (const Ort::Value& output : outputs_) {
      contents.emplace_back(output.GetTensorData<char>(), output.GetTensorSizeInBytes());
    }
    return contents;
  }

 private:
  Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session_;
  Ort::RunOptions options_;
  std::vector<std::string> input_names_ = session_.GetInputNames();
  std::vector<std::string> output_names_ = session_.GetOutputNames();
  std::vector<const char*> input_pointers_ = pointers_to(input_names_);
  std::vector<const char*> output_pointers_ = pointers_to(output_names_);
  std::vector<Ort::Value> inputs_;
  std::vector<Ort::Value> outputs_{output_names_.size()};
};

}  // namespace

std::unique_ptr<Runner> make_runner(Job& job) { return std::make_unique<OnnxruntimeRunner>(job); }
