#include "onnxc/context.h"

#include <span>
#include <utility>

#include "core/session.h"

namespace onnxc {
namespace {

Session& session_of(Context* context) { return *static_cast<Session*>(context); }
const Session& session_of(const Context* context) { return *static_cast<const Session*>(context); }

size_t element_bytes(const onnxc_value& value) {
  return size_of(static_cast<ElementType>(value.type));
}

size_t bytes_of(const onnxc_value& tensor) {
  return checked_bytes(element_bytes(tensor), tensor.shape, tensor.rank);
}

}  // namespace

const void* Context::download(int position) {
  Session& session = session_of(this);
  Session::InputState& state = session.input_states_[position];
  const onnxc_value& tensor = inputs_[position];
  void* const data = state.downloaded.reserve(bytes_of(tensor));
  if (std::exchange(state.downloaded_in_run, session.runs_) != session.runs_) {
    session.backend_->copy(data, tensor.data, bytes_of(tensor));
    session.backend_->wait();
  }
  return data;
}

const Sequence* Context::input_sequence(int position) {
  Session& session = session_of(this);
  auto& [sequence, in_use] = *session.input_states_[position].sequence;
  if (std::exchange(in_use, true)) return &sequence;
  inputs_read_[position] = true;
  bool downloads = false;
  for (const onnxc_value& tensor : std::span(inputs_[position].tensors, inputs_[position].length)) {
    if (tensor.memory == ONNXC_HOST) {
      sequence.append_borrowed(tensor.data, element_bytes(tensor), tensor.shape, tensor.rank);
    } else {
      void* const data = sequence.append(element_bytes(tensor), tensor.shape, tensor.rank);
      session.backend_->copy(data, tensor.data, bytes_of(tensor));
      downloads = true;
    }
  }
  if (downloads) session.backend_->wait();
  return &sequence;
}

void* Context::output_in(const MemorySpace& space, int position, const int64_t* shape, size_t rank,
                         size_t bytes) {
  return session_of(this).output_states_[position].slot->write_tensor(space, shape, rank, bytes);
}

Sequence* Context::output_sequence(int position) {
  auto& [sequence, in_use] = *session_of(this).output_states_[position].sequence;
  in_use = true;
  sequence.clear();
  return &sequence;
}

void Context::omit_output(int position) {
  const auto& [slot, sequence] = session_of(this).output_states_[position];
  if (sequence) sequence->in_use = false;
  slot->omit();
}

const Sequence* Context::pending_sequence(int position) const {
  const auto& pending = session_of(this).output_states_[position].sequence;
  return pending && pending->in_use ? &pending->sequence : nullptr;
}

void Context::publish_sequence(const MemorySpace& space, int position, const Sequence& sequence) {
  Session& session = session_of(this);
  omit_output(position);
  session.output_states_[position].slot->write_sequence(space, sequence, session.backend_.get());
}

const onnxc_value& Context::written_output(int position) const {
  return session_of(this).output_states_[position].slot->value();
}

Sequence* Context::sequence(int index) { return &session_of(this).sequences_[index]; }

void Context::share(int64_t count, int64_t grain, const void* body, RangeFunction call) {
  session_of(this).thread_pool_->run(count, grain, body, call);
}

int Context::thread_index() { return ThreadPool::thread_index(); }

// SplitMix64.
uint64_t Context::next_seed() {
  uint64_t bits = session_of(this).seed_ + ++seeds_drawn_ * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

void Context::profile(int section) {
  Session& session = session_of(this);
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::nanoseconds elapsed = now - std::exchange(session.last_profiled_, now);
  session.profile_[section].nanoseconds += elapsed.count();
  ++session.profile_[section].calls;
}

const onnxc_signature& Context::signature() const { return session_of(this).definition_.signature; }
size_t Context::weight_bytes() const { return session_of(this).definition_.weight_bytes; }
int Context::buffer_count() const { return session_of(this).definition_.buffer_count; }
int Context::sequence_count() const { return session_of(this).definition_.sequence_count; }

}  // namespace onnxc
