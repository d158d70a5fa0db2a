#include "cuda/recording.h"

#include <algorithm>
#include <utility>

namespace onnxc::cuda {
namespace {

constexpr size_t kMaxRecordings = 32;
// Longer runs are loops, whose graphs would be slow to build and impossible to cancel.
constexpr int64_t kMaxOperations = 8192;
// Of the host's data that a key or a graph holds.
constexpr size_t kMaxHostBytes = size_t{1} << 16;
// Copying more than this to a fixed address costs more than a graph saves.
constexpr size_t kMaxStagedBytes = size_t{1} << 25;

void append(std::vector<std::byte>& bytes, const void* data, size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  bytes.insert(bytes.end(), first, first + size);
}

bool is_worth_recording(const Context::State& state) {
  const Activity& activity = state.activity;
  for (int position = 0; position < std::ssize(state.outputs); ++position) {
    if (state.outputs[position].is_written) continue;
    const onnxc_value& written = state.host.written_output(position);
    if (state.host.pending_sequence(position) != nullptr) return false;
    if (written.kind == ONNXC_ABSENT) continue;
    if (written.type == ONNXC_STRING || bytes_of(written) > kMaxHostBytes) return false;
  }
  return activity.repeatable && activity.operations > 1 && activity.operations <= kMaxOperations &&
         activity.uploaded_bytes <= kMaxHostBytes;
}

}  // namespace

Recording::Recording(const Context::State& state, std::vector<std::byte> key)
    : key_(std::move(key)), uploaded_bytes_(state.activity.uploaded_bytes) {
  for (int position = 0; position < std::ssize(state.inputs); ++position) {
    const Port& port = state.inputs[position];
    if (port.address != nullptr) inputs_.push_back({position, port.bytes});
  }
  for (int position = 0; position < std::ssize(state.outputs); ++position) {
    const Port& port = state.outputs[position];
    const onnxc_value& written = state.host.written_output(position);
    if (port.is_written) {
      outputs_.push_back({position, port.bytes, port.shape});
    } else if (written.kind == ONNXC_TENSOR) {
      host_outputs_.push_back({position, {written.shape, written.shape + written.rank}});
      append(host_outputs_.back().contents, written.data, bytes_of(written));
    }
  }
}

// A graph holds addresses. It starts with the caller's own, and from the first time that one of
// them changes, that tensor is copied through memory that stays put.
void Recording::bind(Context::State& state) {
  const auto update = [&](Binding& binding, const Port& port) {
    if (binding.address == port.address) return;
    if (binding.address != nullptr && !port.is_staged) {
      binding.is_staged = true;
      is_hopeless_ |= binding.bytes > kMaxStagedBytes;
    }
    binding.address = port.address;
    graph_.forget();
  };
  for (Binding& input : inputs_) {
    state.bind_input(input.position, input.is_staged);
    update(input, state.inputs[input.position]);
  }
  for (Binding& output : outputs_) {
    state.bind_output(output.position, output.shape, output.bytes, output.is_staged);
    update(output, state.outputs[output.position]);
  }
}

void Recording::record(Context::State& state, Execute execute) {
  uploads_->reset();
  state.uploads = &*uploads_;
  Context device(state);
  execute(state.host, device);
}

bool Recording::replay(Context::State& state, Execute execute) {
  if (is_hopeless_) return false;
  bind(state);
  if (!uploads_) uploads_.emplace(uploaded_bytes_);
  is_hopeless_ = is_hopeless_ || !graph_.prepare(state, [&] { record(state, execute); });
  state.uploads = &state.bounce;
  if (is_hopeless_) return false;
  graph_.launch(state);
  for (const auto& [position, shape, contents] : host_outputs_) {
    void* to =
        state.host.output_in(kHostMemory, position, shape.data(), shape.size(), contents.size());
    std::ranges::copy(contents, static_cast<std::byte*>(to));
  }
  return true;
}

void Recordings::run(Context::State& state, Execute execute) {
  const auto found =
      make_key(state.host) ? std::ranges::find(recent_, key_, &Recording::key) : recent_.end();
  const bool is_known = found != recent_.end();
  if (is_known) {
    recent_.splice(recent_.begin(), recent_, found);
    if (found->replay(state, execute)) return;
  }

  state.activity = {};
  const uint64_t seeds = state.host.seeds_drawn();
  Context device(state);
  execute(state.host, device);
  // The key is made again, because this run may have shown that the host reads more inputs.
  if (!is_known && seeds == state.host.seeds_drawn() && is_worth_recording(state) &&
      make_key(state.host)) {
    if (recent_.size() == kMaxRecordings) recent_.pop_back();
    recent_.emplace_front(state, key_);
  }
}

bool Recordings::make_key(onnxc::Context& host) {
  key_.clear();
  for (int position = 0; position < static_cast<int>(host.signature().input_count); ++position) {
    const onnxc_value& given = host.given_input(position);
    if (given.kind == ONNXC_SEQUENCE || given.type == ONNXC_STRING) return false;
    const bool steers = host.host_has_read(position);
    const bool flags[] = {given.kind == ONNXC_TENSOR, steers};
    append(key_, flags, sizeof flags);
    if (given.kind != ONNXC_TENSOR) continue;
    append(key_, given.shape, given.rank * sizeof(int64_t));
    if (!steers) continue;
    if (bytes_of(given) > kMaxHostBytes) return false;
    append(key_, host.input<std::byte>(position), bytes_of(given));
  }
  return true;
}

}  // namespace onnxc::cuda
