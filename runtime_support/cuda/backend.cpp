#include "cuda/recording.h"
#include "cuda/state.h"

namespace onnxc::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(onnxc::Context& host, const onnxc_options& options, Execute execute)
      : state_(host, options), execute_(execute) {}

  void run(onnxc::Context& /*host*/) override {
    const DeviceScope scope(state_.device);
    state_.begin_run();
    recordings_.run(state_, execute_);
    state_.deliver_outputs();
    state_.wait();
  }

  void copy(void* to, const void* from, size_t bytes) override { state_.copy(to, from, bytes); }

  // The session waits only for inputs that the host reads. They are fetched before a replay too,
  // so this does not stop a run from being recorded.
  void wait() override {
    const Activity before = state_.activity;
    state_.wait();
    state_.activity = before;
  }

  void cancel() noexcept override {
    __atomic_store_n(&state_.signals->cancelled, 1, __ATOMIC_SEQ_CST);
  }

  void abandon() noexcept override {
    cancel();  // a loop on the GPU may have no other reason to end
    cudaStreamSynchronize(state_.stream);
    cudaGetLastError();
  }

 private:
  Context::State state_;
  Recordings recordings_;
  Execute execute_;
};

}  // namespace

Backend* create_backend(onnxc::Context& host, const onnxc_options& options, Execute execute) {
  return new CudaBackend(host, options, execute);
}

}  // namespace onnxc::cuda
