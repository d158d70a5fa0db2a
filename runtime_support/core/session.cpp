#include "core/session.h"

#include <algorithm>
#include <span>

#include "core/weights_file.h"

namespace onnxc {
namespace {

constexpr int kMaxThreads = 1024;
// Past this many pairs of an input and an output, looking for overlaps costs more than it saves.
constexpr size_t kMaxOverlapChecks = 4096;

void check_count(const char* what, const void* values, size_t count, size_t expected) {
  if (values == nullptr) count = 0;
  if (count != expected) {
    fail_with(ONNXC_INVALID_ARGUMENT, "the call has %zu %s, expected %zu", count, what, expected);
  }
}

}  // namespace

Session::Session(const Definition& definition, const onnxc_options& options)
    : definition_(definition), checker_(definition.signature) {
  try {
    start(options);
  } catch (...) {
    failure_ = Failure::current();
    status_ = failure_.code;
  }
}

void Session::start(const onnxc_options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail_with(ONNXC_INVALID_ARGUMENT, "the option 'threads' is %d, expected 1 to %d",
              options.threads, kMaxThreads);
  }
  weights_ = definition_.weights;
  if (definition_.weights_file != nullptr) {
    mapped_weights_ = map_weights(
        options.weights_path != nullptr ? options.weights_path : definition_.weights_file,
        definition_.weights_hash, definition_.weight_bytes);
    weights_ = mapped_weights_.get();
  }
  prepare_ports();
  scratch_.resize(definition_.buffer_count);
  buffers_ = scratch_.data();
  for (int i = 0; i < definition_.sequence_count; ++i) sequences_.emplace_back(sequence_pool_);
  for (const char* label : std::span(definition_.profile_labels, definition_.profile_label_count)) {
    profile_.push_back({label, 0, 0});
  }
  has_sequences_ = !sequences_.empty() || !port_sequences_.empty();
  seed_ = options.seed;
  threads_ = std::max(options.threads, 1);
  if (threads_ > 1) thread_pool_.emplace(threads_, options.thread_pool);
  if (definition_.create_backend != nullptr) {
    backend_.reset(definition_.create_backend(*this, options));
  }
}

void Session::prepare_ports() {
  const onnxc_signature& ports = definition_.signature;
  inputs_ = checker_.values();
  read_flags_ = std::make_unique<bool[]>(ports.input_count);
  inputs_read_ = read_flags_.get();
  always_keeps_outputs_ = ports.input_count * ports.output_count > kMaxOverlapChecks;
  for (const onnxc_port& port : std::span(ports.inputs, ports.input_count)) {
    input_states_.push_back({.sequence = sequence_for(port)});
    // These have many pointers, any of which could lead into an output.
    always_keeps_outputs_ |= (port.flags & ONNXC_PORT_SEQUENCE) || port.type == ONNXC_STRING;
  }
  for (const onnxc_port& port : std::span(ports.outputs, ports.output_count)) {
    output_states_.push_back({.sequence = sequence_for(port)});
  }
  own_slots_ = std::vector<OutputSlot>(ports.output_count);
}

std::unique_ptr<Session::RunSequence> Session::sequence_for(const onnxc_port& port) {
  if (!(port.flags & ONNXC_PORT_SEQUENCE)) return nullptr;
  auto sequence = std::make_unique<RunSequence>(sequence_pool_);
  port_sequences_.push_back(sequence.get());
  return sequence;
}

// `prepare` checks the inputs and chooses the output slots, which it leaves as they are.
template <class Prepare>
int Session::attempt_run(const Prepare& prepare) noexcept {
  if (status_ != ONNXC_OK) return status_;
  __atomic_store_n(&cancelled_, false, __ATOMIC_RELAXED);
  failure_.code = ONNXC_OK;
  failure_.message[0] = '\0';
  bool started = false;
  try {
    prepare();
    begin_outputs();
    started = true;
    execute();
    finish_outputs();
  } catch (...) {
    failure_ = Failure::current();
    if (started) {
      if (backend_) backend_->abandon();
      for (const OutputState& output : output_states_) output.slot->abandon_run();
    }
  }
  if (has_sequences_) release_sequences();
  run_arena_.reset();
  return failure_.code;
}

int Session::run(const Operand* const* inputs, Output* const* outputs) noexcept {
  const int code = attempt_run([&] {
    checker_.accept_all(true, [&](size_t i) {
      return InputChecker::Given{inputs[i]->value_, inputs[i]->tensor_stride_};
    });
    for (size_t i = 0; i < output_states_.size(); ++i) {
      if (outputs[i]->storage_ == nullptr) outputs[i]->storage_ = new OutputSlot;
      output_states_[i].slot = static_cast<OutputSlot*>(outputs[i]->storage_);
    }
  });
  for (size_t i = 0; i < output_states_.size(); ++i) {
    const auto* slot = static_cast<const OutputSlot*>(outputs[i]->storage_);
    if (slot != nullptr) outputs[i]->value_ = slot->value();
  }
  return code;
}

int Session::run(const onnxc_value* inputs, size_t input_count, onnxc_value* outputs,
                 size_t output_count) noexcept {
  const int code = attempt_run([&] {
    check_count("inputs", inputs, input_count, input_states_.size());
    check_count("outputs", outputs, output_count, output_states_.size());
    checker_.accept_all(
        false, [&](size_t i) { return InputChecker::Given{inputs[i], sizeof(onnxc_value)}; });
    for (size_t i = 0; i < own_slots_.size(); ++i) output_states_[i].slot = &own_slots_[i];
  });
  if (outputs != nullptr && output_count == own_slots_.size()) {
    for (size_t i = 0; i < output_count; ++i) outputs[i] = own_slots_[i].value();
  }
  return code;
}

inline void Session::begin_outputs() noexcept {
  const std::span inputs(inputs_, input_states_.size());
  for (size_t i = 0; i < output_states_.size(); ++i) {
    OutputSlot& slot = *output_states_[i].slot;
    bool is_read = always_keeps_outputs_;
    for (size_t k = 0; k < inputs.size() && !is_read; ++k) is_read = slot.holds(inputs[k].data);
    slot.begin_run(definition_.signature.outputs[i].type, is_read);
  }
}

inline void Session::execute() {
  ++runs_;
  if (!profile_.empty()) last_profiled_ = std::chrono::steady_clock::now();
  if (backend_) {
    backend_->run(*this);
  } else {
    definition_.execute(*this);
  }
}

inline void Session::finish_outputs() {
  for (size_t i = 0; i < output_states_.size(); ++i) {
    const auto& [slot, sequence] = output_states_[i];
    if (sequence && sequence->in_use) {
      publish_sequence(kHostMemory, static_cast<int>(i), sequence->sequence);
    }
    if (slot->value().type == ONNXC_STRING) slot->own_strings();
  }
}

void Session::release_sequences() noexcept {
  for (Sequence& sequence : sequences_) sequence.clear();
  for (RunSequence* port : port_sequences_) {
    port->sequence.clear();
    port->in_use = false;
  }
  sequence_pool_.reset();
}

size_t Session::profile_entries(const onnxc_profile_entry** entries) const noexcept {
  if (entries != nullptr) *entries = profile_.data();
  return profile_.size();
}

}  // namespace onnxc
