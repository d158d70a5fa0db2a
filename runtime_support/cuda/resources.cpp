#include "cuda/resources.h"

#include <map>
#include <mutex>
#include <utility>

namespace onnxc::cuda {
namespace {

onnxc_status status_of(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return ONNXC_OUT_OF_MEMORY;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorDevicesUnavailable: return ONNXC_UNAVAILABLE;
    default: return ONNXC_RUN_FAILED;
  }
}

void* allocate_or_null(size_t bytes) {
  void* memory = nullptr;
  // Never empty, and in whole words, because a byte is updated atomically through its word.
  const cudaError_t error = cudaMalloc(&memory, (bytes | 3) + 1);
  if (error != cudaErrorMemoryAllocation) check(error, "allocating GPU memory");
  cudaGetLastError();
  return memory;
}

}  // namespace

// cudaFree waits for the kernels that may still use the memory.
const MemorySpace kDeviceMemory = {allocate_or_null, [](void* data) { cudaFree(data); }, true};

void check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // or the next call to ask would get this error too
  fail_with(status_of(error), "%s: %s", what, cudaGetErrorString(error));
}

void fail_call(const char* what, const char* reason) {
  fail_with(ONNXC_RUN_FAILED, "%s: %s", what, reason);
}

void FreeDeviceMemory::operator()(void* memory) const { kDeviceMemory.release(memory); }

DeviceMemory allocate(size_t bytes) {
  DeviceMemory memory(allocate_or_null(bytes));
  if (!memory) fail_with(ONNXC_OUT_OF_MEMORY, "the GPU has no room for %zu bytes", bytes);
  return memory;
}

Stream create_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "creating a stream");
  return Stream(stream);
}

PinnedArena::PinnedArena(size_t capacity) : capacity_(capacity) {
  if (capacity == 0) return;
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, capacity, cudaHostAllocMapped), "allocating page-locked memory");
  memory_.reset(memory);
}

void* PinnedArena::take(size_t bytes) {
  if (padded(bytes) > capacity_ - used_) return nullptr;
  return static_cast<std::byte*>(memory_.get()) + std::exchange(used_, used_ + padded(bytes));
}

DeviceScope::DeviceScope(int device) : device_(device) {
  check(cudaGetDevice(&previous_), "choosing the GPU");
  if (previous_ != device_) check(cudaSetDevice(device_), "choosing the GPU");
}

DeviceScope::~DeviceScope() {
  if (previous_ != device_) cudaSetDevice(previous_);
}

int current_device() {
  int device = 0;
  if (const cudaError_t error = cudaGetDevice(&device); error != cudaSuccess) {
    fail_with(ONNXC_UNAVAILABLE, "no usable CUDA device: %s", cudaGetErrorString(error));
  }
  return device;
}

std::shared_ptr<const void> share_weights(const void* weights, size_t bytes, cudaStream_t stream) {
  static std::mutex mutex;
  static std::map<std::pair<const void*, int>, std::weak_ptr<const void>> copies;
  const std::scoped_lock lock(mutex);
  std::erase_if(copies, [](const auto& copy) { return copy.second.expired(); });
  std::weak_ptr<const void>& copy = copies[{weights, current_device()}];
  if (std::shared_ptr<const void> shared = copy.lock()) return shared;
  const std::shared_ptr<void> fresh = allocate(bytes);
  check(cudaMemcpyAsync(fresh.get(), weights, bytes, cudaMemcpyHostToDevice, stream),
        "uploading the weights");
  check(cudaStreamSynchronize(stream), "uploading the weights");
  copy = fresh;
  return fresh;
}

}  // namespace onnxc::cuda
