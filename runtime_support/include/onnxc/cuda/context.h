#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include "onnxc/backend.h"
#include "onnxc/context.h"
#include "onnxc/cuda/fault.h"

namespace onnxc::cuda {

// Fails the run unless `error` is cudaSuccess. `what` names the step.
void check(cudaError_t error, const char* what);

// Fails the run with "<what>: <reason>", for the errors of libraries.
[[noreturn]] void fail_call(const char* what, const char* reason);

struct LaunchShape {
  dim3 grid;  // nothing runs when it is empty
  dim3 block;
  size_t shared_bytes = 0;   // dynamic; may exceed 48 KB
  unsigned cluster = 1;      // blocks per cluster, along x; needs compute capability 9
  bool cooperative = false;  // all blocks are resident at once
  // The kernel calls await_predecessors() before it touches memory that another kernel reads or
  // writes, so it may start while they finish.
  bool overlaps = false;
};

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

// As many as fit in a kernel's 4 KB of arguments.
inline constexpr size_t kCopiesPerKernel = 160;

// A function object of the caller's, which must outlive this.
template <class... Arguments>
class Callback {
 public:
  template <class Function>
  Callback(const Function& function)
      : function_(&function), call_([](const void* erased, Arguments... arguments) {
          (*static_cast<const Function*>(erased))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(function_, arguments...); }

 private:
  const void* function_;
  void (*call_)(const void*, Arguments...);
};

// The bits of an address or a scalar.
struct KeyWord {
  template <class T>
  KeyWord(T value) {
    static_assert(sizeof(T) <= sizeof bits);
    std::memcpy(&bits, &value, sizeof(T));
  }
  bool operator==(const KeyWord&) const = default;

  uint64_t bits = 0;
};

// A region's number in its model, then the tensors and scalars that it takes from outside.
using RegionKey = std::initializer_list<KeyWord>;

// The GPU's side of a run: onnxc::Context's calls for device memory, and the stream.
//
// A run may be recorded as a CUDA graph and replayed in place of execute(). So a kernel's wrapper
// puts all its work on stream(), takes memory only from workspace() or inside cached(), and waits
// for the GPU only through synchronize() or download().
class Context {
 public:
  struct State;
  explicit Context(State& state) : state_(state) {}

  onnxc::Context& host() const;
  cudaStream_t stream() const;
  const cudaDeviceProp& properties() const;

  template <class T>
  const T* input(int position) {
    return static_cast<const T*>(input_bytes(position));
  }
  const Sequence* input_sequence(int position);

  template <class T>
  T* output(int position, Extents shape) {
    return static_cast<T*>(output_bytes(position, shape, checked_bytes(sizeof(T), shape)));
  }
  Sequence* output_sequence(int position);
  void omit_output(int position);

  // Buffers and the workspace are 256-byte aligned. A caller's inputs and outputs, and views of
  // anything, are aligned only to their element type.
  template <class T>
  T* buffer(int index, Extents shape) {
    return static_cast<T*>(buffer_bytes(index, checked_bytes(sizeof(T), shape)));
  }
  Sequence* sequence(int index);

  // Temporary device memory for one runtime kernel, valid until the next call.
  void* workspace(size_t bytes);

  template <class T>
  const T* weights(size_t byte_offset) const {
    return reinterpret_cast<const T*>(weight_bytes() + byte_offset);
  }

  // The T that make() returned for `key`, such as a library's handle or plan. It is made on first
  // use and lasts as long as the model. Each T has its own keys, and need not be movable.
  template <class T, class Make>
  T& cached(Extents key, const Make& make) {
    static char type_tag;
    std::shared_ptr<void>& slot = cache_slot(&type_tag, {key.begin(), key.size()});
    if (!slot) outside_graphs([&] { slot = std::shared_ptr<T>(new T(make())); });
    return *static_cast<T*>(slot.get());
  }

  // Starts a __global__ function on stream().
  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), const LaunchShape& shape,
              std::type_identity_t<Parameters>... arguments) {
    void* addresses[] = {&arguments..., nullptr};
    launch_untyped(reinterpret_cast<const void*>(kernel), shape, addresses);
  }

  // The same for a kernel that holds a Turn, which it makes from its last parameter.
  template <class Kernel, class... Arguments>
  void launch_in_turn(Kernel kernel, LaunchShape shape, const Arguments&... arguments) {
    shape.overlaps = true;
    launch(kernel, shape, arguments..., starts_alongside(shape));
  }

  // work() does not depend on what was queued since start_group(), nor that on it. If it begins
  // with launch_in_turn(), that kernel may start as soon as the group's first one is under way.
  void start_group();
  template <class Work>
  void alongside(const Work& work) {
    set_independent(true);
    work();
    set_independent(false);
  }
  bool starts_alongside(const LaunchShape& shape) const;

  // A grid for a for_each_thread() loop over `count` items.
  LaunchShape threads_for(int64_t count) const;

  // A grid for a FixedTeam of team.cuh that is a whole block.
  LaunchShape blocks_for(int64_t rows, unsigned threads) const;

  // A grid for Team<adjacent> of team.cuh, over `rows` rows of `length` items.
  LaunchShape teams_for(int64_t rows, int64_t length, bool adjacent) const;

  // A grid for the ClusterTeam of team.cuh. It is empty unless a row needs several blocks, and
  // this GPU can run the kernel in clusters of that many.
  template <class... Parameters>
  LaunchShape clusters_for(void (*kernel)(Parameters...), int64_t rows, int64_t length) {
    return clusters_untyped(reinterpret_cast<const void*>(kernel), rows, length);
  }

  // A cooperative grid for `items` threads, or as many as the GPU can hold at once.
  LaunchShape resident_grid(const void* kernel, int threads_per_block, int64_t items);

  // For a kernel to report bad data with. `where` names the node, and Fault::report() adds
  // `message` to it, if there is one. Both are literals.
  Fault fault(const char* where, const char* message = nullptr) const;
  Stop stop() const;

  // Control flow on the bool at `condition`, on the GPU. A graph may stand in for the callbacks, so
  // the key must settle all that they queue, and they may neither upload nor wait. A counted loop
  // has no condition.
  void branch(RegionKey key, const bool* condition, Callback<bool> side);
  void repeat_while(RegionKey key, int64_t limit, const bool* condition, Callback<> trip);

  // All in stream order. upload() has read `from` when it returns, and download() synchronises.
  void copy(void* to, const void* from, size_t bytes);
  void copy_all(std::span<const Copy> copies);  // within the GPU, and in any order
  void copy_all(std::initializer_list<Copy> copies) { copy_all(std::span(copies)); }
  void zero(void* to, size_t bytes);
  void upload(void* to, const void* from, size_t bytes);
  void download(void* to, const void* from, size_t bytes);
  void start_download(void* to, const void* from, size_t bytes);  // done after the next wait

  // Waits for the stream, and fails the run if a kernel has reported a fault. Such a run is never
  // recorded.
  void synchronize();

 private:
  const void* input_bytes(int position);
  void* output_bytes(int position, Extents shape, size_t bytes);
  void* buffer_bytes(int index, size_t bytes);
  const std::byte* weight_bytes() const;
  std::shared_ptr<void>& cache_slot(const void* type_tag, std::span<const int64_t> key);
  void set_independent(bool is_independent);
  void launch_untyped(const void* kernel, const LaunchShape& shape, void** arguments);
  LaunchShape clusters_untyped(const void* kernel, int64_t rows, int64_t length);
  void outside_graphs(Callback<> make);

  State& state_;
};

using Execute = void (*)(onnxc::Context& host, Context& device);

// Runs a model on the current CUDA device. The caller owns the result.
Backend* create_backend(onnxc::Context& host, const onnxc_options& options, Execute execute);

// Owned device memory, for an object that Context::cached() keeps.
struct FreeDeviceMemory {
  void operator()(void* memory) const;
};
using DeviceMemory = std::unique_ptr<void, FreeDeviceMemory>;
DeviceMemory allocate(size_t bytes);

}  // namespace onnxc::cuda
