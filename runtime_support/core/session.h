#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/failure.h"
#include "core/input_checker.h"
#include "core/output_slot.h"
#include "core/thread_pool.h"
#include "onnxc/definition.h"
#include "onnxc/model.h"

namespace onnxc {

// One instance of a model. It stands between the caller and the generated code, and turns every
// failure of either into a status.
class Session final : public onnxc_model, public Context {
 public:
  // Throws only when there is no memory even for an error.
  Session(const Definition& definition, const onnxc_options& options);

  int run(const Operand* const* inputs, Output* const* outputs) noexcept override;
  int run(const onnxc_value* inputs, size_t input_count, onnxc_value* outputs,
          size_t output_count) noexcept;
  int status() const noexcept override { return status_; }
  const char* error() const noexcept override { return failure_.message; }
  void cancel() noexcept override {
    __atomic_store_n(&cancelled_, true, __ATOMIC_RELAXED);
    if (backend_) backend_->cancel();
  }
  size_t profile_entries(const onnxc_profile_entry** entries) const noexcept override;

 private:
  friend class Context;

  // A sequence that a run fills on first use, and that is emptied when the run ends.
  struct RunSequence {
    explicit RunSequence(SequencePool& pool) : sequence(pool) {}
    Sequence sequence;
    bool in_use = false;
  };
  struct InputState {
    Buffer downloaded;
    uint64_t downloaded_in_run = 0;
    std::unique_ptr<RunSequence> sequence;  // null for a tensor
  };
  struct OutputState {
    OutputSlot* slot = nullptr;
    std::unique_ptr<RunSequence> sequence;  // null for a tensor
  };

  void start(const onnxc_options& options);
  void prepare_ports();
  std::unique_ptr<RunSequence> sequence_for(const onnxc_port& port);
  template <class Prepare>
  int attempt_run(const Prepare& prepare) noexcept;
  void begin_outputs() noexcept;
  void execute();
  void finish_outputs();
  void release_sequences() noexcept;

  const Definition& definition_;
  onnxc_status status_ = ONNXC_OK;
  InputChecker checker_;
  SequencePool sequence_pool_;
  std::deque<Sequence> sequences_;
  std::vector<RunSequence*> port_sequences_;
  std::vector<InputState> input_states_;
  std::unique_ptr<bool[]> read_flags_;
  std::vector<OutputState> output_states_;
  std::vector<OutputSlot> own_slots_;  // for callers of the C ABI
  bool has_sequences_ = false;
  bool always_keeps_outputs_ = false;
  std::vector<Buffer> scratch_;
  std::shared_ptr<const char> mapped_weights_;
  uint64_t runs_ = 0;
  uint64_t seed_ = 0;
  std::vector<onnxc_profile_entry> profile_;
  std::chrono::steady_clock::time_point last_profiled_;
  std::optional<ThreadPool> thread_pool_;
  std::unique_ptr<Backend> backend_;
  Failure failure_;
};

}  // namespace onnxc
