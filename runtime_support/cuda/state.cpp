#include "cuda/state.h"

#include <cstring>
#include <new>
#include <string>
#include <utility>

namespace onnxc::cuda {
namespace {

// Larger transfers gain nothing from a detour: the driver pipelines them through its own buffers.
constexpr size_t kBounceBytes = size_t{1} << 20;

void raise(const FaultRecord& fault) {
  const auto& [a, b, c, d] = fault.values;
  switch (fault.kind) {
    case FaultRecord::Kind::kNone: return;
    case FaultRecord::Kind::kIndex: fail_index(fault.where, a, b);
    case FaultRecord::Kind::kCancelled: fail_with(ONNXC_CANCELLED, "the run was cancelled");
    case FaultRecord::Kind::kCheck: break;
  }
  const std::initializer_list<int64_t> lists[] = {{}, {a}, {a, b}, {a, b, c}, {a, b, c, d}};
  std::string message = fault.where;
  if (fault.message != nullptr) message.append(": ").append(fault.message);
  fail(message.c_str(), lists[fault.value_count]);
}

}  // namespace

Context::State::State(onnxc::Context& host_context, const onnxc_options& options)
    : host(host_context),
      device(current_device()),
      device_outputs(options.device_outputs != 0),
      // A blocking stream, so that inputs which the caller filled on the default stream are ready.
      own_stream(options.cuda_stream == nullptr ? create_stream(cudaStreamDefault) : nullptr),
      run_stream(own_stream ? own_stream.get() : static_cast<cudaStream_t>(options.cuda_stream)),
      stream(run_stream),
      weights(share_weights(host.weights<char>(0), host.weight_bytes(), stream)),
      bounce(kBounceBytes),
      signal_memory(PinnedArena::padded(sizeof(Signals))),
      signals(new (signal_memory.take(sizeof(Signals))) Signals{}),
      fault_claim(allocate(sizeof(unsigned))),
      inputs(host.signature().input_count),
      outputs(host.signature().output_count),
      buffers(host.buffer_count()),
      sequences(host.sequence_count() + inputs.size() + outputs.size()) {
  check(cudaGetDeviceProperties(&properties, device), "reading the GPU's properties");
  check(cudaMemsetAsync(fault_claim.get(), 0, sizeof(unsigned), stream), "clearing a flag");
}

void* Context::State::reserve(Buffer& buffer, size_t bytes) {
  const void* before = buffer.data();
  // Counted first, since a buffer that fails to grow may have let its memory go.
  ++memory_moves;
  void* after = buffer.reserve(bytes, kDeviceMemory);
  if (before == nullptr || before == after) --memory_moves;
  return after;
}

void Context::State::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying a tensor");
}

void Context::State::upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  void* pinned = uploads->take(bytes);
  copy(to, pinned != nullptr ? std::memcpy(pinned, from, bytes) : from, bytes);
}

void Context::State::start_download(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  void* pinned = bounce.take(bytes);
  copy(pinned != nullptr ? pinned : to, from, bytes);
  if (pinned != nullptr) downloads.push_back({to, pinned, bytes});
}

void Context::State::wait() {
  activity.repeatable = false;
  check(cudaStreamSynchronize(stream), "running on the GPU");
  for (const Download& download : downloads) {
    std::memcpy(download.to, download.pinned, download.bytes);
  }
  downloads.clear();
  bounce.reset();
  raise(signals->fault);
}

void* Context::State::bind_input(int position, bool stage) {
  Port& port = inputs[position];
  if (port.address != nullptr) return port.address;
  const onnxc_value& given = host.given_input(position);
  port.bytes = given.kind == ONNXC_TENSOR ? bytes_of(given) : 0;
  port.is_staged = stage || given.memory == ONNXC_HOST || port.bytes == 0;
  if (!port.is_staged) return port.address = const_cast<void*>(given.data);
  port.address = reserve(port.staging, port.bytes);
  if (given.memory == ONNXC_HOST) {
    upload(port.address, given.data, port.bytes);
  } else {
    copy(port.address, given.data, port.bytes);
  }
  return port.address;
}

void* Context::State::bind_output(int position, std::span<const int64_t> shape, size_t bytes,
                                  bool stage) {
  Port& port = outputs[position];
  if (port.is_written && std::ranges::equal(shape, port.shape)) return port.address;
  port.is_written = true;
  port.shape.assign(shape.begin(), shape.end());
  port.bytes = bytes;
  port.is_staged = stage || !device_outputs;
  port.address = port.is_staged
                     ? reserve(port.staging, bytes)
                     : host.output_in(kDeviceMemory, position, shape.data(), shape.size(), bytes);
  return port.address;
}

void Context::State::deliver_outputs() {
  for (int position = 0; position < std::ssize(outputs); ++position) {
    const onnxc_port& declared = host.signature().outputs[position];
    if (declared.type == ONNXC_STRING) continue;
    if ((declared.flags & ONNXC_PORT_SEQUENCE) != 0) {
      deliver_sequence(position);
    } else {
      deliver_tensor(position);
    }
  }
}

void Context::State::deliver_tensor(int position) {
  const Port& port = outputs[position];
  if (port.is_written) {
    if (!port.is_staged) return;
    void* to = host.output_in(device_outputs ? kDeviceMemory : kHostMemory, position,
                              port.shape.data(), port.shape.size(), port.bytes);
    return device_outputs ? copy(to, port.address, port.bytes)
                          : start_download(to, port.address, port.bytes);
  }
  const onnxc_value written = host.written_output(position);
  if (written.kind == ONNXC_ABSENT || !device_outputs) return;
  const size_t bytes = bytes_of(written);
  upload(host.output_in(kDeviceMemory, position, written.shape, written.rank, bytes), written.data,
         bytes);
}

void Context::State::deliver_sequence(int position) {
  const Sequence* sequence = outputs[position].is_written
                                 ? sequence_at(output_sequence_index(position))
                                 : host.pending_sequence(position);
  if (sequence == nullptr) return;
  host.publish_sequence(device_outputs ? kDeviceMemory : kHostMemory, position, *sequence);
}

void Context::State::begin_run() {
  for (Port& port : inputs) port.address = nullptr;
  for (Port& port : outputs) port.is_written = false;
  for (const std::unique_ptr<Sequence>& sequence : sequences) {
    if (sequence) sequence->clear();
  }
  pool.reset();
  downloads.clear();
  bounce.reset();
  uploads = &bounce;
  activity = {};
  if (std::exchange(signals->fault.kind, FaultRecord::Kind::kNone) != FaultRecord::Kind::kNone) {
    check(cudaMemsetAsync(fault_claim.get(), 0, sizeof(unsigned), stream), "clearing a flag");
  }
  // In this order, a cancellation that has just arrived is not lost.
  __atomic_store_n(&signals->cancelled, 0, __ATOMIC_SEQ_CST);
  host.stop_if_cancelled();
}

Sequence* Context::State::sequence_at(size_t index) {
  if (!sequences[index]) sequences[index] = std::make_unique<Sequence>(pool);
  return sequences[index].get();
}

}  // namespace onnxc::cuda
