#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "cuda/resources.h"

namespace onnxc::cuda {

// What a run has done so far, which decides whether a graph could stand in for it.
struct Activity {
  int64_t operations = 0;     // queued on the stream
  size_t uploaded_bytes = 0;  // padded as a PinnedArena does
  bool repeatable = true;     // it has not waited for the GPU, nor used a sequence of the caller's
  bool group_has_kernel = false;
  int64_t independent_at = -1;  // the operation that Context::alongside() begins with
};

// A graph input or output as the kernels see it.
struct Port {
  void* address = nullptr;  // null until this run needs it
  Buffer staging;           // stands in for the caller's memory when kernels cannot use that
  bool is_staged = false;
  bool is_written = false;  // an output that the GPU writes, with this shape
  std::vector<int64_t> shape;
  size_t bytes = 0;
};

// What the host and running kernels tell each other, in page-locked memory.
struct Signals {
  FaultRecord fault;
  int cancelled;
};

struct Context::State {
  State(onnxc::Context& host_context, const onnxc_options& options);

  // Buffer::reserve on the device, counted in `memory_moves`.
  void* reserve(Buffer& buffer, size_t bytes);
  void copy(void* to, const void* from, size_t bytes) const;
  void upload(void* to, const void* from, size_t bytes);
  // The data has arrived after the next wait().
  void start_download(void* to, const void* from, size_t bytes);
  void wait();

  // Where kernels read an input or write an output: the caller's device memory unless `stage`.
  void* bind_input(int position, bool stage);
  void* bind_output(int position, std::span<const int64_t> shape, size_t bytes, bool stage);
  // Starts each output on its way to the memory that the caller asked for.
  void deliver_outputs();
  // Forgets the last run, whose work has finished.
  void begin_run();

  struct Download {
    void* to;
    const void* pinned;
    size_t bytes;
  };
  struct KernelInfo {
    size_t shared_limit;
    bool can_overlap;
    int resident_blocks = 0;  // per multiprocessor, once known
    int cluster_limit = 0;    // once known
  };
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(std::span<const int64_t> a, std::span<const int64_t> b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };
  using Cache = std::map<std::vector<int64_t>, std::shared_ptr<void>, KeyOrder>;

  onnxc::Context& host;
  const int device;
  const bool device_outputs;
  cudaDeviceProp properties{};
  Stream own_stream;
  cudaStream_t run_stream;
  cudaStream_t stream;  // that one, or a capture's
  bool is_capturing = false;
  int conditional_depth = 0;  // of the nodes whose bodies are being captured
  std::shared_ptr<const void> weights;

  PinnedArena bounce;              // for this run's small transfers
  PinnedArena* uploads = &bounce;  // or a graph's own, while it is recorded
  std::vector<Download> downloads;
  std::vector<char> gathered;  // tensors of an input sequence, for one upload
  PinnedArena signal_memory;
  Signals* signals;
  DeviceMemory fault_claim;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Buffer> buffers;
  Buffer workspace;
  SequencePool pool{kDeviceMemory};
  // The plan's, then one for each input, then one for each output. Null until used.
  std::vector<std::unique_ptr<Sequence>> sequences;

  std::unordered_map<const void*, KernelInfo> kernels;
  std::unordered_map<const void*, Cache> caches;
  Activity activity;
  uint64_t memory_moves = 0;  // how often memory that a graph may use has moved

  Sequence* sequence_at(size_t index);
  size_t input_sequence_index(int position) const { return host.sequence_count() + position; }
  size_t output_sequence_index(int position) const {
    return host.sequence_count() + inputs.size() + position;
  }

 private:
  void deliver_tensor(int position);
  void deliver_sequence(int position);
};

inline size_t bytes_of(const onnxc_value& tensor) {
  return checked_bytes(size_of(static_cast<ElementType>(tensor.type)), tensor.shape, tensor.rank);
}

}  // namespace onnxc::cuda
