#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <type_traits>

#include "onnxc/cuda/context.h"

// Owners of what the CUDA runtime hands out.
namespace onnxc::cuda {

extern const MemorySpace kDeviceMemory;

template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    kDestroy(handle);
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

Stream create_stream(unsigned flags);

// Page-locked host memory, handed out in pieces. The GPU reaches it at the same addresses, and a
// copy to or from it never waits for the stream.
class PinnedArena {
 public:
  explicit PinnedArena(size_t capacity);

  static size_t padded(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

  void* take(size_t bytes);  // null when there is no room
  void reset() { used_ = 0; }

 private:
  Owned<void*, cudaFreeHost> memory_;
  size_t capacity_;
  size_t used_ = 0;
};

// Makes a device the thread's current one for a while.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int device_;
  int previous_ = 0;
};

// The current device, after failing with ONNXC_UNAVAILABLE if there is none.
int current_device();

// The copy of some weights on the current device, which all the models that use them share.
std::shared_ptr<const void> share_weights(const void* weights, size_t bytes, cudaStream_t stream);

}  // namespace onnxc::cuda
